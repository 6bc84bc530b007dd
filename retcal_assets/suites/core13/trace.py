"""Trace: where a given number of pointers lead."""

from retcal_assets.suites.core13.slot import Puzzle, Slot, bullets


def make(slot: Slot) -> Puzzle:
    ring = slot.words(6 + slot.level)
    moves = slot.level + slot.rng.between(1, 3)
    doors = [f"room {room} leads to room {ring[(index + 1) % len(ring)]}" for index, room in enumerate(ring)]
    return Puzzle(
        f"Every room has one exit:\n{bullets(slot.rng.shuffled(doors))}\n"
        f"You begin in room {ring[0]} and go through {moves} exits. Which room are you in?",
        "its label, without the word room",
        ring[moves],
    )
