"""What a verdict is explained from, and the phrases that every explanation shares."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from retcal_assets.checks.evidence import Evidence
from retcal_assets.checks.result import CheckResult, Kind
from retcal_assets.evaluation.verdicts.record import LeftOut
from retcal_assets.stats.rules import Rule
from retcal_assets.stats.verdict import Status

MOST_QUOTED = 2000
"""The characters of a prompt or a reply that an explanation's example keeps."""


@dataclass(frozen=True)
class Case:
    """The evidence on one suite or benchmark, and what the checks made of it."""

    evidence: Evidence
    checks: Sequence[CheckResult]
    stored: bool
    is_built_in: bool
    """Whether its tasks are fresh ones of a suite that comes with retcal."""
    is_fitted: bool
    """Whether the check has tasks of `everyday`, which are fitted to the base."""
    skills_left_out: Mapping[str, str]
    """By the pilot, each with the reason."""
    tasks_left_out: Sequence[LeftOut]
    engine_notice: str | None
    has_earlier_checkpoint: bool
    converted: bool
    """The model is a GGUF file or is quantized, and may never have been trained."""

    @property
    def rule(self) -> Rule:
        return self.evidence.judgement.rule

    @property
    def total(self) -> CheckResult:
        return self.checks[0]

    @property
    def where(self) -> str:
        return f"On {self.total.benchmark}" if self.total.benchmark else "In all"

    @property
    def gentler(self) -> str:
        """Advice that fits any damage. It names nothing that is not known to exist."""
        if self.has_earlier_checkpoint:
            return "try an earlier checkpoint, or train with a lower learning rate"
        return "change its weights less, as with a lower learning rate, fewer steps or a smaller merge weight"

    def deciding(self, verdict: Status) -> list[CheckResult]:
        return [check for check in self.checks if check.verdict == verdict and not check.advisory]

    def of_kind(self, kind: Kind) -> list[CheckResult]:
        return [check for check in self.checks if check.kind == kind]


def named_reason(check: CheckResult) -> str:
    return check.reason if check.kind in ("total", "weights") else f"{check.label}: {check.reason}"


def as_next_step(advice: str) -> str:
    return f"{advice[0].upper()}{advice[1:].removesuffix('.')}, and check again."


def score_change(check: CheckResult) -> str:
    points = round(check.points or 0, 1)
    moved = "the score is unchanged"
    if points:
        moved = f"the score {'fell' if points < 0 else 'rose'} by {abs(points):.1f} points"
    if check.low is None:
        return moved
    return f"{moved} ({check.confidence}% interval {check.low:+.1f} to {check.high:+.1f})"
