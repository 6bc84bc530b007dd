"""Judging by the interval: a pass rules out a larger loss than the tolerance, and a fail shows one."""

import math
from collections.abc import Sequence

import scipy

from retcal_assets.stats.intervals import TAIL, Interval, paired_interval
from retcal_assets.stats.pairs import Differences, PairedScreen

_NOT_PASSING = 0.04
"""The chance, over all benchmarks, that a harmless arm is undecided at the tolerances that `supported` gives."""


def decides(interval: Interval | None, allowed: float) -> bool:
    """`allowed` is in tasks per screen, as the interval is."""
    return interval is not None and not interval.low <= -allowed <= interval.high


def from_one_total(screen: PairedScreen) -> Interval:
    """A total hides the flips, so this takes as many as the two scores allow."""
    lost = min(round(screen.control_correct), screen.size - round(screen.arm_correct))
    interval = paired_interval(Differences.flips(screen.size, lost, lost + round(screen.delta)), 1)
    return interval._replace(method="most_flips")


def tasks_to_decide(screens: Sequence[PairedScreen], interval: Interval, allowed: float) -> int | None:
    """The tasks in all with which this mean would be clear of the limit. None if it lies on it."""
    mean, tasks = (
        sum(screen.delta for screen in screens) / len(screens),
        sum(screen.size for screen in screens),
    )
    margin = mean - interval.low if mean > -allowed else interval.high - mean
    distance = abs(mean + allowed)
    return max(tasks + 1, math.ceil(tasks * (margin / distance) ** 2)) if distance > 1e-9 else None


def harmless_chances(interval: Interval, allowed: float, looks: int) -> tuple[float, float, float]:
    """The chances that an arm which lost nothing fails and is undecided, and that one at the limit passes."""
    tail = TAIL if looks == 1 else 0.01
    reach = -float(scipy.special.ndtri(tail))
    errors = allowed * 2 * reach / ((interval.high - interval.low) or math.inf)
    failing, passing = (float(scipy.special.ndtr(side * errors - reach)) for side in (-1, 1))
    return min(1.0, looks * failing), max(0.0, 1 - failing - passing), looks * tail


def supported(tasks: int, flip_rate: float, benchmarks: int) -> float:
    """The least tolerance, in points, at which a harmless arm passes this and that many others 95% of the time."""
    flips = max(tasks * flip_rate, 1)
    bad_luck = -float(scipy.special.ndtri(_NOT_PASSING / benchmarks)) * math.sqrt(flips)
    lost = min(tasks, math.ceil((flips + bad_luck) / 2))
    gained = min(tasks - lost, max(0, math.ceil(lost - bad_luck)))
    return math.ceil(-1000 * paired_interval(Differences.flips(tasks, lost, gained), 1).low / tasks) / 10
