"""Whether losses outnumber gains by more than chance: McNemar's exact test, with Holm's correction."""

import math
from collections.abc import Mapping
from functools import lru_cache

import scipy

from retcal_assets.stats.pairs import Differences

ALPHA = 0.05


@lru_cache(maxsize=1 << 14)
def p_value(differences: Differences) -> float:
    """Two-sided. With partial scores it is the normal limit of the same test, that each sign is a coin toss."""
    _, lost, gained, total, squares = differences
    if not differences.whole:
        return 2 * float(scipy.special.ndtr(-abs(total) / math.sqrt(squares))) if squares else 1.0
    if lost == gained:
        return 1.0
    return min(1.0, 2 * float(scipy.special.bdtr(min(lost, gained), lost + gained, 0.5)))


def holm(skills: Mapping[str, Differences]) -> dict[str, float]:
    """Each skill's adjusted p-value."""
    ranked = sorted((p_value(differences), skill) for skill, differences in skills.items())
    adjusted = {}
    highest = 0.0
    for rank, (p, skill) in enumerate(ranked):
        highest = max(highest, p * (len(ranked) - rank))
        adjusted[skill] = min(1.0, highest)
    return adjusted


def skill_alerts(skills: Mapping[str, Differences]) -> list[str]:
    """The skills with a Holm-significant loss, the surest first."""
    return [skill for skill, p in holm(skills).items() if p <= ALPHA and skills[skill].total < 0]
