"""Order: the one order that a set of precedence facts implies."""

from itertools import combinations, pairwise

from retcal_assets.suites.core13.slot import Puzzle, Slot, bullets


def make(slot: Slot) -> Puzzle:
    rng = slot.rng
    boats = slot.words(4 + slot.level)
    # Every neighbouring pair is stated, which is what makes the order unique.
    pairs = list(pairwise(boats))
    implied = [pair for pair in combinations(boats, 2) if pair not in pairs]
    pairs += rng.sample(implied, slot.level - 1)
    facts = []
    for early, late in rng.shuffled(pairs):
        if slot.level > 1 and rng.below(3) == 0:
            facts.append(f"boat {late} docked later than boat {early}")
        else:
            facts.append(f"boat {early} docked earlier than boat {late}")
    return Puzzle(
        f"{len(boats)} boats docked, one at a time:\n{bullets(facts)}\nIn what order did they dock?",
        "their labels from earliest to latest, with > between them and without the word boat",
        " > ".join(boats),
    )
