"""Optimize: the most valuable pair that stays within two limits."""

from itertools import combinations

from retcal_assets.suites.core13.slot import Puzzle, Slot, bullets


def make(slot: Slot) -> Puzzle:
    rng = slot.rng
    names = slot.words(4 + (slot.level * 3) // 4)
    pairs = list(combinations(names, 2))
    while True:
        weight = {name: rng.between(1, 9) for name in names}
        volume = {name: rng.between(1, 9) for name in names}
        pay = {name: rng.between(1, 20) for name in names}
        max_weight, max_volume = rng.between(8, 13), rng.between(8, 13)
        total = {(a, b): pay[a] + pay[b] for a, b in pairs}
        fitting = [
            (a, b)
            for a, b in pairs
            if weight[a] + weight[b] <= max_weight and volume[a] + volume[b] <= max_volume
        ]
        fitting.sort(key=lambda pair: -total[pair])
        # The best pair must be alone at the top, and the limits must rule out a better one.
        if len(fitting) > 1 and total[fitting[1]] < total[fitting[0]] < max(total.values()):
            break
    lines = (
        f"parcel {name} has weight {weight[name]}, volume {volume[name]} and pays {pay[name]}"
        for name in names
    )
    return Puzzle(
        f"A courier must carry exactly two of these parcels:\n{bullets(lines)}\n"
        f"Together they may have weight at most {max_weight} and volume at most {max_volume}. "
        "Which two pay the most?",
        "their labels in the order listed, with ; between them and without the word parcel",
        "; ".join(fitting[0]),
    )
