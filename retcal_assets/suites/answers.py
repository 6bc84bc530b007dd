"""What a row gives as its answer: one text, a worked solution, several accepted ones, JSON or a tool call."""

import json
import re
from contextlib import suppress
from typing import Any

from retcal_assets import files
from retcal_assets.errors import RetcalError
from retcal_assets.scoring import answer_fault, is_own
from retcal_assets.scoring.calls import calls_in
from retcal_assets.scoring.lenient import last_boxed
from retcal_assets.scoring.number import as_number
from retcal_assets.suites.hashes import MARKER

_AS_GIVEN = ("json", "json_schema", "tool_call", "rules", "language", "regex")
_ALIAS_FIELDS = ("value", "text", "aliases")


def read_answers(value: object, scorer: str | None, tools: bool, where: str) -> tuple[list[str], str | None]:
    """The accepted answers, and the scorer that their form calls for."""
    if not (text := files.cell_text(value).replace("\r\n", "\n").strip()):
        raise RetcalError(
            f"{where}: this task has no answer. Give it in one of answer, expected, target, "
            "or name its column with --column answer=NAME."
        )
    if tools and (calls_in(decoded(value)) or text.lower() in ("none", "null", "[]")):
        found, suits = [text], "tool_call"
    elif (scorer in _AS_GIVEN and not (scorer == "regex" and isinstance(value, list))) or is_own(scorer):
        found, suits = [text], None
    elif several := _several(value):
        found, suits = several, "number" if all(map(is_number, several)) else "exact"
    elif isinstance(value, dict | list) or (text.startswith("{") and isinstance(decoded(text), dict)):
        found, suits = [text], "json"
    elif final := re.search(r"(?:^|\s)####[ \t]*(\S.*)\Z", text):
        found, suits = [final[1]], "number" if is_number(final[1]) else "exact"
    elif boxed := last_boxed(text):
        found, suits = [boxed], "math"
    else:
        found, suits = [text.removeprefix(MARKER).strip()], None
    for answer in found:
        if fault := answer_fault(scorer or suits, answer) if answer else "is empty":
            raise RetcalError(f"{where}: the answer {answer[:60]!r} {fault}.")
    return found, suits


def is_number(text: str) -> bool:
    return as_number(text) is not None


def listed(value: object) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value]


def decoded(value: object) -> Any:
    """A table holds a list or an object as its JSON."""
    if isinstance(value, str):
        with suppress(ValueError, RecursionError):
            return json.loads(value)
    return value


def _several(value: object) -> list[str]:
    """A list of plain values, or one of the objects in which question sets keep an answer with its aliases."""
    if isinstance(value, dict) and value.keys() & {"aliases", "answer_start"}:
        value = [item for name in _ALIAS_FIELDS if name in value for item in listed(value[name])]
    elif isinstance(value, str) and value.lstrip().startswith('["'):
        value = decoded(value)
    if not isinstance(value, list) or any(isinstance(item, dict | list) for item in value):
        return []
    return list(dict.fromkeys(filter(None, (files.cell_text(item).strip() for item in value))))
