"""When two spellings are one answer: markup, letter case, spacing and the form of a number do not count."""

import re
from decimal import Decimal

_WRAPPERS = [
    *[(mark, mark) for mark in ('"', "'", "$")],
    *[(rf"\{command}{{", "}") for command in ("boxed", "text", "textbf", "mathrm", "mathbf")],
    (r"\(", r"\)"),
    (r"\[", r"\]"),
    ("\u201c", "\u201d"),
    ("\u2018", "\u2019"),
    ("(", ")"),
    ("[", "]"),
    ("<", ">"),
]
_MOST_LAYERS = 8
_PLAIN_CHARACTERS = {0x2212: "-", 0x2013: "-"} | {code: chr(code - 0xFEE0) for code in range(0xFF01, 0xFF5F)}
# Digits with a leading zero, such as 007, are a code and no number.
_NUMBER = re.compile(
    r"([+-]?)(?:\\?[$€£] ?)?((?:0|[1-9][0-9]{0,2}(?:,[0-9]{3})+|[1-9][0-9]*)(?:\.[0-9]+)?|\.[0-9]+)"
)


def layers(answer: str) -> list[str]:
    """An answer as written, and then with each layer of markup or punctuation taken off."""
    found = [answer.strip()]
    while len(found) <= _MOST_LAYERS and (inner := _peeled(found[-1])) != found[-1]:
        found.append(inner)
    return found


def equivalent(answer: str, expected: str) -> bool:
    """Only the answer is unwrapped, so that `(1, 2)` does not pass for `[1, 2]`."""
    keys = {_key(expected), _key(expected.strip().removesuffix("."))} - {""}
    return any(_key(layer) in keys for layer in layers(answer))


def _peeled(text: str) -> str:
    if text.endswith((".", "\u3002")) and not text.endswith(".."):
        return text[:-1].strip()
    if (bare := text.strip("*_`")) != text:
        return bare.strip()
    for start, end in _WRAPPERS:
        if len(text) > len(start + end) and text.startswith(start) and text.endswith(end):
            return text[len(start) : -len(end)].strip()
    return text


def _key(text: str) -> str | Decimal:
    plain = " ".join(text.translate(_PLAIN_CHARACTERS).casefold().split())
    if number := _NUMBER.fullmatch(plain.replace("{,}", ",")):
        return Decimal(number[1] + number[2].replace(",", ""))
    return re.sub(r" ?([>;,=/|:+()\[\]{}^\\]) ?", r"\1", re.sub(r"\\[dt]frac", r"\\frac", plain))
