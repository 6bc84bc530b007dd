"""95% intervals for a mean delta and for its SD, in tasks per screen."""

import math
from collections.abc import Mapping, Sequence
from fractions import Fraction
from functools import lru_cache
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import scipy

from retcal_assets.stats.pairs import Differences, PairedScreen
from retcal_assets.stats.variance import sample_variance

TAIL = 0.025

# A gate that may stop at any of several looks tends to stop on a stray reading, where plain limits
# cover as little as 85%. Limits with this tail cover 95% there (benchmarks/gate_error_rates.py).
_TAIL_AFTER_STOPPING = 0.01

# Arms that each differ from the parent by chance alone owe half of their deltas' variance to its draw.
_LEAST_CORRELATION = 0.5


class Interval(NamedTuple):
    low: float
    high: float
    method: str


def delta_interval(
    screens: Sequence[PairedScreen], skills: Mapping[str, Differences] | None, *, adaptive: bool = False
) -> Interval | None:
    """The interval for the mean delta. `skills` is the screens' pooled differences. One total gives none.

    `adaptive` says that the results themselves decided how many screens there are.
    """
    if skills is not None:
        return paired_interval(Differences.pooled(skills.values()), len(screens), adaptive)
    deltas = [screen.delta for screen in screens]
    variance = sample_variance(deltas)
    if variance is None:
        return None
    n = len(deltas)
    margin = float(scipy.special.stdtrit(n - 1, 1 - TAIL)) * math.sqrt(variance / n)
    mean = sum(deltas) / n
    return Interval(mean - margin, mean + margin, "student_t")


def paired_interval(differences: Differences, screens: int, adaptive: bool = False) -> Interval:
    """Tango's score interval where tasks are right or wrong, and else a t interval."""
    tasks, lost, gained, total, squares = differences
    size = tasks / screens
    tail = _TAIL_AFTER_STOPPING if adaptive else TAIL
    suffix = "_adaptive" if adaptive else ""
    if differences.whole:
        # The lower limit is the upper one with the two arms swapped.
        low = -_score_limit(tasks, gained, lost, tail)
        high = _score_limit(tasks, lost, gained, tail)
        return Interval(size * low, size * high, f"paired_score{suffix}")
    # The added square stands for large differences that are too rare to have shown, as in Wilson's interval.
    t = float(scipy.special.stdtrit(max(tasks - 1, 1), 1 - tail))
    margin = t * math.sqrt(max(squares - total**2 / tasks, 0) + t * t)
    low = max(total - margin, -tasks)
    high = min(total + margin, tasks)
    return Interval(low / screens, high / screens, f"paired_t{suffix}")


def score_rejects(tasks: int, lost: Any, gained: Any, gain: float, tail: float = TAIL) -> Any:
    """Whether Tango's test rules out this gain per task. The counts may be arrays."""
    # The likeliest chance of losing a task, given this gain, solves a quadratic.
    linear = (2 * tasks - gained + lost) * gain - lost - gained
    losing = (abs(linear * linear + 8 * tasks * lost * gain * (1 - gain)) ** 0.5 - linear) / (4 * tasks)
    return (gained - lost - tasks * gain) ** 2 > _critical(tail) * tasks * (2 * losing + gain * (1 - gain))


@lru_cache
def _critical(tail: float) -> float:
    return float(scipy.special.ndtri(tail)) ** 2


@lru_cache(maxsize=1 << 16)
def _score_limit(tasks: int, lost: int, gained: int, tail: float) -> float:
    """The largest gain per task that the score test does not reject."""
    inside = (gained - lost) / tasks
    outside = 1.0
    # Bisection to 13 digits. scipy.optimize would take longer to import than a verdict takes.
    for _ in range(44):
        gain = (inside + outside) / 2
        if score_rejects(tasks, lost, gained, gain, tail):
            outside = gain
        else:
            inside = gain
    return outside


def spread_exceeds(spread: Fraction, variance: Fraction, screens: int, tail: float) -> bool:
    """Whether the sample variance of that many deltas is significantly above `variance`."""
    return spread * (screens - 1) > variance * float(scipy.special.chdtri(screens - 1, tail))


def flip_sd_interval(variance: Fraction, tasks: int, screens: int) -> tuple[float, float]:
    """Clopper-Pearson limits, taking the variance over all `tasks` as a count of flips among them."""
    flips = min(float(variance * screens), tasks)
    low = float(scipy.special.betaincinv(flips, tasks - flips + 1, TAIL)) if flips else 0.0
    high = float(scipy.special.betaincinv(flips + 1, tasks - flips, 1 - TAIL)) if flips < tasks else 1.0
    size = tasks / screens
    return math.sqrt(low * size), math.sqrt(max(high * size, float(variance)))


def pooled_sd_interval(variance: Fraction, arms: Sequence[Sequence[PairedScreen]]) -> tuple[float, float]:
    """Chi-square limits for the pooled SD of deltas that are all taken against one parent."""
    if not variance:
        return 0.0, 0.0
    freedom = _effective_freedom([screens for screens in arms if len(screens) > 1])
    low = math.sqrt(variance * freedom / float(scipy.special.chdtri(freedom, TAIL)))
    high = math.sqrt(variance * freedom / float(scipy.special.chdtri(freedom, 1 - TAIL)))
    return low, high


def _effective_freedom(arms: Sequence[Sequence[PairedScreen]]) -> float:
    """Satterthwaite's degrees of freedom for a sum of correlated sums of squares."""
    # A row for each arm, and a column for each screen.
    column: dict[str, int] = {}
    for screen in chain.from_iterable(arms):
        column.setdefault(screen.screen, len(column))
    present = np.zeros((len(arms), len(column)))
    residuals = np.zeros_like(present)
    for row, screens in enumerate(arms):
        columns = [column[screen.screen] for screen in screens]
        deltas = np.array([screen.delta for screen in screens])
        present[row, columns] = 1
        residuals[row, columns] = deltas - deltas.mean()

    counts = present.sum(axis=1)
    shared = present @ present.T
    # The degrees of freedom that two arms have in common: the trace of their centring matrices' product.
    overlap = shared * (1 - 1 / counts - 1 / counts[:, None] + shared / np.outer(counts, counts))
    products = residuals @ residuals.T
    variances = products.diagonal() / (counts - 1)
    scale = np.outer(variances, variances)

    others = ~np.eye(len(arms), dtype=bool)
    greatest = (overlap * np.sqrt(scale))[others].sum()
    seen = products[others].sum() / greatest if greatest > 0 else 0.0
    # The correlation reads low just when the SD does, so its root, which is higher, stands in for it.
    correlation = np.where(others, np.sqrt(np.clip(seen, _LEAST_CORRELATION**2, 1)), 1)
    return float(products.trace() ** 2 / (overlap * scale * correlation**2).sum())
