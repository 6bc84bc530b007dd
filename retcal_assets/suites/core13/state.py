"""State: the values of three registers after a list of instructions."""

from retcal_assets.suites.core13.slot import Puzzle, Slot, numbered


def make(slot: Slot) -> Puzzle:
    rng = slot.rng
    jars = {name: rng.between(1, 9) for name in slot.words(3)}
    start = ", ".join(f"jar {name} holds {beads}" for name, beads in jars.items())
    steps = []
    for _ in range(2 + slot.level + rng.below(2)):
        first, second = rng.sample(jars, 2)
        amount = rng.between(2, 6)
        match rng.below(3 + slot.level // 2):
            case 0 if jars[first] >= amount:
                steps.append(f"take {amount} beads out of jar {first}")
                jars[first] -= amount
            case 0 | 1:
                steps.append(f"drop {amount} new beads into jar {first}")
                jars[first] += amount
            case 2:
                steps.append(f"exchange the contents of jar {first} and jar {second}")
                jars[first], jars[second] = jars[second], jars[first]
            case 3:
                steps.append(f"pour all of jar {first} into jar {second}")
                jars[first], jars[second] = 0, jars[first] + jars[second]
            case _:
                steps.append(
                    f"if jar {first} holds more than jar {second}, drop {amount} new beads into jar {second}"
                )
                if jars[first] > jars[second]:
                    jars[second] += amount
    return Puzzle(
        f"Three jars hold beads. At first {start}. Then, in turn:\n{numbered(steps)}\n"
        "How many beads does each jar hold now?",
        f"the three numbers, for jars {', '.join(jars)} in that order, with ; between them",
        "; ".join(map(str, jars.values())),
    )
