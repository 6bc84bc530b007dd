"""Whether losses outnumber gains by more than chance: McNemar's exact test, with Holm's correction."""

from collections.abc import Mapping
from functools import lru_cache

from scipy import special

from retcal_assets.stats.pairs import Flips

ALPHA = 0.05


@lru_cache(maxsize=1 << 14)
def p_value(lost: int, gained: int) -> float:
    """Two-sided."""
    if lost == gained:
        return 1.0
    return min(1.0, 2 * float(special.bdtr(min(lost, gained), lost + gained, 0.5)))


def holm(skills: Mapping[str, Flips]) -> dict[str, float]:
    """Each skill's adjusted p-value."""
    ranked = sorted((p_value(lost, gained), skill) for skill, (_, lost, gained) in skills.items())
    adjusted, highest = {}, 0.0
    for rank, (p, skill) in enumerate(ranked):
        adjusted[skill] = highest = min(1.0, max(highest, p * (len(ranked) - rank)))
    return adjusted


def skill_alerts(skills: Mapping[str, Flips]) -> list[str]:
    """The skills with a Holm-significant loss, the surest first."""
    return [
        skill for skill, p in holm(skills).items() if p <= ALPHA and skills[skill].lost > skills[skill].gained
    ]
