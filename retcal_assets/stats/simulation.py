"""Many gates at once under the gate's own rules, to learn how often each verdict comes."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import accumulate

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


@lru_cache(maxsize=4)
def simulate(
    rule: Rule, noise: Noise, chances: Chances, stored_screens: int | None = None, held_open: bool = False
) -> Gates:
    """Seeded, so the same arguments give the same gates. All skills are drawn as one.

    `held_open`: other checks keep the gate from passing before its last look.
    """
    random = np.random.default_rng(_SEED)
    counts = looks(rule, stored_screens)
    tasks = np.diff([0, *counts])[:, None] * chances.tasks
    rate = chances.lost + chances.gained
    flips = random.binomial(tasks, min(rate, 1.0), (len(counts), GATES))
    # The draws take most of the time, so a look's losses are drawn only if some gate gets that far.
    share_lost = chances.lost / rate if rate else 0.0
    losses = accumulate(random.binomial(row, share_lost) for row in flips)
    sums = ((lost, flipped - lost) for lost, flipped in zip(losses, accumulate(flips), strict=True))
    gates = replay(
        rule, counts, chances.tasks, sums, noise.totals, stored_screens is not None, GATES, held_open
    )
    if noise.size < 2 * rule.band:
        # Even a control that gets everything right has too little to lose.
        never = np.zeros(GATES, dtype=bool)
        return Gates(never, never, gates.screens, gates.looks)
    return gates


def replay(
    rule: Rule,
    counts: Sequence[int],
    size: int,
    sums: Iterable[tuple[NDArray[np.int64], NDArray[np.int64]]],
    totals: bool,
    stored: bool,
    gates: int,
    held_open: bool = False,
) -> Gates:
    """Judge gates on one skill. `sums` has, for each look, the tasks that each gate has lost and gained so far."""
    decided = np.zeros(gates, dtype=bool)
    failed = np.zeros(gates, dtype=bool)
    screens = np.zeros(gates, dtype=np.int64)
    looks_taken = np.zeros(gates, dtype=np.int64)
    for count, (lost, gained) in zip(counts, sums, strict=True):
        total = gained - lost
        flips = lost + gained
        tasks = count * size
        squares = (float(tasks) * flips - total.astype(float) ** 2) / (tasks - 1) if tasks > 1 else flips
        screens[~decided] = count
        looks_taken[~decided] += 1
        stopping = ~decided & stands(rule, count, total, None if totals else squares / count)
        if stored and not totals and not protocol_screens(rule.protocol) and rule.band < size:
            stopping |= score_rejects(tasks, lost, gained, -float(rule.band) / size)
        failed |= stopping & (total < math.ceil(-rule.band * count))
        decided |= failed if held_open and count < counts[-1] else stopping
        if decided.all():
            break
    return Gates(decided, failed, screens, looks_taken)
