"""Arithmetic in a short story. Higher levels have more steps and larger numbers."""

from retcal_assets.suites.everyday.slot import NAMES, THINGS, Request, Slot

LEVELS = 5
_STEPS, _LARGEST = (1, 1, 2, 4, 7), (9, 60, 60, 200, 2000)


def make(slot: Slot) -> Request:
    rng, largest = slot.rng, _LARGEST[slot.level - 1]
    name, things = rng.choice(NAMES), f"{rng.choice(THINGS)}s"
    while True:
        given = [total := rng.between(3, largest)]
        story = [f"{name} has {total} {things}."]
        for _ in range(_STEPS[slot.level - 1]):
            amount, packs = rng.between(2, largest), rng.between(2, 9)
            steps = [(f"{name} buys {amount} more.", amount, [amount])]
            if amount < total:
                steps.append((f"{name} gives {amount} away.", -amount, [amount]))
            if slot.level >= 3:
                steps.append(
                    (f"{name} gets {packs} boxes with {amount} in each.", packs * amount, [packs, amount])
                )
            if slot.level >= 4 and total % 2 == 0:
                steps.append((f"{name} loses half of them.", -total // 2, []))
            sentence, change, numbers = rng.choice(steps)
            story.append(sentence)
            total, given = total + change, given + numbers
        # A reply may repeat the story's numbers, so the answer must be none of them.
        if total not in given:
            question = f"{' '.join(story)} How many {things} does {name} have now?"
            return Request(question, "number", {"value": total, "given": given})
