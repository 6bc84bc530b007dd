"""Route: the cheapest tool that has the required capabilities."""

from retcal_assets.suites.core13.slot import Puzzle, Slot, bullets

CAPABILITIES = ("bend", "cut", "drill", "glue", "paint", "sand", "weld")


def make(slot: Slot) -> Puzzle:
    rng = slot.rng
    names = slot.words(4 + slot.level)
    prices = sorted(rng.sample(range(2, 30), len(names)))
    needed = rng.sample(CAPABILITIES, 1 + slot.level // 2)
    best = rng.below(len(names) - 1)
    able = {best, *rng.sample(range(best + 1, len(names)), rng.between(1, 2))}
    unneeded = [capability for capability in CAPABILITIES if capability not in needed]
    lines = []
    for rank, (name, price) in enumerate(zip(names, prices, strict=True)):
        has = needed if rank in able else rng.sample(needed, len(needed) - 1)
        # Padding to a random length keeps the length of a tool's list from giving it away.
        extras = rng.sample(unneeded, rng.between(3, 4) - len(has))
        lines.append(f"tool {name} costs {price} and can {', '.join(sorted(has + extras))}")
    return Puzzle(
        f"A workshop hires out these tools:\n{bullets(rng.shuffled(lines))}\n"
        f"A job needs a single tool that can {' and '.join(needed)}. Which is the cheapest that will do?",
        "its label, without the word tool",
        names[best],
    )
