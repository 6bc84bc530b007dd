"""Exact variances of a delta: across screens, and from the flips within them."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from fractions import Fraction

from retcal_assets.stats.pairs import Flips, PairedScreen


def sample_variance(values: Sequence[int]) -> Fraction | None:
    n = len(values)
    if n < 2:
        return None
    return Fraction(n * sum(value * value for value in values) - sum(values) ** 2, n * (n - 1))


def pooled_variance(groups: Iterable[Sequence[int]]) -> Fraction | None:
    """The groups' sample variances, averaged by degrees of freedom."""
    squares, freedom = Fraction(0), 0
    for values in groups:
        if (variance := sample_variance(values)) is not None:
            squares += variance * (len(values) - 1)
            freedom += len(values) - 1
    return squares / freedom if freedom else None


def pooled_flips(screens: Sequence[PairedScreen]) -> Mapping[str, Flips] | None:
    """Each skill's flips over all `screens`. None unless there are some, all with per-task grades."""
    pooled: dict[str, Flips] = {}
    for screen in screens:
        if screen.skills is None:
            return None
        for skill, flips in screen.skills.items():
            if (seen := pooled.get(skill)) is not None:
                flips = Flips(seen[0] + flips[0], seen[1] + flips[1], seen[2] + flips[2])
            pooled[skill] = flips
    return pooled or None


def flip_variance(skills: Iterable[Flips], screens: int) -> Fraction:
    """`flip_sd` squared, from flips pooled over that many screens.

    A skill seen in one task has no sample variance. It contributes d squared, which errs on the high side.
    """
    # Skills of one size share a denominator, which spares most of the slow Fraction arithmetic.
    by_freedom: dict[int, int] = defaultdict(int)
    for tasks, lost, gained in skills:
        if tasks > 1:
            by_freedom[tasks - 1] += tasks * (lost + gained) - (gained - lost) ** 2
        else:
            by_freedom[1] += lost + gained
    common = math.lcm(*by_freedom)
    return Fraction(sum(part * (common // freedom) for freedom, part in by_freedom.items()), common * screens)


def screens_for(variance: Fraction, band: Fraction) -> int:
    """The fewest screens over which `band` is at least 2 standard errors wide."""
    return max(1, math.ceil(4 * variance / band**2))


def root(variance: Fraction | None) -> float | None:
    return None if variance is None else math.sqrt(variance)
