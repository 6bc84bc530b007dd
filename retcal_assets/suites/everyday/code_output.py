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
    """Some programs of this level, each with what it prints. `x` and `y` are the names of their variables."""
    x, y = rng.sample("abcmnxyz", 2)
    largest = 9 if level == 1 else 30
    a, b, c = (rng.between(2, largest) for _ in range(3))
    words = rng.sample(THINGS, rng.between(2, 5))
    numbers = rng.sample(range(1, 40), 2 * level - 2)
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
        odd = [number for number in numbers if number % 2]
        return [
            (f"{x} = {numbers}\nprint(sum({y} for {y} in {x} if {y} % 2))", sum(odd)),
            (f"{x} = {numbers}\nprint(sum(sorted({x})[1:3]))", sum(sorted(numbers)[1:3])),
            (f"{x} = {words}\nprint(len('-'.join({x})))", len("-".join(words))),
        ]
    modulus = rng.between(50, 97)
    if level == 5:
        modulus *= 11
    total = a
    for number in numbers:
        total = total * c + number if number % 3 else total + b
        total %= modulus
    lines = [
        f"{x} = {a}",
        f"for {y} in {numbers}:",
        f"    if {y} % 3:",
        f"        {x} = {x} * {c} + {y}",
        "    else:",
        f"        {x} += {b}",
        f"    {x} %= {modulus}",
        f"print({x})",
    ]
    return [("\n".join(lines), total)]
