"""Repair: the first wrong step in a log, and the result had it been done right."""

from retcal_assets.suites.core13.sequences import ROW_FORM, conventions, random_program, run, show, slip
from retcal_assets.suites.core13.slot import Puzzle, Slot, numbered


def make(slot: Slot) -> Puzzle:
    rng = slot.rng
    wheel = slot.words(7)
    while True:
        start, program = random_program(rng, wheel, steps=3 + slot.level // 2)
        faulty = rng.below(len(program))
        row = start
        log = []
        for index, step in enumerate(program):
            row = step.apply(row)
            if index == faulty:
                row = slip(rng, wheel, row)
            log.append(f"{step.text}: [{show(row)}]")
        result = run(program, start)
        # A later step can overwrite the mistake, and then copying the log's last row would do.
        if row != result:
            return Puzzle(
                f"{conventions(wheel)}\nA machine began with the row [{show(start)}] and printed its row "
                f"after each step. It got one step wrong and carried on from there:\n{numbered(log)}\n"
                "Which step went wrong, and what would the final row be with every step done right?",
                f"the step's number, then ; and then the final row: {ROW_FORM}",
                f"{faulty + 1}; {show(result)}",
            )
