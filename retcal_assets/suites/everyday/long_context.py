"""Finding one fact in a long text. Higher levels have longer texts, and ask for a second step."""

from itertools import product

from retcal_assets.suites.everyday.slot import CITIES, COLOURS, DAYS, NAMES, THINGS, TOPICS, Request, Slot

LEVELS = 5
_ENTRIES_BY_LEVEL = {1: 12, 2: 30, 3: 80, 4: 200, 5: 500}
_MOST_PARCELS = 300


def make(slot: Slot) -> Request:
    # Neighbouring tasks share the log, and only the question is their own.
    common = slot.common
    count = _ENTRIES_BY_LEVEL[slot.level]
    parcels = common.sample(product(COLOURS, THINGS), min(count, _MOST_PARCELS))
    numbers = common.sample(range(1000, 10_000), 2 * len(parcels))
    lockers, spare_lockers = numbers[::2], numbers[1::2]
    lines = [
        f"{common.choice(NAMES)} put the {colour} {thing} in locker {locker}."
        for (colour, thing), locker in zip(parcels, lockers, strict=True)
    ]
    lines += [
        f"On {common.choice(DAYS)}, {common.choice(NAMES)} called from {common.choice(CITIES)} about "
        f"{common.choice(TOPICS)}."
        for _ in range(max(count // 2, count - len(parcels)))
    ]
    lines = common.shuffled(lines)
    if slot.level >= 3:
        for index in common.sample(range(len(parcels)), len(parcels) // 2):
            lines.append(
                f"Everything in locker {lockers[index]} was then moved to locker {spare_lockers[index]}."
            )
            lockers[index] = spare_lockers[index]
    index = slot.rng.below(len(parcels))
    colour, thing = parcels[index]
    question = f"Here is our office log.\n\n{' '.join(lines)}\n\nWhich locker is the {colour} {thing} in now?"
    return Request(question, "number", {"value": lockers[index]})
