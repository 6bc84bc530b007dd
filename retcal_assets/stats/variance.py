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
    return max(Fraction(n * sum(v * v for v in values) - sum(values) ** 2) / (n * (n - 1)), Fraction(0))


def pooled_variance(groups: Iterable[Sequence[float]]) -> Fraction | None:
    """The groups' sample variances, averaged by degrees of freedom."""
    squares, freedom = Fraction(0), 0
    for values in groups:
        if (variance := sample_variance(values)) is not None:
            squares += variance * (len(values) - 1)
            freedom += len(values) - 1
    return squares / freedom if freedom else None


def pooled_skills(screens: Sequence[PairedScreen]) -> Mapping[str, Differences] | None:
    """Each skill's differences over all `screens`. None unless there are some, all with per-task grades."""
    bits = [screen.skills for screen in screens if isinstance(screen.skills, FlipBits)]
    if bits and len(bits) == len(screens) and all(each.masks is bits[0].masks for each in bits):
        width = screens[0].size // 8 + 1
        masks = {name: int.from_bytes(m.to_bytes(width) * len(bits)) for name, m in bits[0].masks.items()}
        lost = int.from_bytes(b"".join(each.lost.to_bytes(width) for each in bits))
        gained = int.from_bytes(b"".join(each.gained.to_bytes(width) for each in bits))
        return dict(FlipBits(masks, lost, gained))
    if any(screen.skills is None for screen in screens):
        return None
    return pooled_by_name(screen.skills for screen in screens) or None


def pooled_by_name(screens: Iterable[Mapping[str, Differences] | None]) -> dict[str, Differences]:
    parts: dict[str, list[Differences]] = defaultdict(list)
    for screen in screens:
        for name, differences in (screen or {}).items():
            parts[name].append(differences)
    return {name: Differences.pooled(each) for name, each in parts.items()}


def flip_variance(skills: Iterable[Differences], screens: int) -> Fraction:
    """`flip_sd` squared, from differences pooled over that many screens.

    A skill seen in one task has no sample variance. It contributes d squared, which errs on the high side.
    """
    # Skills of one size share a denominator, which spares most of the slow Fraction arithmetic.
    by_freedom: dict[int, float] = defaultdict(int)
    for tasks, _, _, total, squares in skills:
        by_freedom[max(tasks - 1, 1)] += max(tasks * squares - total**2, 0) if tasks > 1 else squares
    return sum((Fraction(part) / freedom for freedom, part in by_freedom.items()), Fraction(0)) / screens


def screens_for(variance: Fraction, band: Fraction) -> int:
    """The fewest screens over which `band` is at least 2 standard errors wide."""
    return max(1, math.ceil(4 * variance / band**2))


def root(variance: Fraction | None) -> float | None:
    return None if variance is None else math.sqrt(variance)
