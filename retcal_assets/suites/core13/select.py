"""Select: the one record that meets every condition."""

from retcal_assets.suites.core13.records import make_table
from retcal_assets.suites.core13.slot import Puzzle, Slot


def make(slot: Slot) -> Puzzle:
    table = make_table(slot, records=5 + slot.level, conditions=2 + slot.level // 3, matching=1)
    return Puzzle(
        f"{table.text}\nOne crate is accepted. Which?", "its label, without the word crate", table.matching[0]
    )
