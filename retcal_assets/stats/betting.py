"""Bounds on a mean difference that hold however often they are looked at: confidence sequences by betting.

To doubt that the mean is at most m, stake a share b on each difference d, and multiply the wealth by
(1 + b d) / (1 + b m). If the mean is at most m, the wealth ever reaches 1 / alpha with a chance of at most alpha
(Ville's inequality). Stakes follow from earlier batches alone, as in Waudby-Smith and Ramdas, "Estimating means
of bounded random variables by betting" (2024). Within a batch, tasks may come from skills of different means.
"""

import math
from itertools import accumulate
from typing import NamedTuple

from retcal_assets.stats.pairs import Differences

_MOST_STAKE = 0.85
# The stakes start as if there had been so many flips in so many tasks.
_PRIOR_FLIPS = 1
_PRIOR_TASKS = 5


class _Bet(NamedTuple):
    tasks: int
    stake: float
    log_return: float


class LowerBound:
    """The stakes are those that would soonest show a mean above `limit`, if it lay about `lead` above."""

    def __init__(self, limit: float, lead: float, alpha: float) -> None:
        self._limit = limit
        self._lead = lead
        self._log_goal = -math.log(alpha)
        self._bets: list[_Bet] = []
        self._tasks = 0
        self._total = 0.0
        self._squares = 0.0

    def add(self, differences: Differences) -> None:
        stake = self._stake()
        self._bets.append(_Bet(differences.tasks, stake, _log_return(differences, stake)))
        self._tasks += differences.tasks
        self._total += differences.total
        self._squares += differences.squares

    @property
    def clears(self) -> bool:
        """Whether the bound lies above the limit."""
        return self._total > self._limit * self._tasks and self._rules_out(self._limit)

    @property
    def bound(self) -> float:
        """Never above the mean that was seen, which weighs the batches otherwise than the stakes do."""
        # Starting from the limit keeps the bound on the side of it that `clears` says.
        ruled_out = self._limit if self.clears else -1.0
        possible = self._total / self._tasks
        for _ in range(20):
            middle = (ruled_out + possible) / 2
            if self._rules_out(middle):
                ruled_out = middle
            else:
                possible = middle
        return ruled_out

    @property
    def tasks_to_clear(self) -> float:
        """A forecast, which decides nothing."""
        stake = self._stake()
        growth = stake * self._likely_lead() - stake * stake * self._mean_square() / 2
        return max(0.0, self._log_goal - self._log_wealth(self._limit)[-1]) / growth

    def _rules_out(self, mean: float) -> bool:
        """What was once ruled out stays so."""
        return max(self._log_wealth(mean)) >= self._log_goal

    def _log_wealth(self, mean: float) -> list[float]:
        """At the start, and after each batch."""
        changes = [bet.log_return - bet.tasks * math.log1p(bet.stake * mean) for bet in self._bets]
        return list(accumulate(changes, initial=0.0))

    def _stake(self) -> float:
        """Kelly's, for right-or-wrong tasks at the likely lead. It solves a quadratic."""
        lead = self._likely_lead()
        mean = self._limit + lead
        flips = max(self._mean_square(), abs(mean))
        linear = flips - mean * self._limit
        discriminant = linear * linear - 4 * self._limit * (1 - flips) * lead
        return min(_MOST_STAKE, 2 * lead / (linear + math.sqrt(max(discriminant, 0))))

    def _mean_square(self) -> float:
        return (self._squares + _PRIOR_FLIPS) / (self._tasks + _PRIOR_TASKS)

    def _likely_lead(self) -> float:
        """The lead that was seen, drawn towards the expected one, which is taken to be good to a third."""
        weight_in_tasks = 9 * self._mean_square() / self._lead**2
        seen = self._total - self._limit * self._tasks
        likely = (seen + weight_in_tasks * self._lead) / (self._tasks + weight_in_tasks)
        return max(likely, self._lead / 2)


class UpperBound:
    """The mirror image: it would soonest show a mean about `lead` below `limit`."""

    def __init__(self, limit: float, lead: float, alpha: float) -> None:
        self._mirror = LowerBound(-limit, lead, alpha)

    def add(self, differences: Differences) -> None:
        tasks, lost, gained, total, squares = differences
        self._mirror.add(Differences(tasks, gained, lost, -total, squares))

    @property
    def clears(self) -> bool:
        """Whether the bound lies below the limit."""
        return self._mirror.clears

    @property
    def bound(self) -> float:
        return -self._mirror.bound

    @property
    def tasks_to_clear(self) -> float:
        return self._mirror.tasks_to_clear


def _log_return(differences: Differences, stake: float) -> float:
    """The sum of log(1 + stake x d) over the tasks."""
    if differences.whole:
        return differences.gained * math.log1p(stake) + differences.lost * math.log1p(-stake)
    # Of partial scores only the sums are known. This is never more (Fan, Grama and Liu, 2015).
    return stake * differences.total + differences.squares * (math.log1p(-stake) + stake)
