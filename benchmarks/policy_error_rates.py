"""Measure a release policy's error rates on ten simulated benchmarks, and the intervals' coverage.

Prints Markdown tables, and exits with 1 if a target is missed.
"""

import argparse
import sys
from fractions import Fraction

import numpy as np

from retcal_assets.stats.intervals import paired_interval
from retcal_assets.stats.judgement import judge
from retcal_assets.stats.pairs import Differences, PairedScreen
from retcal_assets.stats.rules import Rule
from retcal_assets.stats.tolerance import supported
from retcal_assets.stats.verdict import worst

SIZES = (164, 198, 500, 541, 817, 1_172, 1_319, 6_511, 10_042, 14_000)
FLIPS = 0.06


def verdict(size, tolerance, loss, random):
    """A loss adds flips, which is the harder way to see it."""
    lost, gained, _ = random.multinomial(size, [FLIPS / 2 + loss / 100, FLIPS / 2, 0]).tolist()
    level = size * 2 // 3
    screen = PairedScreen(
        "", size, level - lost + gained, level, {"all": Differences.flips(size, lost, gained)}
    )
    rule = Rule("calibrated", Fraction(5 * size, 104), tolerance=tolerance, benchmarks=len(SIZES))
    return judge(rule, [screen], stored=True).verdict


def policy(gates, random):
    tolerances = {size: max(1, supported(size, FLIPS, len(SIZES))) for size in SIZES}
    print("Tolerances:", ", ".join(f"{points:g} on {size:,}" for size, points in tolerances.items()))
    print("\n| Loss on the largest | Pass | Undecided | Fail |\n|---|---|---|---|")
    shares = {}
    for loss in (0, 1, 2):
        verdicts = [
            worst(verdict(size, tolerances[size], loss * (size == SIZES[-1]), random) for size in SIZES)
            for _ in range(gates)
        ]
        shares[loss] = {each: verdicts.count(each) / gates for each in ("pass", "undecided", "fail")}
        print(f"| {loss} | {' | '.join(f'{share:.1%}' for share in shares[loss].values())} |")
    return shares[0]["pass"] >= 0.95 and shares[2]["fail"] >= 0.95


def right_or_wrong(random, size, loss):
    return random.choice([-1, 1, 0], size, p=[FLIPS / 2 + loss, FLIPS / 2, 1 - FLIPS - loss])


def few_change(random, size, loss):
    """As F1 does: most replies are the same, and the others move by anything."""
    return right_or_wrong(random, size, 2 * loss) * random.random(size)


def ratings(random, size, loss):
    """A judge's, from 1 to 10."""
    chance = random.beta(5, 2, size)
    return (random.binomial(9, chance * (1 - loss * 7 / 5)) - random.binomial(9, chance)) / 9


def repeats(random, size, loss):
    """Four sampled replies to tasks that are mostly easy or hard."""
    chance = random.beta(0.3, 0.3, size)
    return (random.binomial(4, chance * (1 - 2 * loss)) - random.binomial(4, chance)) / 4


def coverage(gates, random):
    sizes, least = (30, 164, 1_319), 1
    print(
        f"\n| Coverage at no loss / 2 points | {' | '.join(f'{size:,} tasks' for size in sizes)} |\n|---|---|---|---|"
    )
    for scores in (right_or_wrong, few_change, ratings, repeats):
        cells = []
        for size in sizes:
            shares = []
            for loss in (0, 0.02):
                drawn = (Differences.of(scores(random, size, loss).tolist()) for _ in range(gates))
                limits = (paired_interval(each, 1) for each in drawn)
                shares.append(sum(low <= -loss * size <= high for low, high, _ in limits) / gates)
            least = min(least, *shares)
            cells.append(" / ".join(f"{share:.1%}" for share in shares))
        print(f"| {scores.__name__.replace('_', ' ')} | {' | '.join(cells)} |")
    return least >= 0.94


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gates", type=int, default=10_000, help="simulated gates per point")
    gates, random = parser.parse_args(arguments).gates, np.random.default_rng(0)
    return int(not all([policy(gates, random), coverage(gates, random)]))


if __name__ == "__main__":
    sys.exit(main())
