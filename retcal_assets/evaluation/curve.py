"""A training run as a curve: each check from step to step, and where each loss begins."""

from collections.abc import Sequence
from dataclasses import dataclass

from retcal_assets.checks.result import CheckResult, Kind
from retcal_assets.evaluation.verdicts.verdict import Verdict
from retcal_assets.stats.verdict import Cause, worst

_WORTH_A_COLUMN = 5
"""Points, for a health check."""
_Key = tuple[Kind, str]
"""A task file's skill may have the name of a health check."""


@dataclass(frozen=True)
class Onset:
    """The first checkpoint at which a check shows a loss."""

    name: str
    kind: Kind
    arm: str
    step: int | None
    after: int | None
    """The step of the checkpoint before."""


@dataclass(frozen=True)
class Series:
    """One check at each checkpoint. A figure is None where a checkpoint lacks it."""

    name: str
    kind: Kind
    lost: list[bool]
    points: list[float | None]
    low: list[float | None]
    high: list[float | None]


@dataclass(frozen=True)
class Curve:
    checkpoints: list[Verdict]
    """In step order."""
    confirmation: Verdict | None

    @classmethod
    def of(cls, verdicts: Sequence[Verdict]) -> "Curve":
        """In format 2 a checkpoint may have two verdicts, and the worse holds the other."""
        by_arm: dict[str, list[Verdict]] = {}
        confirmation = None
        for verdict in verdicts:
            if verdict.confirms:
                confirmation = verdict
            else:
                by_arm.setdefault(verdict.arm, []).append(verdict)
        checkpoints = []
        for own in by_arm.values():
            status = worst(gate.verdict for gate in own)
            first, *rest = sorted(own, key=lambda gate: (gate.verdict != status, not gate.retrospective))
            checkpoints.append(first.model_copy(update={"other_gate": rest[0] if rest else None}))
        return cls(checkpoints, confirmation)

    @property
    def telling(self) -> list[Verdict]:
        """The verdicts worth telling in full: the first that fails, and the confirmation."""
        first_fail = [checkpoint for checkpoint in self.checkpoints if checkpoint.verdict == "fail"][:1]
        if self.confirmation:
            return [*first_fail, self.confirmation]
        return first_fail or self.checkpoints[-1:]

    def series(self) -> list[Series]:
        """The totals, each skill, and the health checks that move."""
        at_each_step = [_checks_by_key(checkpoint) for checkpoint in self.checkpoints]
        measured: dict[_Key, CheckResult] = {}
        for checks in at_each_step:
            measured |= {key: check for key, check in checks.items() if check.points is not None}
        lines = []
        for key, check in measured.items():
            line = _series(check.label, check.kind, [checks.get(key) for checks in at_each_step])
            if _worth_a_column(line, check):
                lines.append(line)
        return lines

    def onsets(self) -> list[Onset]:
        """On the shared screens."""
        first: dict[_Key, Onset] = {}
        step_before = None
        for checkpoint in self.checkpoints:
            for key, check in _checks_by_key(checkpoint).items():
                if _shows_loss(check):
                    onset = Onset(check.label, check.kind, checkpoint.arm, checkpoint.step, step_before)
                    first.setdefault(key, onset)
            step_before = checkpoint.step
        return list(first.values())


def gates_of(checkpoint: Verdict) -> list[Verdict]:
    return [checkpoint, checkpoint.other_gate] if checkpoint.other_gate else [checkpoint]


def overturned_to(checkpoint: Verdict) -> str | None:
    """A pass on the shared screens does not stand alone once its confirmation has gone another way."""
    if checkpoint.verdict != "pass":
        return None
    latest = None
    for gate in gates_of(checkpoint):
        for other in gate.other_attempts:
            if other.confirms and other.verdict != "pass" and other.against == list(gate.against):
                latest = other.verdict
    return latest


def _checks_by_key(checkpoint: Verdict) -> dict[_Key, CheckResult]:
    """Of two results with one key, a loss is the one to show."""
    checks: dict[_Key, CheckResult] = {}
    for gate in sorted(gates_of(checkpoint), key=lambda gate: gate.retrospective):
        for check in gate.checks:
            key = (check.kind, check.label)
            if key not in checks or not _shows_loss(checks[key]):
                checks[key] = check.as_shown()
    return checks


def _shows_loss(check: CheckResult) -> bool:
    """It fails, or it is a skill that fell significantly along with the others."""
    if check.kind == "skill":
        return check.verdict == "fail" or check.cause is Cause.FELL_WITH_THE_REST
    return check.verdict == "fail" and not check.advisory


def _series(label: str, kind: Kind, checks: Sequence[CheckResult | None]) -> Series:
    return Series(
        name=label,
        kind=kind,
        lost=[check is not None and _shows_loss(check) for check in checks],
        points=[check.points if check else None for check in checks],
        low=[check.low if check else None for check in checks],
        high=[check.high if check else None for check in checks],
    )


def _worth_a_column(line: Series, check: CheckResult) -> bool:
    if check.is_total or any(line.lost):
        return True
    if check.kind == "skill":
        return not check.benchmark  # A benchmark may have dozens of subjects.
    return any(abs(points or 0) >= _WORTH_A_COLUMN for points in line.points)
