"""Following instructions that code can verify. Higher levels give more of them, and harder ones."""

from retcal_assets.suites.everyday.slot import COLOURS, NAMES, THINGS, TOPICS, Request, Slot
from retcal_assets.suites.rng import Rng

LEVELS = 5
_EASY_BY_LEVEL = {1: 1, 2: 2, 3: 1, 4: 2, 5: 2}
_HARD_BY_LEVEL = {1: 0, 2: 0, 3: 1, 4: 2, 5: 4}
Instruction = tuple[str, list[object]]
"""The sentence that asks for it, and the rule that checks it."""


def make(slot: Slot) -> Request:
    rng = slot.rng
    level = slot.level
    easy = _easy(rng)
    hard = _hard(rng)
    chosen = rng.sample(easy, _EASY_BY_LEVEL[level]) + rng.sample(hard, _HARD_BY_LEVEL[level])
    # It is drawn at every level, since later draws depend on it.
    form = rng.choice(["Write one sentence", "Write a one-line note", "Write a very short message"])
    if level > 2:
        form = "Write a very short message"
    task = f"{form} for {rng.choice(NAMES)} about {rng.choice(TOPICS)}."
    sentences = [sentence for sentence, _ in rng.shuffled(chosen)]
    rules = [rule for _, rule in chosen]
    return Request(" ".join([task, *sentences]), "rules", [["least_words", 4], *rules])


def _easy(rng: Rng) -> list[Instruction]:
    word = rng.choice([*THINGS, *COLOURS])
    most = rng.choice([25, 30, 40])
    opening = rng.choice(["Dear", "Hello", "Today", "Yesterday", "Remember"])
    return [
        (f'Include the word "{word}".', ["mentions", [word, f"{word}s"]]),
        (f'Start with the word "{opening}".', ["starts", opening]),
        (f"Use fewer than {most} words.", ["most_words", most - 1]),
    ]


def _hard(rng: Rng) -> list[Instruction]:
    """Any of these go together, and with any easy one."""
    ending = rng.choice(["See you soon", "Take care", "Best wishes"])
    banned = rng.choice(["the", "and", "a"])
    repeated = rng.choice(["very", "really", "always"])
    times = rng.between(2, 4)
    count = rng.between(2, 4)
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
