"""A text of a given length with a few codes at its start, and a question on each at its end."""

from bisect import bisect
from collections.abc import Callable

from retcal_assets.suites.everyday.slot import CITIES, COLOURS, DAYS, NAMES, THINGS, TOPICS
from retcal_assets.suites.rng import Rng
from retcal_assets.tasks import Message, Prompt, Task

VERSION = 1
SKILL = "long_text"
_CODES = 8
_ROOM = 12
_MARGIN = 0.97
"""Another arm's template, or another question, may take a few tokens more."""
_FILLERS = [
    "On {day}, {name} went to {city}.",
    "{name} gave a talk about {topic}.",
    "It rained in {city} on {day}.",
    "{name} has always liked {topic}.",
]


def long_text_tasks(seed: int, tokens: int, length_of: Callable[[Prompt], int]) -> list[Task]:
    """The longest that leave room for a reply within `tokens`. They share their text, which is computed once."""
    rng = Rng("long text", VERSION, seed)
    items = [
        f"{colour} {thing}"
        for colour, thing in zip(rng.sample(COLOURS, _CODES), rng.sample(THINGS, _CODES), strict=True)
    ]
    codes = dict(zip(items, rng.sample(range(1000, 10_000), _CODES), strict=True))
    facts = [f"The code of the {item} is {code}." for item, code in codes.items()]
    # No sentence is shorter than four tokens.
    fillers = [_filler(rng) for _ in range(tokens // 4)]

    def prompt(item: str, count: int) -> Prompt:
        text = " ".join([*facts, *fillers[:count]])
        asked = Message("user", f"Read these notes.\n\n{text}\n\nWhat is the code of the {item}?")
        # With its answer begun, a model that thinks needs no room for that.
        begun = Message("assistant", f"The code of the {item} is")
        return Prompt(item, (asked, begun), max_new_tokens=_ROOM)

    most = _MARGIN * tokens - _ROOM
    count = bisect(range(len(fillers)), most, key=lambda count: length_of(prompt(items[0], count))) - 1
    return [
        Task(prompt(item, max(count, 0)), SKILL, str(code), scorer="recites") for item, code in codes.items()
    ]


def _filler(rng: Rng) -> str:
    return rng.choice(_FILLERS).format(
        day=rng.choice(DAYS), name=rng.choice(NAMES), city=rng.choice(CITIES), topic=rng.choice(TOPICS)
    )
