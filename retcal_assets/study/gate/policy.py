"""A release policy, and the benchmarks that it speaks of."""

import math
import re
from collections.abc import Collection, Iterable, Mapping, Sequence

from pydantic import BaseModel

from retcal_assets.config import GateConfig
from retcal_assets.errors import RetcalError
from retcal_assets.files import column_name
from retcal_assets.names import listing, repeats_among
from retcal_assets.scoring.health import CHECKS, LENGTH
from retcal_assets.store.records import StoredScreen

EVERY, TOTAL = "*", "total"


class Policy(BaseModel):
    """Stored with an attempt, and so part of the study's format."""

    tolerance: dict[str, float] = {}
    """Points by benchmark, and under `*` for all others."""
    improve: list[str] = []
    advisory: list[str] = []

    def __bool__(self) -> bool:
        return bool(self.names)

    @property
    def names(self) -> set[str]:
        return {*self.tolerance, *self.improve, *self.advisory}

    def points(self, benchmark: str) -> float | None:
        """The loss that a pass must rule out. A gain is the special case of none. None leaves it to the band."""
        return 0.0 if benchmark in self.improve else self.tolerance.get(benchmark, self.tolerance.get(EVERY))

    def only(self, names: Collection[str]) -> "Policy":
        return Policy(
            tolerance={name: points for name, points in sorted(self.tolerance.items()) if name in names},
            improve=sorted({*self.improve}.intersection(names)),
            advisory=sorted({*self.advisory}.intersection(names)),
        )

    def renamed(self, old: str, new: str) -> "Policy":
        def names(given: Iterable[str]) -> list[str]:
            return [new if name == old else name for name in given]

        tolerance = dict(zip(names(self.tolerance), self.tolerance.values(), strict=True))
        return Policy(tolerance=tolerance, improve=names(self.improve), advisory=names(self.advisory))

    def over(self, standing: "Policy") -> "Policy":
        """What this says of a name replaces all that `standing` does, and a tolerance for all replaces its own."""
        rest = standing.only(standing.names - self.names)
        return Policy(
            tolerance=({} if EVERY in self.tolerance else rest.tolerance) | self.tolerance,
            improve=[*rest.improve, *self.improve],
            advisory=[*rest.advisory, *self.advisory],
        )


def read_policy(tolerance: Sequence[str], improve: Sequence[str], advisory: Sequence[str]) -> Policy:
    """`tolerance` as it is typed: `1` or `mmlu=1`."""
    points: dict[str, float] = {}
    for given in tolerance:
        name, _, figure = given.rpartition("=")
        value = (
            float(figure.rstrip("%")) if re.fullmatch(r"(\d+\.?\d*|\.\d+)%?", figure.strip()) else math.nan
        )
        if not 0 <= value < 100:
            raise RetcalError(
                f"--tolerance takes points from 0 to under 100, as in 1 or mmlu=1, and not {given!r}."
            )
        if points.setdefault(name.strip() or EVERY, value) != value:
            raise RetcalError(f"--tolerance is given twice for {name or 'all benchmarks'}.")
    return Policy(tolerance=points, improve=list(improve), advisory=list(advisory))


def standing_policy(config: GateConfig) -> Policy:
    given = config.tolerance
    points = given if isinstance(given, dict) else {} if given is None else {EVERY: given}
    return Policy(tolerance=points, improve=config.improve, advisory=config.advisory)


def settled(
    asked: Policy,
    standing: Policy,
    benchmarks: Collection[str],
    skills: Collection[str],
    elsewhere: Collection[str] | None,
) -> Policy:
    """The policy of one gate. `study.toml` may also name what is `elsewhere` in the study, or all if that is None."""
    policy, reportable = asked.over(standing), {*benchmarks, *skills, *CHECKS, LENGTH}
    for option, names, known in (
        ("tolerance", policy.tolerance, {*benchmarks, EVERY}),
        ("improve", policy.improve, benchmarks),
        ("advisory", policy.advisory, reportable),
    ):
        for name in (name for name in names if name not in known):
            if name in asked.names or not (elsewhere is None or name in elsewhere):
                source = f"--{option}" if name in asked.names else f"study.toml: gate.{option}"
                raise RetcalError(
                    f"{source} names {name!r}, which this gate lacks. It has {listing(benchmarks, 20)}."
                )
    if both := [name for name in policy.improve if name in policy.tolerance]:
        raise RetcalError(f"{both[0]} has a tolerance and must improve. Choose one.")
    policy = policy.only({*reportable, EVERY})
    if set(policy.advisory) >= set(benchmarks):
        raise RetcalError(
            "Every benchmark is advisory, so nothing would decide. Use `retcal compare` to only look."
        )
    return policy


def find_benchmarks(
    screens: Sequence[StoredScreen], apart: Collection[str] | None
) -> dict[str, list[StoredScreen]]:
    """Screens of one kind are pooled, as repeats of one benchmark, unless a policy names one of them.

    `apart` has those names, or is None without a policy. With one, task files pool only if they are named as repeats.
    """
    kinds: dict[object, list[StoredScreen]] = {}
    for screen in screens:
        kinds.setdefault(screen.screen if screen.screen in (apart or ()) else screen.kind, []).append(screen)
    found: dict[str, list[StoredScreen]] = {}
    for group in kinds.values():
        names, suite = [screen.screen for screen in group], group[0].suite
        files = apart is not None and not suite and group[0].frozen
        if len(group) == 1 or (files and len(repeats_among(list(map(column_name, names)))) < len(names)):
            found |= {screen.screen: [screen] for screen in group}
            continue
        name = re.sub(r"^(benchmark|lm-eval|inspect|lighteval):|@.*", "", suite or TOTAL)
        taken = name in found or name in {screen.screen for screen in screens if screen not in group}
        found["+".join(names) if taken else name] = group
    return dict(sorted(found.items()))


def describe(policy: Mapping[str, object]) -> str:
    read = Policy.model_validate(policy)
    parts = [
        f"tolerance {points:g}{f' for {name}' * (name != EVERY)}" for name, points in read.tolerance.items()
    ]
    return ", ".join(
        [*parts, *(f"{n} must improve" for n in read.improve), *(f"{n} advisory" for n in read.advisory)]
    )
