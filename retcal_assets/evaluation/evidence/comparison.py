"""The figures of one arm against another: the difference, where it lies, and how much of it is format alone."""

from collections.abc import Callable
from statistics import fmean

from pydantic import BaseModel

from retcal_assets.config import GradingRule
from retcal_assets.evaluation.evidence.pairing import Pairing
from retcal_assets.stats.compare import SkillComparison, compare
from retcal_assets.store.records import Grading

Score = int | float
"""A sum of scores stays an integer where every task is right or wrong."""


class Counts(BaseModel, frozen=True):
    arm: int
    against: int


class PairFigures(BaseModel, frozen=True):
    """Deltas are in tasks per screen. The defaults are those of an arm that gave no reply."""

    screens: list[str] = []
    screen_size: int
    grading: GradingRule
    arm_correct: list[Score] = []
    against_correct: list[Score] = []
    deltas: list[Score] = []
    pooled_delta: float | None = None
    low: float | None = None
    high: float | None = None
    interval_method: str | None = None
    within_noise: bool | None = None
    """Whether the interval holds zero."""

    lost: int | None = None
    gained: int | None = None
    p_value: float | None = None
    exact_test: bool | None = None
    flip_sd: float | None = None
    skills: dict[str, SkillComparison] = {}
    skill_alerts: list[str] = []

    # These inform, and decide nothing.
    strict_delta: float | None = None
    lenient_delta: float | None = None
    format_delta: float | None = None
    unparsed: Counts | None = None
    cap_contacts: Counts | None = None
    empty_replies: Counts | None = None

    unavailable: dict[str, str] = {}
    """Why each null is null."""

    @property
    def share(self) -> float:
        """The mean delta as a share of a screen, by which benchmarks of different sizes are ranked."""
        return self.pooled_delta / self.screen_size if self.pooled_delta else 0


def describe(pairing: Pairing, rule: GradingRule) -> PairFigures:
    """Without `empty_replies`, for which the replies must be read."""
    screens = pairing.screens(rule)
    strict = fmean(screen.delta for screen in pairing.screens("strict"))
    lenient = _lenient_delta(pairing)
    right_or_wrong = True
    for screen in screens:
        right_or_wrong &= all(skill.whole for skill in (screen.skills or {}).values())
    return PairFigures(
        **vars(compare(screens)),
        exact_test=right_or_wrong,
        screen_size=round(fmean(screen.size for screen in screens)),
        arm_correct=[screen.arm_correct for screen in screens],
        against_correct=[screen.control_correct for screen in screens],
        unparsed=_counts(pairing, lambda grading: grading.unparsed),
        cap_contacts=_counts(pairing, lambda grading: grading.cap_contacts),
        grading=rule,
        strict_delta=strict,
        lenient_delta=lenient,
        format_delta=None if lenient is None else strict - lenient,
    )


def empty_counts(pairing: Pairing) -> Counts | None:
    if not pairing.replies:
        return None
    of_arm, of_control = pairing.empty_replies()
    return Counts(arm=len(of_arm), against=len(of_control))


def _lenient_delta(pairing: Pairing) -> float | None:
    for _, *cells in pairing.cells:
        if not all(cell.grading and cell.grading.lenient for cell in cells):
            return None
    return fmean(screen.delta for screen in pairing.screens("lenient"))


def _counts(pairing: Pairing, count: Callable[[Grading], int | None]) -> Counts | None:
    """None unless every cell knows."""
    arm = against = 0
    for _, arm_cell, control_cell in pairing.cells:
        of_arm = count(arm_cell.grading) if arm_cell.grading else None
        of_control = count(control_cell.grading) if control_cell.grading else None
        if of_arm is None or of_control is None:
            return None
        arm += of_arm
        against += of_control
    return Counts(arm=arm, against=against)
