"""One look at the total: its noise, its interval, and whether it has fallen too far."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property
from statistics import fmean

from retcal_assets.stats.intervals import TAIL, Interval, delta_interval, spread_exceeds
from retcal_assets.stats.mcnemar import p_value
from retcal_assets.stats.pairs import Differences, PairedScreen, tidy
from retcal_assets.stats.rules import Rule, is_large_share, stands
from retcal_assets.stats.thresholds import exact
from retcal_assets.stats.tolerance import decides, from_one_total
from retcal_assets.stats.variance import flip_variance, pooled_skills, sample_variance, screens_for

SHARE_FALSE_FAIL = 0.01
"""The most that the rule on a lost share adds to the chance of failing a harmless arm, over all looks."""
_SHARE_ALPHA_A_LOOK = 0.003

# Fresh tasks are independent draws, so it takes far more to doubt their flips than those of stored screens.
_FRESH_EXCESS_TAIL = 0.0001


@dataclass
class Look:
    rule: Rule
    """As it applies: the pair's own noise may have replaced the calibration's."""
    screens: Sequence[PairedScreen]
    several_looks: bool
    total: Fraction
    skills: Mapping[str, Differences] | None
    variance: Fraction | None
    """From the flips. None if there are only totals, or if the deltas show more noise than the flips."""
    by_spread: bool
    """Whether the deltas' own spread is taken as the noise."""
    stands: bool
    """Whether there are enough screens for the total to decide."""
    sequence: Interval | None = None
    """The confidence sequence's interval, where the gate looked as often as it liked."""

    @property
    def tasks(self) -> int:
        return sum(screen.size for screen in self.screens)

    @property
    def level(self) -> float:
        """The control's score."""
        return sum(screen.control_correct for screen in self.screens)

    @property
    def allowed(self) -> float:
        """The margin, in tasks per screen."""
        return (self.rule.margin or 0) * fmean(screen.size for screen in self.screens) / 100

    @cached_property
    def interval(self) -> Interval | None:
        """Of the mean delta. Under a margin there is always one."""
        if self.sequence:
            return self.sequence
        flips = None if self.variance is None else self.skills
        found = delta_interval(self.screens, flips, adaptive=self.several_looks)
        if found is None and self.rule.margin is not None:
            return from_one_total(self.screens[0])
        return found

    @property
    def beyond_limit(self) -> bool:
        """Whether it shows a loss beyond the tolerance or the band, or a real one that measures the margin."""
        if self.rule.margin is None or not self.interval:
            return self.stands and self.total < -self.rule.band * len(self.screens)
        if self.interval.high < -self.allowed:
            return True
        measures_the_margin = -100 * self.total >= self.rule.margin * self.tasks
        return self.rule.tolerance is None and measures_the_margin and self._loss_is_real

    @property
    def share_in_doubt(self) -> bool:
        """Whether a large share of the control's score is gone, significantly or not."""
        return self.rule.guards_share and is_large_share(float(-self.total), self.level)

    @property
    def share_lost(self) -> bool:
        return self.share_in_doubt and self._loss_is_real

    @property
    def _loss_is_real(self) -> bool:
        if self.variance is None or not self.skills:
            return self.interval is not None and self.interval.high < 0
        alpha = _SHARE_ALPHA_A_LOOK if self.several_looks else SHARE_FALSE_FAIL
        one_sided = p_value(Differences.pooled(self.skills.values())) / 2
        return one_sided <= alpha / (self.rule.benchmarks or 1)

    @property
    def fails(self) -> bool:
        return self.beyond_limit or self.share_lost


def take_look(rule: Rule, screens: Sequence[PairedScreen], stored: bool, several_looks: bool) -> Look:
    deltas = [screen.delta for screen in screens]
    total = exact(tidy(sum(deltas)))
    skills = pooled_skills(screens)
    variance = None if skills is None else flip_variance(skills.values(), len(screens))

    # What the rule would assume: the flips' noise, or the most that the calibration's screens allow for.
    calibrated_variance = (rule.screens_needed or 0) * rule.band**2 / 4
    assumed = calibrated_variance if variance is None else max(variance, rule.band)
    spread = sample_variance(deltas)
    tail = TAIL if stored else _FRESH_EXCESS_TAIL
    by_spread = spread is not None and (not assumed or spread_exceeds(spread, assumed, len(screens), tail))
    if by_spread:
        rule = replace(rule, screens_needed=screens_for(spread or Fraction(0), rule.band))
        variance = None

    enough = stands(rule, len(screens), total, variance)
    if skills is not None and variance is None:
        enough &= len(screens) >= (rule.screens_needed or 0)
    look = Look(rule, screens, several_looks, total, skills, variance, by_spread, enough)
    if rule.margin is not None:
        look.stands = decides(look.interval, look.allowed)
    return look
