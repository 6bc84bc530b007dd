"""Finding one fact in a long text. Higher levels have longer texts, and ask for a second step."""

from retcal_assets.suites.everyday.slot import CITIES, COLOURS, DAYS, NAMES, THINGS, TOPICS, Request, Slot

LEVELS = 5
_ENTRIES = (12, 30, 80, 200, 500)


def make(slot: Slot) -> Request:
    common, count = slot.common, _ENTRIES[slot.level - 1]
    parcels = common.sample(((colour, thing) for colour in COLOURS for thing in THINGS), min(count, 300))
    numbers = common.sample(range(1000, 10_000), 2 * len(parcels))
    codes, spare = numbers[::2], numbers[1::2]
    lines = [
        f"{common.choice(NAMES)} put the {colour} {thing} in locker {code}."
        for (colour, thing), code in zip(parcels, codes, strict=True)
    ]
    lines += [
        f"On {common.choice(DAYS)}, {common.choice(NAMES)} called from {common.choice(CITIES)} about "
        f"{common.choice(TOPICS)}."
        for _ in range(max(count // 2, count - len(parcels)))
    ]
    lines = common.shuffled(lines)
    if slot.level >= 3:
        for index in common.sample(range(len(parcels)), len(parcels) // 2):
            lines.append(f"Everything in locker {codes[index]} was then moved to locker {spare[index]}.")
            codes[index] = spare[index]
    index = slot.rng.below(len(parcels))
    colour, thing = parcels[index]
    question = f"Here is our office log.\n\n{' '.join(lines)}\n\nWhich locker is the {colour} {thing} in now?"
    return Request(question, "number", {"value": codes[index]})
