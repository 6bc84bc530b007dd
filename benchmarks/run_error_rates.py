"""How often a training run's pick is confirmed, and how often a harmless run is stopped, on simulated screens.

Prints Markdown, and exits with 1 if a target is missed.
"""

import argparse
import sys

import numpy as np
from check_error_rates import World, check
from gate_error_rates import table

from retcal_assets.stats.stopping import fails_to_stop

CHECKPOINTS, LIMIT = 20, 0.025


def verdict(world, random):
    """Each checkpoint's flips are its own, which gives the run more chances than shared screens do."""
    outcome = check(world, random)
    if outcome.undecided:
        return "undecided"
    return "fail" if outcome.fail else "pass"


def picks(world, random):
    """Whether any checkpoint passes, whether the first pick is confirmed, and whether any is, with every redraw."""
    passing = sum(verdict(world, random) == "pass" for _ in range(CHECKPOINTS))
    confirmed = [all(verdict(world, random) == "pass" for _ in range(min(n, 1) + 1)) for n in range(passing)]
    return passing > 0, any(confirmed[:1]), any(confirmed)


def stops(world, random):
    """Whether any save fails, and whether training is stopped."""
    failed = [save for save in range(1, CHECKPOINTS + 1) if verdict(world, random) == "fail"]
    again = (all(verdict(world, random) == "fail" for _ in range(fails_to_stop(save) - 1)) for save in failed)
    return bool(failed), any(again)


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=200)
    runs, random = parser.parse_args(arguments).runs, np.random.default_rng(5)
    worlds = {
        "Gains turn into losses": World(skills=13, loss=0.05),
        "The loss adds flips": World(skills=13, loss=0.05, adds_flips=True),
    }
    picked = {
        name: np.mean([picks(world, random) for _ in range(runs)], axis=0) for name, world in worlds.items()
    }
    rows = [[name, *(f"{share:.2%}" for share in shares)] for name, shares in picked.items()]
    table("All lose 5 points", ["Loss", "One passes", "The pick is confirmed", "With every `--redraw`"], rows)
    stopped = np.mean([stops(World(skills=13), random) for _ in range(runs)], axis=0)
    table(
        "None loses anything", ["One fails", "Training is stopped"], [[f"{share:.2%}" for share in stopped]]
    )
    return int(max(stopped[-1], *(shares[-1] for shares in picked.values())) > LIMIT)


if __name__ == "__main__":
    sys.exit(main())
