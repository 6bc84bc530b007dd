"""Many gates at once under the gate's own rules, to learn how often each verdict comes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from retcal_assets.stats.intervals import score_rejects
from retcal_assets.stats.noise import Chances, Noise
from retcal_assets.stats.rules import Rule, looks, protocol_screens, stands

GATES = 20_000
_SEED = 0


@dataclass(frozen=True)
class Gates:
    """One entry per gate."""

    decided: NDArray[np.bool_]
    failed: NDArray[np.bool_]
    screens: NDArray[np.int64]
    looks: NDArray[np.int64]


def simulate(rule: Rule, noise: Noise, chances: Chances, stored_screens: int | None = None) -> Gates:
    """Seeded, so the same arguments give the same gates. All skills are drawn as one."""
    random = np.random.default_rng(_SEED)
    counts = looks(rule, stored_screens)
    tasks = np.diff([0, *counts])[:, None] * chances.tasks
    rate = chances.lost + chances.gained
    flips = random.binomial(tasks, min(rate, 1.0), (len(counts), GATES))
    lost = random.binomial(flips, chances.lost / rate if rate else 0.0)
    sums = lost.cumsum(axis=0), (flips - lost).cumsum(axis=0)
    gates = replay(rule, counts, chances.tasks, *sums, noise.totals, stored_screens is not None)
    if noise.size < 2 * rule.band:
        # Even a control that gets everything right has too little to lose.
        never = np.zeros(GATES, dtype=bool)
        return Gates(never, never, gates.screens, gates.looks)
    return gates


def replay(
    rule: Rule,
    counts: Sequence[int],
    size: int,
    lost: NDArray[np.int64],
    gained: NDArray[np.int64],
    totals: bool,
    stored: bool,
) -> Gates:
    """Judge gates on one skill. `lost` and `gained` are running sums: a row per look, a column per gate."""
    decided, failed = np.zeros((2, lost.shape[1]), dtype=bool)
    screens, taken = np.zeros((2, lost.shape[1]), dtype=np.int64)
    for count, lost_so_far, gained_so_far in zip(counts, lost, gained, strict=True):
        total, flips, tasks = gained_so_far - lost_so_far, lost_so_far + gained_so_far, count * size
        squares = (
            (float(tasks) * flips - total.astype(float) ** 2) / (tasks - 1)
            if tasks > 1
            else flips.astype(float)
        )
        screens[~decided] = count
        taken[~decided] += 1
        stopping = ~decided & stands(rule, count, total, None if totals else squares / count)
        if stored and not totals and not protocol_screens(rule.protocol) and rule.band < size:
            stopping |= score_rejects(tasks, lost_so_far, gained_so_far, -float(rule.band) / size)
        failed |= stopping & (total < math.ceil(-rule.band * count))
        decided |= stopping
    return Gates(decided, failed, screens, taken)
