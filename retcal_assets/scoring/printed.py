"""Reading lists and dicts as Python, pandas or numpy print them. Nothing in the text is ever run."""

import ast
import re
import warnings
from collections import deque
from typing import Any, NamedTuple

_LONGEST = 1_000_000
_DEEPEST = 50
_OPENING = re.compile(r"[\[({]|(?:np\.|numpy\.)?array\(")
_TOKEN = re.compile(
    r"""\s*+(?:
    (?P<text>u?'(?:[^'\\\n]|\\.)*+'|u?"(?:[^"\\\n]|\\.)*+")
    |(?P<number>[-+]?\d[\d.]*+(?:[eE][-+]?\d+)?)
    |(?P<wrapper>(?:(?:np|numpy)\.\w+|array|list)\()
    |(?P<dtype>dtype=[^,()]+)
    |(?P<constant>True|False|None|nan)
    |(?P<mark>[\[\](){},:]))""",
    re.VERBOSE,
)
_CLOSING = {"[": "]", "(": ")", "{": "}"}
_CONSTANTS = {"True": True, "False": False, "None": None, "nan": None}


class PrintedList(NamedTuple):
    items: list[str]
    quoted: bool
    """Whether any item is text. Bare numbers in brackets may as well be a point or an interval."""


class _Token(NamedTuple):
    kind: str
    text: str


def printed_value(text: str) -> list[Any] | dict[Any, Any] | None:
    """The list or dict that `text` is a print of. Tuples, sets and arrays become lists."""
    text = text.strip()
    if len(text) > _LONGEST or not _OPENING.match(text):
        return None
    try:
        tokens = _tokens(text)
        value = _value(tokens, _DEEPEST)
    except (ValueError, SyntaxError, IndexError, TypeError):
        return None
    if tokens or not isinstance(value, list | dict):
        return None
    return value


def printed_list(text: str) -> PrintedList | None:
    """The items of `['a', 'b']`, `['a' 'b']`, `('a', 'b')`, `{'a', 'b'}` or `array(['a'], dtype=object)`."""
    value = printed_value(text)
    if not value or not isinstance(value, list):
        return None
    if not all(isinstance(item, str | int | float) for item in value):
        return None
    return PrintedList([str(item) for item in value], any(isinstance(item, str) for item in value))


def _tokens(text: str) -> deque[_Token]:
    """Without the commas, which numpy leaves out."""
    tokens: deque[_Token] = deque()
    position = 0
    while position < len(text):
        found = _TOKEN.match(text, position)
        if found is None or found.lastgroup is None:
            raise ValueError("not a printed value")
        token = _Token(found.lastgroup, found[found.lastgroup])
        if token.kind != "dtype" and token.text != ",":
            tokens.append(token)
        position = found.end()
    return tokens


def _value(tokens: deque[_Token], depth: int) -> Any:
    token = tokens.popleft()
    if token.kind == "text":
        return _unquoted(token.text)
    if token.kind == "number":
        return int(token.text) if token.text.lstrip("+-").isdigit() else float(token.text)
    if token.kind == "constant":
        return _CONSTANTS[token.text]
    if token.kind == "wrapper" and depth:
        (inner,) = _items(tokens, ")", depth - 1)
        return inner
    if token.text in _CLOSING and depth:
        return _items(tokens, _CLOSING[token.text], depth - 1)
    raise ValueError("not a printed value")


def _items(tokens: deque[_Token], closing: str, depth: int) -> list[Any] | dict[Any, Any]:
    items = []
    pairs = {}
    while tokens[0].text != closing:
        item = _value(tokens, depth)
        if closing == "}" and tokens[0].text == ":":
            tokens.popleft()
            pairs[item] = _value(tokens, depth)
        else:
            items.append(item)
    tokens.popleft()
    if items and pairs:
        raise ValueError("neither a set nor a dict")
    if closing == "}" and not items:
        return pairs
    return items


def _unquoted(literal: str) -> str:
    if "\\" not in literal:
        return literal.removeprefix("u")[1:-1]
    # Python warns of an escape that it does not know, such as \d, and keeps it.
    with warnings.catch_warnings(action="ignore"):
        text = str(ast.literal_eval(literal))
    # An escape can spell half of a surrogate pair, which cannot be stored.
    return text.encode(errors="replace").decode()
