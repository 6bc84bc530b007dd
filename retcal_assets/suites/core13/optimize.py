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
        total = {}
        fitting = []
        for first, second in pairs:
            total[first, second] = pay[first] + pay[second]
            is_light = weight[first] + weight[second] <= max_weight
            is_small = volume[first] + volume[second] <= max_volume
            if is_light and is_small:
                fitting.append((first, second))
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
