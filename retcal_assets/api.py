"""The check and the gate, for a training script."""

import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from retcal_assets.evaluation.request import CheckRequest, FixRequest

if TYPE_CHECKING:
    from pydantic import BaseModel

StrPath = str | os.PathLike[str]
Tolerance = float | Mapping[str, float] | None
"""Points for every benchmark, or by name, with `*` for the rest."""


@dataclass(frozen=True)
class GateResult:
    """True only for a pass, so that `if gate(...)` cannot ship an undecided arm."""

    arm: str
    verdict: Literal["pass", "fail", "undecided"]
    details: Mapping[str, Any] = field(repr=False)
    """What `retcal gate --json` prints."""

    @property
    def standing(self) -> str:
        """The worst of this verdict and the model's latest on each other suite."""
        return str(self.details["standing"]["verdict"])

    @property
    def passed(self) -> bool:
        return self.verdict == "pass"

    def __bool__(self) -> bool:
        return self.passed

    def markdown(self) -> str:
        """The verdict as a comment for a pull request."""
        from retcal_assets.evaluation.verdicts.verdict import Verdict
        from retcal_assets.report.markdown import gate_markdown

        return gate_markdown([Verdict.model_validate(self.details)])


@dataclass(frozen=True)
class CheckResult:
    """True only if every candidate passed or, for a training run, if its pick is confirmed."""

    parent: str
    verdict: Literal["pass", "fail", "undecided"]
    results: Sequence[GateResult]
    details: Mapping[str, Any] = field(repr=False)
    """What `retcal check --json` prints."""

    @property
    def pick(self) -> str | None:
        """The arm to ship, of a ladder or a training run."""
        return self.details["pick"]  # type: ignore[no-any-return]

    @property
    def passed(self) -> bool:
        return self.verdict == "pass"

    def __bool__(self) -> bool:
        return self.passed

    def markdown(self) -> str:
        """The verdicts as a comment for a pull request."""
        from retcal_assets.evaluation.answer import Answer
        from retcal_assets.report.markdown import check_markdown

        return check_markdown(Answer.model_validate(self.details))


def check(
    base: StrPath,
    *candidates: StrPath | Sequence[StrPath],
    suite: StrPath | Sequence[StrPath] | None = None,
    model: str | Sequence[str] = (),
    scorer: str | None = None,
    columns: Mapping[str, str] | None = None,
    last_turn: bool = False,
    metric: str | Sequence[str] = (),
    filter: str | Sequence[str] = (),
    score_range: tuple[float, float] | None = None,
    tolerance: Tolerance = None,
    improve: Sequence[str] = (),
    advisory: Sequence[str] = (),
    trained_on: StrPath | Sequence[StrPath] = (),
    never: str | Sequence[str] = (),
    system: str | None = None,
    temperature: float | None = None,
    judge: StrPath | None = None,
    max_tasks: int | None = None,
    protocol: str | None = None,
    band: float | None = None,
    redraw: bool = False,
    floor: str | None = None,
    final: bool = False,
    engine: str | None = None,
    devices: str | Sequence[str] = (),
    junit: StrPath | None = None,
    model_card: StrPath | None = None,
    home: StrPath | None = None,
) -> CheckResult:
    """Check candidates against their parent as `retcal check` does, and raise `RetcalError` where that exits with 2.

    `home` is the study folder: by default `$RETCAL_HOME`, a study in the working directory, or `./retcal-study`.
    """
    from retcal_assets.defs import checking
    from retcal_assets.evaluation.sources import plain_name
    from retcal_assets.report.verdict_files import VerdictFiles
    from retcal_assets.store.study import find_home

    sources = []
    for candidate in candidates:
        sources += texts(candidate)
    request = CheckRequest(
        os.fspath(base),
        sources,
        suites=texts(suite or ()),
        models=texts(model or ()),
        final=final,
        trained_on=texts(trained_on),
        never=texts(never),
        system=system,
        temperature=None if temperature is None else float(temperature),
        judge=os.fspath(judge) if judge else None,
        floor=floor,
        scorer=scorer,
        columns=[f"{role}={name}" for role, name in (columns or {}).items()],
        last_turn=last_turn,
        metrics=texts(metric or ()),
        filters=texts(filter or ()),
        score_range=f"{score_range[0]}:{score_range[1]}" if score_range else None,
        engine=engine,
        devices=texts(devices or ()),
        max_tasks=max_tasks,
        protocol=protocol,
        band=band,
        redraw=redraw,
        **policy_options(tolerance, improve, advisory),
    )
    files = VerdictFiles(Path(junit) if junit else None, Path(model_card) if model_card else None)
    files.begin([plain_name(source) for source in request.candidates])
    answer = checking.check(find_home(home, start=True), request)
    files.write(answer.deciding, answer.errors)
    answer.raise_errors()
    assert answer.verdict != "error"
    results = [GateResult(verdict.arm, verdict.verdict, _as_json(verdict)) for verdict in answer.results]
    return CheckResult(answer.parent, answer.verdict, results, _as_json(answer))


