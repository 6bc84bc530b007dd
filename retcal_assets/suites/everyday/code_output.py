"""Saying which number a few lines of Python print."""

import re

from retcal_assets.suites.everyday.slot import THINGS, Request, Slot
from retcal_assets.suites.rng import Rng

LEVELS = 5
_ASKED = [
    "What does this Python code print?",
    "What is the output of this Python code?",
    "What will this print?",
]


def make(slot: Slot) -> Request:
    while True:
        code, value = slot.rng.choice(_programs(slot.rng, slot.level))
        given = [int(number) for number in re.findall(r"\d+", code)]
        # A reply may quote the code, so the answer must be none of its numbers.
        if value not in given:
            question = f"```python\n{code}\n```\n{slot.rng.choice(_ASKED)} Tell me just the number."
            return Request(question, "number", {"value": value, "given": given})


def _programs(rng: Rng, level: int) -> list[tuple[str, int]]:
    x, y = rng.sample("abcmnxyz", 2)
    a, b, c = (rng.between(2, 9 if level == 1 else 30) for _ in range(3))
    words, numbers = rng.sample(THINGS, rng.between(2, 5)), rng.sample(range(1, 40), 2 * level - 2)
    if level == 1:
        return [
            (f"{x} = {a}\n{y} = {b}\nprint({x} + {y})", a + b),
            (f"{x} = {a}\n{y} = {b}\nprint({x} * {y})", a * b),
            (f"{x} = {words}\nprint(len({x}))", len(words)),
        ]
    if level == 2:
        return [
            (f"{x} = {a}\n{x} += {b}\nprint({x} - {c})", a + b - c),
            (f"{x} = {numbers}\nprint({x}[-1] + {a})", numbers[-1] + a),
            (f"{x} = {a}\n{y} = {b}\nprint({x} * 2 if {x} > {y} else {y} * 3)", a * 2 if a > b else b * 3),
        ]
    if level == 3:
        return [
            (f"{x} = {numbers}\nprint(sum({y} for {y} in {x} if {y} % 2))", sum(n for n in numbers if n % 2)),
            (f"{x} = {numbers}\nprint(sum(sorted({x})[1:3]))", sum(sorted(numbers)[1:3])),
            (f"{x} = {words}\nprint(len('-'.join({x})))", len("-".join(words))),
        ]
    total, modulus = a, rng.between(50, 97) * (1 if level == 4 else 11)
    for number in numbers:
        total = (total * c + number if number % 3 else total + b) % modulus
    body = (
        f"    if {y} % 3:\n        {x} = {x} * {c} + {y}\n    else:\n        {x} += {b}\n    {x} %= {modulus}"
    )
    return [(f"{x} = {a}\nfor {y} in {numbers}:\n{body}\nprint({x})", total)]
