"""Execute: the result of a chain of operations on a row."""

from retcal_assets.suites.core13.sequences import ROW_FORM, conventions, random_program, run, show
from retcal_assets.suites.core13.slot import Puzzle, Slot, numbered


def make(slot: Slot) -> Puzzle:
    wheel = slot.words(7)
    start, program = random_program(slot.rng, wheel, steps=1 + slot.level)
    return Puzzle(
        f"{conventions(wheel)}\nBegin with the row [{show(start)}] and do these steps in turn:\n"
        f"{numbered(step.text for step in program)}\nWhat row results?",
        ROW_FORM,
        show(run(program, start)),
    )
