"""Arithmetic in a short story. Higher levels have more steps and larger numbers."""

from typing import NamedTuple

from retcal_assets.suites.everyday.slot import NAMES, THINGS, Request, Slot

LEVELS = 5
_STEPS_BY_LEVEL = {1: 1, 2: 1, 3: 2, 4: 4, 5: 7}
_LARGEST_BY_LEVEL = {1: 9, 2: 60, 3: 60, 4: 200, 5: 2000}


class _Step(NamedTuple):
    sentence: str
    change: int
    numbers: list[int]
    """Those that the sentence gives."""


def make(slot: Slot) -> Request:
    name = slot.rng.choice(NAMES)
    things = f"{slot.rng.choice(THINGS)}s"
    while True:
        total = slot.rng.between(3, _LARGEST_BY_LEVEL[slot.level])
        given = [total]
        story = [f"{name} has {total} {things}."]
        for _ in range(_STEPS_BY_LEVEL[slot.level]):
            step = _next_step(slot, name, total)
            story.append(step.sentence)
            total += step.change
            given += step.numbers
        # A reply may repeat the story's numbers, so the answer must be none of them.
        if total not in given:
            question = f"{' '.join(story)} How many {things} does {name} have now?"
            return Request(question, "number", {"value": total, "given": given})


def _next_step(slot: Slot, name: str, total: int) -> _Step:
    amount = slot.rng.between(2, _LARGEST_BY_LEVEL[slot.level])
    boxes = slot.rng.between(2, 9)
    steps = [_Step(f"{name} buys {amount} more.", amount, [amount])]
    if amount < total:
        steps.append(_Step(f"{name} gives {amount} away.", -amount, [amount]))
    if slot.level >= 3:
        steps.append(
            _Step(f"{name} gets {boxes} boxes with {amount} in each.", boxes * amount, [boxes, amount])
        )
    if slot.level >= 4 and total % 2 == 0:
        steps.append(_Step(f"{name} loses half of them.", -total // 2, []))
    return slot.rng.choice(steps)
