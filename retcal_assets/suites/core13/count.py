"""Count: how many records meet the conditions."""

from retcal_assets.suites.core13.records import make_table
from retcal_assets.suites.core13.slot import Puzzle, Slot


def make(slot: Slot) -> Puzzle:
    table = make_table(slot, records=7 + slot.level, conditions=1 + slot.level // 3, matching=slot.turn)
    return Puzzle(f"{table.text}\nHow many crates are accepted?", "the number, in digits", str(slot.turn))
