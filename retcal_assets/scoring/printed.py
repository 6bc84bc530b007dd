"""Reading a list of plain values as Python, pandas or numpy print one. Nothing in the text is ever run."""

import ast
import re
from contextlib import suppress
from typing import NamedTuple

_LONGEST = 100_000
_ARRAY_CALL = re.compile(r"(?:np\.|numpy\.)?array\((\[.*\])(?:,\s*dtype=[^,()]+)?\)", re.DOTALL)
_BRACKETS = {"[": "]", "(": ")", "{": "}"}
_ITEM = re.compile(
    r"""\s*(?:np\.\w+\()?
    (?:(?P<quoted>u?'(?:[^'\\\n]|\\.)*+'|u?"(?:[^"\\\n]|\\.)*+")|(?P<number>[-+]?\d[\d.]*+(?:[eE][-+]?\d+)?))
    \)?(?:\s*,|\s+|\Z)""",
    re.VERBOSE,
)


class PrintedList(NamedTuple):
    items: list[str]
    quoted: bool
    """Whether any item is text. Bare numbers in brackets may as well be a point or an interval."""


def printed_list(text: str) -> PrintedList | None:
    """The items of `['a', 'b']`, `['a' 'b']`, `('a', 'b')`, `{'a', 'b'}` or `array(['a'], dtype=object)`."""
    text = text.strip()
    if len(text) > _LONGEST:
        return None
    if call := _ARRAY_CALL.fullmatch(text):
        text = call[1]
    if len(text) < 3 or _BRACKETS.get(text[0]) != text[-1]:
        return None
    inside = text[1:-1].strip()
    items, quoted, position = [], False, 0
    while position < len(inside):
        item = _ITEM.match(inside, position)
        value = _value(item) if item else None
        if item is None or value is None:
            return None
        items.append(value)
        quoted = quoted or bool(item["quoted"])
        position = item.end()
    return PrintedList(items, quoted) if items else None


def _value(item: re.Match[str]) -> str | None:
    if item["number"]:
        return item["number"]
    if "\\" not in item["quoted"]:
        return item["quoted"].removeprefix("u")[1:-1]
    with suppress(ValueError, SyntaxError):
        return str(ast.literal_eval(item["quoted"]))
    return None
