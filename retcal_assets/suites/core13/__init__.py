"""`core13`: thirteen reasoning skills for models of a few billion parameters, one file each.

Any change to the tasks that a seed gives needs a new VERSION.
"""

from collections.abc import Callable

from retcal_assets.suites.core13 import (
    abstain,
    count,
    execute,
    induct,
    optimize,
    order,
    probe,
    repair,
    route,
    select,
    state,
    trace,
    verify,
)
from retcal_assets.suites.core13.slot import LEVELS, VOCABULARIES, Puzzle, Slot
from retcal_assets.suites.hashes import MARKER
from retcal_assets.suites.rng import Rng
from retcal_assets.suites.suite import Candidate
from retcal_assets.tasks import Message, Prompt, Task

VERSION = 1
SKILLS: dict[str, Callable[[Slot], Puzzle]] = {
    "order": order.make,
    "select": select.make,
    "abstain": abstain.make,
    "count": count.make,
    "route": route.make,
    "state": state.make,
    "trace": trace.make,
    "execute": execute.make,
    "verify": verify.make,
    "repair": repair.make,
    "induct": induct.make,
    "probe": probe.make,
    "optimize": optimize.make,
}
_ROUND = 8


def make(seed: int, skill: str, place: int, attempt: int) -> Candidate:
    """Level, vocabulary and turn belong to the place, so drawing again keeps a screen's balance."""
    round_number, position = divmod(place, _ROUND)
    plan = Rng("core13", VERSION, seed, skill, round_number)
    slot = Slot(
        rng=Rng("core13", VERSION, seed, skill, place, attempt),
        level=LEVELS[place % len(LEVELS)],
        vocabulary=plan.shuffled(VOCABULARIES)[position % len(VOCABULARIES)],
        turn=plan.shuffled(range(_ROUND))[position],
    )
    puzzle = SKILLS[skill](slot)
    text = f'{puzzle.text}\n\nEnd with a line that starts with "{MARKER} " and then gives only {puzzle.form}.'
    task = Task(Prompt("", (Message("user", text),)), skill, puzzle.answer, slot.vocabulary, slot.level)
    return Candidate(task, bare=puzzle.text)