@dataclass(frozen=True)
class FixResult:
    """True only if a copy was written, and so passed its confirmation."""

    fixed: Path | None
    changes: Sequence[str]
    gain_kept: float | None
    details: Mapping[str, Any] = field(repr=False)
    """What `retcal fix --json` prints."""

    def __bool__(self) -> bool:
        return self.fixed is not None


def fix(
    base: StrPath,
    candidate: StrPath,
    out: StrPath,
    *,
    suite: StrPath | Sequence[StrPath] | None = None,
    improve: Sequence[str] = (),
    trained_on: StrPath | Sequence[StrPath] = (),
    replay: StrPath | None = None,
    tolerance: Tolerance = None,
    advisory: Sequence[str] = (),
    never: str | Sequence[str] = (),
    system: str | None = None,
    temperature: float | None = None,
    judge: StrPath | None = None,
    scorer: str | None = None,
    columns: Mapping[str, str] | None = None,
    max_tasks: int | None = None,
    final: bool = False,
    engine: str | None = None,
    devices: str | Sequence[str] = (),
    home: StrPath | None = None,
) -> FixResult:
    """Repair a model as `retcal fix` does, and raise `RetcalError` where that exits with 2."""
    from retcal_assets.defs import fixing
    from retcal_assets.errors import RetcalError
    from retcal_assets.store.study import find_home

    request = FixRequest(
        os.fspath(base),
        [os.fspath(candidate)],
        out=os.fspath(out),
        replay=os.fspath(replay) if replay else None,
        suites=texts(suite or ()),
        final=final,
        trained_on=texts(trained_on),
        never=texts(never),
        system=system,
        temperature=None if temperature is None else float(temperature),
        judge=os.fspath(judge) if judge else None,
        scorer=scorer,
        columns=[f"{role}={name}" for role, name in (columns or {}).items()],
        engine=engine,
        devices=texts(devices or ()),
        max_tasks=max_tasks,
        **policy_options(tolerance, improve, advisory),
    )
    repair = fixing.fix(find_home(home, start=True), request)
    if repair.errors:
        raise RetcalError(repair.errors[0].message)
    return FixResult(
        Path(repair.fixed) if repair.fixed else None, repair.changes, repair.gain_kept, _as_json(repair)
    )


def _as_json(model: "BaseModel") -> dict[str, Any]:
    """Of plain lists and strings, exactly as the command prints it."""
    return dict(json.loads(json.dumps(model.model_dump())))


def texts(given: StrPath | Sequence[StrPath]) -> list[str]:
    return [str(item) for item in ([given] if isinstance(given, str | os.PathLike) else given)]


def policy_options(tolerance: Tolerance, improve: Sequence[str], advisory: Sequence[str]) -> dict[str, Any]:
    points: Mapping[str, float] = {}
    if isinstance(tolerance, Mapping):
        points = tolerance
    elif tolerance is not None:
        points = {"*": tolerance}
    typed = [f"{name}={value}" for name, value in points.items()]
    return {"tolerance": typed, "improve": texts(improve), "advisory": texts(advisory)}


def gate(
    arm: str,
    *,
    source: StrPath | None = None,
    base: StrPath | None = None,
    against: Sequence[str] = (),
    screens: Sequence[str] = (),
    tolerance: Tolerance = None,
    improve: Sequence[str] = (),
    advisory: Sequence[str] = (),
    max_tasks: int | None = None,
    protocol: str | None = None,
    band: float | None = None,
    redraw: bool = False,
    home: StrPath | None = None,
) -> GateResult:
    """Gate an arm as `retcal gate` does, and raise `RetcalError` where that would exit with 2.

    With `source` (a folder or Hub id, on `base` if it is an adapter), the arm is pinned first.
    `home` is the study folder: by default `$RETCAL_HOME`, or else the working directory.
    """
    from retcal_assets.defs import launch
    from retcal_assets.errors import RetcalError
    from retcal_assets.store.study import Study, find_home

    study = Study(find_home(home))
    if source is not None:
        weights = {
            "name": arm,
            "source": os.fspath(source),
            "base": base and os.fspath(base),
            "for_gate": True,
        }
        launch.Launch(study, "add_arm", authenticated_composites=weights).run()
    elif base is not None:
        raise RetcalError("`base` goes with `source`.")
    rule = {"protocol": protocol, "band": band, "max_tasks": max_tasks, "redraw": redraw} | policy_options(
        tolerance, improve, advisory
    )
    (verdict,), _ = launch.gate(study, arms=[arm], against=texts(against), screens=texts(screens), **rule)
    return GateResult(arm, verdict.verdict, _as_json(verdict))
