"""`starter`: short tasks that a 135M model can partly do, given worked examples and `ANSWER:` prefilled.

A skill's examples are the same in every task, so that an engine computes them once.
Any change to the tasks that a seed gives needs a new VERSION.
"""

from collections.abc import Callable
from functools import cache

from retcal_assets.suites.hashes import MARKER
from retcal_assets.suites.rng import Rng
from retcal_assets.suites.suite import Candidate
from retcal_assets.tasks import Message, Prompt, Task

VERSION = 1
EXAMPLES = 3
FORMAT = f"Reply to each question with one line: {MARKER} <one word or number>"

THINGS = (  # noqa: SIM905
    "apple bag ball basket bell bike blanket boat book bottle bowl box brush bucket button cake candle "
    "chair clock coat coin cup desk door drum flag fork hammer hat jar key kite ladder lamp map mirror "
    "nail pen pencil pillow plate ring rope shirt shoe sock spoon stone table tent towel train wheel window"
).split()
ANIMALS = (  # noqa: SIM905
    "bear bee bird camel cat cow crab deer dog duck eagle fish fox frog goat hen horse lion monkey mouse "
    "owl pig rabbit rat seal shark sheep snake tiger turtle whale wolf"
).split()
PLACES = (  # noqa: SIM905
    "attic barn cave cellar field forest garage garden hall kitchen library market office park school shed"
).split()


def lookup(rng: Rng) -> tuple[str, str]:
    table = [(thing, rng.between(10, 99)) for thing in rng.sample(THINGS, 3)]
    thing, value = rng.choice(table)
    entries = ", ".join(f"{key} = {number}" for key, number in table)
    return f"{entries}. What is {thing}?", str(value)


def last(rng: Rng) -> tuple[str, str]:
    words = rng.sample(THINGS, 4)
    return f"List: {', '.join(words)}. Which word is last?", words[-1]


def counting(rng: Rng) -> tuple[str, str]:
    start = rng.between(10, 99_999)
    return f"Count on: {start}, {start + 1}, {start + 2}. What comes next?", str(start + 3)


def largest(rng: Rng) -> tuple[str, str]:
    numbers = rng.sample(range(10, 100), 3)
    return f"Which is the largest: {', '.join(map(str, numbers))}?", str(max(numbers))


def add(rng: Rng) -> tuple[str, str]:
    total = rng.between(4, 12)
    part = rng.between(1, total - 1)
    return _asked(rng, f"{part} + {total - part}"), str(total)


def times(rng: Rng) -> tuple[str, str]:
    left, right = rng.between(2, 9), rng.between(2, 9)
    return _asked(rng, f"{left} * {right}"), str(left * right)


def _asked(rng: Rng, arithmetic: str) -> str:
    """The setting makes prompts differ, since a small model can do only a few dozen sums and products."""
    return f"The {rng.choice(ANIMALS)} in the {rng.choice(PLACES)} asks: what is {arithmetic}?"


def animal(rng: Rng) -> tuple[str, str]:
    answer = rng.choice(ANIMALS)
    words = rng.shuffled([answer, *rng.sample(THINGS, 2)])
    return f"Which is an animal: {', '.join(words)}?", answer


def twice(rng: Rng) -> tuple[str, str]:
    words = rng.sample(THINGS, 3)
    repeated = words[0]
    shown = rng.shuffled([*words, repeated])
    return f"List: {', '.join(shown)}. Which word appears twice?", repeated


SKILLS: dict[str, Callable[[Rng], tuple[str, str]]] = {
    skill.__name__: skill for skill in (lookup, last, twice, animal, largest, counting, add, times)
}


def make(seed: int, skill: str, place: int, attempt: int) -> Candidate:
    rng = Rng("starter", VERSION, seed, skill, place, attempt)
    examples = _examples(skill)
    question, answer = SKILLS[skill](rng)
    # An example would give the answer away.
    while any(turn.content.endswith(question) for turn in examples):
        question, answer = SKILLS[skill](rng)
    messages = (*examples, Message("user", question), Message("assistant", MARKER))
    return Candidate.of(Task(Prompt("", messages), skill, answer))


@cache
def _examples(skill: str) -> tuple[Message, ...]:
    rng = Rng("starter", VERSION, "examples", skill)
    turns: list[Message] = []
    for _ in range(EXAMPLES):
        question, answer = SKILLS[skill](rng)
        turns.append(Message("user", question if turns else f"{FORMAT}\n\n{question}"))
        turns.append(Message("assistant", f"{MARKER} {answer}"))
    return tuple(turns)
