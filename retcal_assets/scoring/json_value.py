"""Scoring a reply's JSON against a JSON Schema."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

_MOST_STARTS = 64


def score(reply: str, expected: str) -> tuple[str | None, float]:
    """The JSON is the whole reply, or its first code block, or what starts at its first brace."""
    from jsonschema import Draft202012Validator

    block = re.search(r"```(?:json)?[ \t]*\n(.*?)```", reply, re.DOTALL | re.IGNORECASE)
    text = block[1] if block else reply
    start = re.search(r"[{\[]", text)
    for value in islice(values(text, start.start(), 1) if start else (), 1):
        return json.dumps(value, ensure_ascii=False), Draft202012Validator(json.loads(expected)).is_valid(
            value
        )
    return None, 0


def values(text: str, start: int = 0, tries: int = _MOST_STARTS) -> Iterator[Any]:
    """The objects and arrays in a text, without those inside them."""
    for _ in range(tries):
        if not (opening := re.compile(r"[{\[]").search(text, start)):
            return
        start = opening.end()
        with suppress(ValueError, RecursionError):
            value, start = json.JSONDecoder().raw_decode(text, opening.start())
            yield value
