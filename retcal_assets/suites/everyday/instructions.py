"""Following instructions that code can verify. Higher levels give more of them, and harder ones."""

from retcal_assets.suites.everyday.slot import COLOURS, NAMES, THINGS, TOPICS, Request, Slot
from retcal_assets.suites.rng import Rng

LEVELS = 5
Instruction = tuple[str, list[object]]
"""The sentence that asks for it, and the rule that checks it."""


def make(slot: Slot) -> Request:
    rng, level = slot.rng, slot.level
    easy, hard = _easy(rng), _hard(rng)
    chosen = rng.sample(easy, (1, 2, 1, 2, 2)[level - 1]) + rng.sample(hard, (0, 0, 1, 2, 4)[level - 1])
    form = rng.choice(["Write one sentence", "Write a one-line note", "Write a very short message"])
    form = form if level <= 2 else "Write a very short message"
    task = f"{form} for {rng.choice(NAMES)} about {rng.choice(TOPICS)}."
    question = " ".join([task, *(sentence for sentence, _ in rng.shuffled(chosen))])
    return Request(question, "rules", [["least_words", 4], *(rule for _, rule in chosen)])


def _easy(rng: Rng) -> list[Instruction]:
    word, most = rng.choice([*THINGS, *COLOURS]), rng.choice([25, 30, 40])
    opening = rng.choice(["Dear", "Hello", "Today", "Yesterday", "Remember"])
    return [
        (f'Include the word "{word}".', ["mentions", [word, f"{word}s"]]),
        (f'Start with the word "{opening}".', ["starts", opening]),
        (f"Use fewer than {most} words.", ["most_words", most - 1]),
    ]


def _hard(rng: Rng) -> list[Instruction]:
    """Any of these go together, and with any easy one."""
    ending, banned = rng.choice(["See you soon", "Take care", "Best wishes"]), rng.choice(["the", "and", "a"])
    repeated, times, count = rng.choice(["very", "really", "always"]), rng.between(2, 4), rng.between(2, 4)
    cases: list[Instruction] = [
        ("Write it all in capital letters.", ["case", "upper"]),
        ("Use no capital letters.", ["case", "lower"]),
    ]
    return [
        rng.choice(cases),
        ("Do not use any commas.", ["without", ","]),
        (f'End with the words "{ending}".', ["ends", ending]),
        (f'Never use the word "{banned}".', ["avoids", [banned]]),
        (f'Use the word "{repeated}" exactly {times} times.', ["times", [repeated, times]]),
        (f"Put it on exactly {count} lines.", ["lines", count]),
    ]
