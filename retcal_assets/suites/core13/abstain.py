"""Abstain: the one record that meets every condition, or "insufficient" when none or several do."""

from retcal_assets.suites.core13.records import make_table
from retcal_assets.suites.core13.slot import Puzzle, Slot


def make(slot: Slot) -> Puzzle:
    # Two tasks in eight call for abstaining, so that doing so every time gains little over a guess.
    several = slot.rng.between(2, 3)  # It is drawn on every turn, since later draws depend on it.
    matching = 1
    if slot.turn == 0:
        matching = 0
    elif slot.turn == 1:
        matching = several
    table = make_table(slot, records=4 + slot.level, conditions=2 + slot.level // 3, matching=matching)
    return Puzzle(
        f"{table.text}\nName the accepted crate. If there is none, or there are several, the facts are "
        "insufficient to name one.",
        "its label without the word crate, or the word insufficient in lower case",
        table.matching[0] if matching == 1 else "insufficient",
    )
