"""What a row gives as its answer: one text, a worked solution, several accepted ones, JSON or a tool call."""

import json
import re
from collections.abc import Iterable
from contextlib import suppress
from typing import Any, NamedTuple

from retcal_assets import files
from retcal_assets.errors import RetcalError
from retcal_assets.scoring import NEED_NO_ANSWER, answer_fault, is_custom
from retcal_assets.scoring.figures import as_figure
from retcal_assets.scoring.lenient import last_boxed
from retcal_assets.scoring.printed import printed_list, printed_value
from retcal_assets.scoring.tool_call import is_call_answer
from retcal_assets.suites.hashes import MARKER
from retcal_assets.tasks import Prompt

_AS_GIVEN = ("json", "json_schema", "tool_call", "rules", "language", "regex")
_READS_JSON = ("json", "json_schema", "tool_call")
_LITERAL = ("strict", "lenient", "regex")
_ALIAS_FIELDS = ("value", "text", "aliases")
_FINAL_LINE = re.compile(r"(?:^|\s)####[ \t]*(\S.*)\Z")
# Such a question is about code, so a printed list is the very thing that it asks for.
_ABOUT_CODE = re.compile(
    r"""\[['"]|\b(?:print|def \w+)\(|\.split\(|```|(?i:\bpython (?:list|tuple|set|dict))"""
)
_DECIMAL_COMMA = re.compile(r",(?:\d\d?|\d{4,})\D*\Z|\A\D*0,|\.\d{3}[.,]")
_DECIMAL_POINT = re.compile(r"\.(?:\d\d?|\d{4,})\D*\Z|\A\D*0\.|,\d{3}[.,]")


class Answers(NamedTuple):
    accepted: list[str]
    suited_scorer: str | None
    """The scorer that their form calls for."""


def read_answers(value: object, scorer: str | None, prompt: Prompt, where: str) -> Answers:
    if scorer in NEED_NO_ANSWER:
        return Answers([scorer], None)
    if not _text(value):
        raise RetcalError(
            f"{where}: this task has no answer. Give it in one of answer, expected, target, "
            "or name its column with --column answer=NAME."
        )
    answers = _by_form(_unprinted(value, scorer, prompt), scorer, bool(prompt.tools))
    for answer in answers.accepted:
        fault = answer_fault(scorer or answers.suited_scorer, answer) if answer else "is empty"
        if fault:
            raise RetcalError(f"{where}: the answer {answer[:60]!r} {fault}.")
    return answers


def is_number(text: str) -> bool:
    return as_figure(text) is not None


def has_decimal_commas(answers: Iterable[str]) -> bool:
    """Whether some of a file's numbers can only have a decimal comma, and none can only have a point."""
    numbers = [answer for answer in answers if is_number(answer)]
    return any(map(_DECIMAL_COMMA.search, numbers)) and not any(map(_DECIMAL_POINT.search, numbers))


def with_decimal_point(answer: str) -> str:
    """An answer from a file with decimal commas, where `1,250` is 1.25 and `1.250` is 1250."""
    if not is_number(answer):
        return answer
    bare = re.sub(r"(?<=\d)[. '\u2019\u00a0\u202f](?=\d{3})", "", answer)
    return bare.replace(",", ".")


def listed(value: object) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value]


def decoded(value: object) -> Any:
    """A table holds a list or an object as its JSON or, if pandas wrote it, as Python prints it."""
    if not isinstance(value, str):
        return value
    with suppress(ValueError, RecursionError):
        return json.loads(value)
    printed = printed_value(value)
    return value if printed is None else printed


def _text(value: object) -> str:
    return files.cell_text(value).replace("\r\n", "\n").strip()


def _unprinted(value: object, scorer: str | None, prompt: Prompt) -> object:
    """The list or dict that pandas wrote into a cell. Text that may be meant as it stands is left alone."""
    if not isinstance(value, str) or scorer in _LITERAL or is_custom(scorer):
        return value
    printed = printed_value(value)
    if printed is None or _is_json(value):
        return value
    if scorer in _READS_JSON or (prompt.tools and is_call_answer(_text(printed))):
        return printed
    if _ABOUT_CODE.search(prompt.question):
        return value
    if isinstance(printed, dict):
        return printed if all(isinstance(key, str) for key in printed) else value
    # Bare numbers in brackets may be a point, an interval or a sequence.
    items = printed_list(value)
    return items.items if items and items.quoted else value


def _is_json(text: str) -> bool:
    try:
        json.loads(text)
    except (ValueError, RecursionError):
        return False
    return True


def _by_form(value: object, scorer: str | None, offers_tools: bool) -> Answers:
    text = _text(value)
    if offers_tools and is_call_answer(text):
        return Answers([text], "tool_call")
    several_patterns = scorer == "regex" and isinstance(value, list)
    if is_custom(scorer) or (scorer in _AS_GIVEN and not several_patterns):
        return Answers([text], None)
    several = _several(value)
    if several:
        return Answers(several, "number" if all(map(is_number, several)) else "exact")
    if isinstance(value, dict | list) or (text.startswith("{") and _is_json(text)):
        return Answers([text], "json")
    final = _FINAL_LINE.search(text)
    if final:
        return Answers([final[1]], "number" if is_number(final[1]) else "exact")
    boxed = last_boxed(text)
    if boxed:
        return Answers([boxed], "math")
    return Answers([text.removeprefix(MARKER).strip()], None)


def _several(value: object) -> list[str]:
    """A list of plain values, or one of the objects in which question sets keep an answer with its aliases."""
    if isinstance(value, str) and re.match(r'\s*(?:\[\s*"|\{)', value) and _is_json(value):
        value = json.loads(value)
    if isinstance(value, dict) and value.keys() & {"aliases", "answer_start"}:
        spellings = []
        for name in _ALIAS_FIELDS:
            spellings += listed(value.get(name))
        value = spellings
    if not isinstance(value, list) or any(isinstance(item, dict | list) for item in value):
        return []
    texts = [files.cell_text(item).strip() for item in value]
    return [text for text in dict.fromkeys(texts) if text]
