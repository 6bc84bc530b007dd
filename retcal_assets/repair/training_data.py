"""A sample of the user's training data, as prompts and the replies that were trained on."""

import heapq
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from retcal_assets.errors import RetcalError
from retcal_assets.hashing import digest
from retcal_assets.sharing import private_details
from retcal_assets.suites.production import Production
from retcal_assets.suites.training_rows import TEXT, read_rows, turns_of
from retcal_assets.tasks import PLAIN, Message, Prompt

_MOST_OF_A_CHAT, _MOST_OF_A_REPLY = 4000, 1000
"""In characters. A longer chat is passed over, and a longer reply is cut."""


class Example(NamedTuple):
    prompt: Prompt
    reply: str
    ends: bool = True
    """Whether the turn ends with it."""

    def as_chat(self) -> dict[str, object]:
        return {"messages": [*self.prompt.chat(), {"role": "assistant", "content": self.reply}]}


def sample(paths: Sequence[Path], most: int, production: Production) -> list[Example]:
    """Chosen by their hashes, so that the files are read once and the same ones come again."""
    chosen = heapq.nsmallest(
        most, _examples(paths), key=lambda one: digest([one.prompt.hashed_messages(), one.reply])
    )
    if not chosen:
        raise RetcalError(
            "--trained-on holds no reply or text that is short enough for a repair to work from."
        )
    return [one._replace(prompt=production.prompt(one.prompt)) for one in dict.fromkeys(chosen)]


def has_private_details(example: Example) -> bool:
    return any(private_details(example.reply))


def _examples(paths: Sequence[Path]) -> Iterator[Example]:
    for path in paths:
        for where, row in read_rows(path, whole=True):
            turns = turns_of(row, where)
            found = list(_replies(turns))
            yield from found or _texts(turns)


def _replies(turns: Sequence[Message]) -> Iterator[Example]:
    for index, turn in enumerate(turns):
        earlier = turns[:index]
        if turn.role != "assistant" or not turn.content.strip() or not earlier or earlier[-1].role != "user":
            continue
        is_chat = all(one.role in ("system", "user", "assistant") for one in earlier)
        if is_chat and sum(len(one.content) for one in earlier) <= _MOST_OF_A_CHAT:
            ends = len(turn.content) <= _MOST_OF_A_REPLY
            yield Example(Prompt("", tuple(earlier)), turn.content[:_MOST_OF_A_REPLY], ends)


def _texts(turns: Sequence[Message]) -> Iterator[Example]:
    for turn in turns:
        first, space, rest = turn.content.strip()[:_MOST_OF_A_REPLY].partition(" ")
        if turn.role == TEXT and " " in rest:
            yield Example(Prompt("", (Message(PLAIN, first),)), space + rest, ends=False)
