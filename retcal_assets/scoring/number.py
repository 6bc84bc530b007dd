"""Scoring the number that a reply in plain words arrives at."""

import json
import re
from decimal import Decimal
from typing import Any

from retcal_assets.scoring.prose import is_data

_SPELLED = (  # noqa: SIM905
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen "
    "seventeen eighteen nineteen twenty"
).split()
_DIGITS = re.compile(r"(?:(?<![\w)])-)?(?<![\w.])(?:\d{1,3}(?:,\d{3})+(?!\d)|\d{1,30})(?:\.\d{1,30})?(?!\w)")
_WORDS = re.compile(rf"(?<![\w-])(?:{'|'.join(_SPELLED)})(?![\w-])", re.IGNORECASE)
_LIST_MARK = re.compile(r"^[ *#]{0,6}(?:Step )?\d{1,2}[.):][ *]{1,3}(?=\S)", re.MULTILINE)
_STATED = re.compile(
    r"\\boxed\{|#### (?=[-$\d])|"
    r"\b(?:answer|output)(?: of [\w ]{1,30}?)?(?: is| w\w+ be|:)|\A(?=\W{0,3}-?\d[\d,]*\W{0,3}(?:\n|\Z))",
    re.IGNORECASE,
)


def score(reply: str, expected: str) -> tuple[str | None, float]:
    """The first number after the last "the answer is" or the like, and else the last number.

    Those that the task has `given` are passed over, since replies repeat them.
    """
    task: dict[str, Any] = (
        json.loads(expected) if expected.startswith("{") else {"value": as_number(expected)}
    )
    text = _LIST_MARK.sub("", reply.strip()).replace("\u2212", "-").replace("{,}", ",")
    if is_data(text):
        return None, 0
    stated = [marker.end() for marker in _STATED.finditer(text)]
    given = set(task.get("given", ()))
    line = text[stated[-1] :].lstrip(" :`\n").partition("\n")[0] if stated else ""
    found = (
        _numbers(line, set())[-1:]
        if "=" in line or _DIGITS.fullmatch(line.strip(" .*`}$"))
        else _numbers(line, given)[:1]
    )
    found = found or _numbers(text, given)[-1:] or _numbers(text, set())[-1:]
    return (str(found[0]), found[0] == task["value"]) if found else (None, 0)


def as_number(answer: str) -> Decimal | None:
    """An answer that is one number, with any currency or percent sign."""
    bare = answer.replace("\u2212", "-").strip("$€£% ")
    return Decimal(bare.replace(",", "")) if _DIGITS.fullmatch(bare) else None


def _numbers(text: str, given: set[int]) -> list[Decimal]:
    written = [Decimal(number.replace(",", "")) for number in _DIGITS.findall(text)]
    spelled = [Decimal(_SPELLED.index(word.lower())) for word in _WORDS.findall(text)]
    return [n for n in written if n not in given] or [n for n in spelled if n not in given]
