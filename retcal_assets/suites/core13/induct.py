"""Induct: a hidden two-step rule, inferred from examples and applied to a new row."""

from itertools import combinations, product

from retcal_assets.suites.core13.sequences import (
    REVERSE,
    ROW_FORM,
    TO_END,
    TO_FRONT,
    Operation,
    Row,
    advance,
    conventions,
    exchange,
    run,
    show,
)
from retcal_assets.suites.core13.slot import Puzzle, Slot, bullets

KINDS = (
    REVERSE.text,
    TO_END.text,
    TO_FRONT.text,
    "exchange the items in two fixed places",
    "replace each item with the one 1 further along the wheel",
    "replace each item with the one 2 further along the wheel",
)


def make(slot: Slot) -> Puzzle:
    rng = slot.rng
    wheel = slot.words(8)
    length = 4 + slot.level // 2
    plain = [REVERSE, TO_END, TO_FRONT, advance(wheel, 1), advance(wheel, 2)]
    exchanges = [exchange(*places) for places in combinations(range(length), 2)]
    steps = plain + exchanges
    while True:
        first = rng.choice(plain)
        second = rng.choice(exchanges if rng.below(2) else plain)
        rule = (first, second)
        rows = [tuple(rng.sample(wheel, length)) for _ in range(4 + slot.level % 2)]
        query, *shown = rows
        answer = run(rule, query)
        # No row may come twice, and the answer must take both steps.
        if (
            len(set(rows)) < len(rows)
            or answer == query
            or any(step.apply(query) == answer for step in steps)
        ):
            continue
        examples = [(row, run(rule, row)) for row in shown]
        if all(run(rival, query) == answer for rival in _rules_that_fit(examples, steps)):
            break
    seen = bullets(f"[{show(row)}] became [{show(result)}]" for row, result in examples)
    return Puzzle(
        f"{conventions(wheel)}\nA machine does the same two steps to every row. Each step is one of "
        f"these:\n{bullets(KINDS)}\nIt has been seen at work:\n{seen}\nWhat does the row [{show(query)}] become?",
        ROW_FORM,
        show(answer),
    )


def _rules_that_fit(examples: list[tuple[Row, Row]], steps: list[Operation]) -> list[tuple[Operation, ...]]:
    rules = list(product(steps, repeat=2))
    for row, result in examples:
        rules = [rule for rule in rules if run(rule, row) == result]
    return rules
