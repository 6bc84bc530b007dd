"""Probe: the input that best tells three hypotheses apart."""

from retcal_assets.suites.core13.sequences import Row, conventions, random_operation, run, show
from retcal_assets.suites.core13.slot import Puzzle, Slot, bullets, numbered

CHOICES = 4


def make(slot: Slot) -> Puzzle:
    rng = slot.rng
    wheel = slot.words(4)
    length = 4 + (slot.level + 1) % 2
    while True:
        # The higher levels give one of the rules a second step.
        rules = []
        texts = []
        for step_count in (1, 1, 1 + slot.level // 3):
            rule = [random_operation(rng, wheel, length) for _ in range(step_count)]
            rules.append(rule)
            texts.append("; then ".join(step.text for step in rule))
        if len(set(texts)) < len(rules):
            continue
        # All rows hold the same items, so that the most varied one is no shortcut to the answer.
        pair = rng.sample(wheel, 2)
        items = [*pair, *pair, rng.choice(wheel)][:length]
        telling: list[Row] = []
        weak: list[Row] = []
        tried = [tuple(rng.shuffled(items)) for _ in range(12)]
        for row in dict.fromkeys(tried):
            results = {run(rule, row) for rule in rules}
            if len(results) == len(rules):
                telling.append(row)
            else:
                weak.append(row)
        if telling and len(weak) >= CHOICES - 1:
            break
    rows = weak[: CHOICES - 1]
    best = slot.turn % CHOICES
    rows.insert(best, telling[0])
    choices = numbered(f"[{show(row)}]" for row in rows)
    return Puzzle(
        f"{conventions(wheel)}\nA machine follows one of these three rules:\n{bullets(rng.shuffled(texts))}\n"
        f"You may test it on one of these rows:\n{choices}\n"
        "On which row do the three rules give the largest number of different results?",
        "that row's number, without brackets",
        str(best + 1),
    )
