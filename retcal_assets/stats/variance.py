"""Exact variances of a delta: across screens, and from the differences within them."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from fractions import Fraction

from retcal_assets.stats.pairs import Differences, FlipBits, PairedScreen


def sample_variance(values: Sequence[float]) -> Fraction | None:
    n = len(values)
    if n < 2:
        return None
    squares = sum(value * value for value in values)
    variance = Fraction(n * squares - sum(values) ** 2) / (n * (n - 1))
    return max(variance, Fraction(0))  # Partial scores are floats, whose rounding can go below zero.


def pooled_variance(groups: Iterable[Sequence[float]]) -> Fraction | None:
    """The groups' sample variances, averaged by degrees of freedom."""
    squares = Fraction(0)
    freedom = 0
    for values in groups:
        variance = sample_variance(values)
        if variance is not None:
            squares += variance * (len(values) - 1)
            freedom += len(values) - 1
    return squares / freedom if freedom else None


def pooled_skills(screens: Sequence[PairedScreen]) -> Mapping[str, Differences] | None:
    """Each skill's differences over all `screens`. None unless there are some, all with per-task grades."""
    bits = [screen.skills for screen in screens if isinstance(screen.skills, FlipBits)]
    if bits and len(bits) == len(screens) and all(flips.masks is bits[0].masks for flips in bits):
        return dict(_end_to_end(bits, screens[0].size))
    if any(screen.skills is None for screen in screens):
        return None
    return pooled_by_name(screen.skills for screen in screens) or None


def _end_to_end(screens: Sequence[FlipBits], size: int) -> FlipBits:
    """Screens of one layout as one long screen, so that each skill's flips are counted at once."""
    width = size // 8 + 1
    masks = {}
    for skill, mask in screens[0].masks.items():
        # The same mask, once for each screen.
        masks[skill] = int.from_bytes(mask.to_bytes(width) * len(screens))
    lost = int.from_bytes(b"".join(screen.lost.to_bytes(width) for screen in screens))
    gained = int.from_bytes(b"".join(screen.gained.to_bytes(width) for screen in screens))
    return FlipBits(masks, lost, gained)


def pooled_by_name(screens: Iterable[Mapping[str, Differences] | None]) -> dict[str, Differences]:
    parts: dict[str, list[Differences]] = defaultdict(list)
    for screen in screens:
        for name, differences in (screen or {}).items():
            parts[name].append(differences)
    return {name: Differences.pooled(parts[name]) for name in parts}


def flip_variance(skills: Iterable[Differences], screens: int) -> Fraction:
    """`flip_sd` squared, from differences pooled over that many screens.

    A skill seen in one task has no sample variance. It contributes d squared, which errs on the high side.
    """
    # Skills of one size share a denominator, which spares most of the slow Fraction arithmetic.
    by_freedom: dict[int, float] = defaultdict(int)
    for tasks, _, _, total, squares in skills:
        if tasks > 1:
            by_freedom[tasks - 1] += max(tasks * squares - total**2, 0)
        else:
            by_freedom[1] += squares
    variance = Fraction(0)
    for freedom, part in by_freedom.items():
        variance += Fraction(part) / freedom
    return variance / screens


def screens_for(variance: Fraction, band: Fraction) -> int:
    """The fewest screens over which `band` is at least 2 standard errors wide."""
    return max(1, math.ceil(4 * variance / band**2))


def root(variance: Fraction | None) -> float | None:
    return None if variance is None else math.sqrt(variance)
