"""Scoring whether a reply's JSON equals the expected value, whatever its spacing and the order of its keys."""

import json
import re
import unicodedata
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

_MOST_STARTS = 64
_OPENING = re.compile(r"[{\[]")


def score(reply: str, expected: str) -> tuple[str | None, float]:
    for value in in_reply(reply):
        return json.dumps(value, ensure_ascii=False), _typed(value) == _typed(json.loads(expected))
    return None, 0


def in_reply(reply: str) -> list[Any]:
    """What starts at the first brace of the reply's first code block, or else of the reply. Empty if it is no JSON."""
    block = re.search(r"```(?:json)?[ \t]*\n(.*?)```", reply, re.DOTALL | re.IGNORECASE)
    return list(values(block[1] if block else reply, tries=1))


def values(text: str, tries: int = _MOST_STARTS) -> Iterator[Any]:
    """The objects and arrays in a text, without those inside them."""
    start = 0
    for _ in range(tries):
        opening = _OPENING.search(text, start)
        if opening is None:
            return
        start = opening.end()
        with suppress(ValueError, RecursionError):
            value, start = json.JSONDecoder().raw_decode(text, opening.start())
            yield value


def _typed(value: Any) -> Any:
    """To Python, true is 1. An escape can spell an accent apart from its letter."""
    if isinstance(value, str):
        return unicodedata.normalize("NFC", value)
    if isinstance(value, dict):
        return {_typed(key): _typed(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_typed, value))
    return isinstance(value, bool), value
