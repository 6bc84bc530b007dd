"""When two spellings are one answer: markup, letter case, spacing and the form of a number do not count."""

import re
from decimal import Decimal

from retcal_assets.scoring import wording

_WRAPPERS = [
    ('"', '"'),
    ("'", "'"),
    ("$", "$"),
    (r"\boxed{", "}"),
    (r"\text{", "}"),
    (r"\textbf{", "}"),
    (r"\mathrm{", "}"),
    (r"\mathbf{", "}"),
    (r"\(", r"\)"),
    (r"\[", r"\]"),
    ("\u201c", "\u201d"),
    ("\u2018", "\u2019"),
    ("\u300c", "\u300d"),
    ("\u00ab", "\u00bb"),
    ("\u201e", "\u201c"),
    ("\uff08", "\uff09"),
    ("(", ")"),
    ("[", "]"),
    ("<", ">"),
]
_MOST_LAYERS = 8
# Unicode keeps the full-width forms in the order of ASCII, at a fixed distance.
_FULL_WIDTH = {code: chr(code - 0xFEE0) for code in range(0xFF01, 0xFF5F)}
_PLAIN_CHARACTERS = {0x2212: "-", 0x2013: "-", **_FULL_WIDTH}
# Digits with a leading zero, such as 007, are a code and no number.
_NUMBER = re.compile(
    r"([+-]?)(?:\\?[$€£] ?)?((?:0|[1-9][0-9]{0,2}(?:,[0-9]{3})+|[1-9][0-9]*)(?:\.[0-9]+)?|\.[0-9]+)"
    r"(e[+-]?[0-9]{1,3})?"
)
_CLOSING_VERB = re.compile(rf"(?<=.)(?:{wording.CLOSING_VERB})\Z")
_BEFORE_UNIT = re.compile(r"(?<=[0-9]) (?=[^\W\d_]|[%°])")
_AROUND_SIGN = re.compile(r" ?([>;,=/|:+()\[\]{}^\\]) ?")


def layers(answer: str) -> list[str]:
    """An answer as written, and then with each layer of markup or punctuation taken off."""
    found = [answer.strip()]
    for _ in range(_MOST_LAYERS):
        inner = _peeled(found[-1])
        if inner == found[-1]:
            break
        found.append(inner)
    return found


def equivalent(answer: str, expected: str) -> bool:
    """Only the answer is unwrapped, so that `(1, 2)` does not pass for `[1, 2]`."""
    keys = {_key(expected), _key(expected.strip().removesuffix("."))} - {""}
    return any(_key(layer) in keys for layer in layers(answer))


def in_ascii_width(text: str) -> str:
    """With East Asian full-width letters and signs, and the dashes that serve as a minus, as plain ones."""
    return text.translate(_PLAIN_CHARACTERS)


def _peeled(text: str) -> str:
    if text.endswith((".", "\u3002", "\u0964")) and not text.endswith(".."):
        return text[:-1].strip()
    bare = _CLOSING_VERB.sub("", text.strip("*_`"))
    if bare != text:
        return bare.strip()
    for start, end in _WRAPPERS:
        if len(text) > len(start + end) and text.startswith(start) and text.endswith(end):
            return text[len(start) : -len(end)].strip()
    return text


def _key(text: str) -> str | Decimal:
    plain = " ".join(in_ascii_width(text).casefold().replace("\u2019", "'").split())
    number = _NUMBER.fullmatch(plain.replace("{,}", ","))
    if number:
        sign, digits, exponent = number.groups("")
        return Decimal(sign + digits.replace(",", "") + exponent)
    plain = re.sub(r"\\[dt]frac", r"\\frac", plain)
    return _AROUND_SIGN.sub(r"\1", _BEFORE_UNIT.sub("", plain))
