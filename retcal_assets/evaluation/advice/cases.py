"""What a verdict is explained from, and the phrases that every explanation shares."""

from collections.abc import Sequence
from dataclasses import dataclass

from retcal_assets.evaluation.evidence.replies import Exchange
from retcal_assets.evaluation.evidence.shortfalls import LeftOut
from retcal_assets.evaluation.gaps import Gap
from retcal_assets.evaluation.verdicts.checks import Check
from retcal_assets.models.packaging import Difference
from retcal_assets.stats.rules import Rule
from retcal_assets.store.schema import Row

_MOST_STORED = 2000


@dataclass(frozen=True)
class Case:
    """All that is known of an arm against one control, on the suite or on one benchmark."""

    arm: str
    control: str
    rule: Rule
    stored: bool
    checks: Sequence[Check]
    gaps: Sequence[Gap]
    differences: Sequence[Difference] | None
    """None unless both arms' files are here."""
    exchanges: Sequence[Exchange]
    tasks: int
    skills_left_out: Row
    """By the pilot, each with the reason."""
    tasks_left_out: Sequence[LeftOut]
    engine_notice: str | None
    converted: bool
    """The arm is a GGUF file or is quantized, and may never have been trained."""

    @property
    def total(self) -> Check:
        return self.checks[0]

    @property
    def where(self) -> str:
        return f"On {self.total.benchmark}" if self.total.benchmark else "In all"

    def deciding(self, verdict: str) -> list[Check]:
        return [check for check in self.checks if check.verdict == verdict and not check.advisory]

    def of_kind(self, kind: str) -> list[Check]:
        return [check for check in self.checks if check.kind == kind]


def named_reason(check: Check) -> str:
    return check.reason if check.kind in ("total", "weights") else f"{check.label}: {check.reason}"


def score_change(check: Check) -> str:
    points = round(check.points or 0, 1)
    moved = "the score is unchanged"
    if points:
        moved = f"the score {'fell' if points < 0 else 'rose'} by {abs(points):.1f} points"
    if check.low is None:
        return moved
    return f"{moved} (95% interval {check.low:+.1f} to {check.high:+.1f})"


def as_example(exchange: Exchange) -> Row:
    example = exchange.to_json()
    example["prompt"] = example["prompt"][-_MOST_STORED:]
    for side in ("arm", "against"):
        example[side]["reply"] = example[side]["reply"][:_MOST_STORED]
    return example
