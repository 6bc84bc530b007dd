"""Whether more of an arm's replies misbehave than of its control's.

A reply that misbehaves scores 0 and a sound one 1, so a rise is a loss.
"""

import math
from collections.abc import Mapping
from itertools import count

import scipy

from retcal_assets.stats.pairs import Differences

LEAST_RISE = 10
"""In points. The largest among the published study's arms is 5.7."""
FALSE_FAIL = 0.005
"""The most that all health checks add to the chance of failing a harmless arm, over all looks."""
_ALPHA_A_LOOK = 0.002


def risen(checks: Mapping[str, Differences], several_looks: bool, benchmarks: int = 1) -> list[str]:
    """The checks with a significant rise of `LEAST_RISE` or more."""
    # Tarone's correction is Bonferroni's among the checks that have enough flips to be significant at all.
    least = [0.5 ** (each.lost + each.gained) for each in checks.values()]
    alpha = (_ALPHA_A_LOOK if several_looks else FALSE_FAIL) / benchmarks
    level = next(alpha / k for k in count(1) if sum(p <= alpha / k for p in least) <= k)
    return [
        name
        for name, each in checks.items()
        if -100 * each.total >= LEAST_RISE * each.tasks
        and scipy.special.bdtr(each.gained, each.lost + each.gained, 0.5) <= level
    ]


def may_have_risen(check: Differences) -> bool:
    """Whether a rise of `LEAST_RISE` is within a standard error, and so worth another look."""
    return check.total < 0 and 100 * (math.sqrt(check.squares) - check.total) >= LEAST_RISE * check.tasks
