"""What became of single skills: whether one may be gone, and whether one fell further than the rest."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import scipy

from retcal_assets.stats.mcnemar import ALPHA, holm
from retcal_assets.stats.pairs import Differences

_ONE_SIDED_95 = 1.645
_FEWEST_HELD = 4
_GROSS_ALPHA = 0.02
GROSS_FALSE_FAIL = _GROSS_ALPHA / 2
"""The most that the skills of all benchmarks add to the chance of failing a harmless arm."""


class Skill(NamedTuple):
    differences: Differences
    held: float
    """The control's score, which is all that there was to lose."""

    @property
    def kept(self) -> float:
        return self.held + self.differences.total

    @property
    def cleared(self) -> bool:
        """Whether the arm keeps all of the control's score, or significantly more than half of it."""
        variance = self.held / 4 + self.differences.gained
        margin = self.kept - self.held / 2
        return self.held > 0 and (not self.differences.lost or margin >= _ONE_SIDED_95 * variance**0.5)

    @property
    def seems_gone(self) -> bool:
        """Whether it keeps a quarter or less, significantly or not. A pass cannot stand on that."""
        return self.held >= _FEWEST_HELD and 4 * self.kept <= self.held


def gross_losses(skills: Mapping[str, Skill], benchmarks: int) -> list[str]:
    """On thousands of tasks a point is significant, so a benchmark's skill must lose ten and stand out."""
    adjusted = holm({name: skill.differences for name, skill in skills.items()})
    return [
        name
        for name, p in adjusted.items()
        if p <= _GROSS_ALPHA / benchmarks
        and -10 * skills[name].differences.total >= skills[name].differences.tasks
        if stands_out(name, skills)
    ]


def stands_out(name: str, skills: Mapping[str, Skill]) -> bool:
    """Whether it lost at least twice the share that the others did, and significantly more by Fisher's test."""
    others = [skill for other, skill in skills.items() if other != name]
    held, rest = round(skills[name].held), round(sum(skill.held for skill in others))
    lost = round(-skills[name].differences.total)
    lost_by_rest = max(0, round(-sum(skill.differences.total for skill in others)))
    if not rest or lost * rest < 2 * lost_by_rest * held:
        return False
    table = np.array([[lost, held - lost], [lost_by_rest, rest - lost_by_rest]])
    return bool(scipy.stats.fisher_exact(table, alternative="greater").pvalue <= ALPHA / len(skills))
