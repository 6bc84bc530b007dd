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
    mean = sum(screen.delta for screen in screens) / len(screens)
    tasks = sum(screen.size for screen in screens)
    margin = mean - interval.low if mean > -allowed else interval.high - mean
    distance = abs(mean + allowed)
    if distance <= 1e-9:
        return None
    # The margin shrinks with the root of the number of tasks.
    return max(tasks + 1, math.ceil(tasks * (margin / distance) ** 2))


def harmless_chances(interval: Interval, allowed: float, looks: int) -> tuple[float, float, float]:
    """The chances that an arm which lost nothing fails and is undecided, and that one at the limit passes."""
    tail = TAIL if looks == 1 else 0.01
    reach = -float(scipy.special.ndtri(tail))
    # The interval reaches that many standard errors to each side. This is the tolerance in such errors.
    errors = allowed * 2 * reach / ((interval.high - interval.low) or math.inf)
    failing = float(scipy.special.ndtr(-errors - reach))
    passing = float(scipy.special.ndtr(errors - reach))
    return min(1.0, looks * failing), max(0.0, 1 - failing - passing), looks * tail


def supported(tasks: int, flip_rate: float, benchmarks: int) -> float:
    """The least tolerance, in points, at which a harmless arm passes this and that many others 95% of the time."""
    flips = max(tasks * flip_rate, 1)
    bad_luck = -float(scipy.special.ndtri(_NOT_PASSING / benchmarks)) * math.sqrt(flips)
    lost = min(tasks, math.ceil((flips + bad_luck) / 2))
    gained = min(tasks - lost, max(0, math.ceil(lost - bad_luck)))
    interval = paired_interval(Differences.flips(tasks, lost, gained), 1)
    return math.ceil(-1000 * interval.low / tasks) / 10  # Rounded up to a tenth of a point.
