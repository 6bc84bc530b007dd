"""Whether more of an arm's replies misbehave than of its control's.

A reply that misbehaves scores 0 and a sound one 1, so a rise is a loss.
"""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import scipy

from retcal_assets.stats.pairs import Differences, PairedScreen
from retcal_assets.stats.variance import pooled_by_name
from retcal_assets.stats.verdict import Cause

LEAST_RISE = 10
"""In points. The largest among the published study's arms is 5.7."""
FALSE_FAIL = 0.005
"""The most that all health checks add to the chance of failing a harmless arm, over all looks."""
_ALPHA_A_LOOK = 0.002
_ALPHA_SEEMS = 0.025
_FEWEST_REPLIES = 3
"""A rise by fewer replies than this is no sign of anything."""
_TIMES_FOR_A_HABIT = 4
"""For each reply of the control that misbehaves, and for one more, so many of the arm's."""


class Symptom(NamedTuple):
    """One health check, over all replies."""

    differences: Differences
    control: int
    """How many of the control's replies misbehave."""

    @property
    def rise(self) -> float:
        return -self.differences.total

    @property
    def limit(self) -> float:
        """In replies: `LEAST_RISE` points or, where the control rarely misbehaves, a tripling."""
        return min(LEAST_RISE * self.differences.tasks / 100, 2 * self.control)

    @property
    def over_limit(self) -> bool:
        return self.rise >= max(self.limit, _FEWEST_REPLIES)

    @property
    def large(self) -> bool:
        return 100 * self.rise >= LEAST_RISE * self.differences.tasks

    @property
    def is_new_habit(self) -> bool:
        """Such as four replies against none. That is too few for a fail, and too many for a pass."""
        return self.rise >= _TIMES_FOR_A_HABIT * (self.control + 1)

    @property
    def p_value(self) -> float:
        """McNemar's exact test, one-sided."""
        lost = self.differences.lost
        gained = self.differences.gained
        return float(scipy.special.bdtr(gained, lost + gained, 0.5))

    @property
    def worth_another_look(self) -> bool:
        """Whether it is over its limit, or a rise of `LEAST_RISE` is within a standard error."""
        reach = self.rise + math.sqrt(self.differences.squares)
        within_reach = self.rise > 0 and 100 * reach >= LEAST_RISE * self.differences.tasks
        return within_reach or self.over_limit


def pooled_symptoms(screens: Sequence[PairedScreen]) -> dict[str, Symptom]:
    """Without the control's counts, it is taken to misbehave only where the arm does not."""
    control = Counter[str]()
    for screen in screens:
        control.update(screen.misbehaved or {})
    pooled = pooled_by_name(screen.health for screen in screens)
    return {name: Symptom(flips, max(control[name], flips.gained)) for name, flips in pooled.items()}


def judge_health(symptoms: Mapping[str, Symptom], several_looks: bool, benchmarks: int) -> dict[str, Cause]:
    """The cause for each check that does not hold."""
    alpha = _ALPHA_A_LOOK if several_looks else FALSE_FAIL
    causes = {}
    for name, symptom in symptoms.items():
        if not symptom.over_limit:
            continue
        if symptom.p_value <= _tarone(symptoms, alpha / benchmarks):
            causes[name] = Cause.RISEN
        else:
            causes[name] = unproven_cause(name, symptoms, benchmarks)
    return causes


def unproven_cause(name: str, symptoms: Mapping[str, Symptom], benchmarks: int = 1) -> Cause:
    """For a check that is over its limit, though not significantly."""
    symptom = symptoms[name]
    is_unlikely = symptom.p_value <= _tarone(symptoms, _ALPHA_SEEMS / benchmarks)
    if symptom.large or symptom.is_new_habit or is_unlikely:
        return Cause.SEEMS_RISEN
    return Cause.MAY_HAVE_RISEN


def _tarone(symptoms: Mapping[str, Symptom], alpha: float) -> float:
    """Bonferroni's level, among the checks that have enough flips to be significant at all."""
    flips = [symptom.differences.lost + symptom.differences.gained for symptom in symptoms.values()]
    least_p_values = [0.5**count for count in flips]
    checks = 1
    while sum(p <= alpha / checks for p in least_p_values) > checks:
        checks += 1
    return alpha / checks
