"""Verify: whether a claimed result of a chain of operations is right."""

from retcal_assets.suites.core13.sequences import conventions, random_program, run, show, slip
from retcal_assets.suites.core13.slot import Puzzle, Slot, numbered


def make(slot: Slot) -> Puzzle:
    wheel = slot.words(7)
    start, program = random_program(slot.rng, wheel, steps=1 + slot.level)
    is_right = slot.turn % 2 == 0
    result = run(program, start)
    claim = result if is_right else slip(slot.rng, wheel, result)
    return Puzzle(
        f"{conventions(wheel)}\nA machine began with the row [{show(start)}] and had to do these steps "
        f"in turn:\n{numbered(step.text for step in program)}\n"
        f"It printed [{show(claim)}]. Is that the right result?",
        "yes or no, in lower case",
        "yes" if is_right else "no",
    )
