"""Scoring the calls in a reply against those that are expected."""

import json
from typing import Any

from retcal_assets.scoring.calls import PARSED_CALL, attempts_call, calls_in, read_calls
from retcal_assets.scoring.json_value import values
from retcal_assets.scoring.prose import words


def score(text: str, expected: str) -> tuple[str | None, float]:
    """`text` keeps its markers. A server finds a call only after the template's own `marker`."""
    task = _task(expected)
    wanted, found = calls_in(task["call"]), read_calls(text, task["tools"])
    shown = json.dumps([{"name": name, "arguments": arguments} for name, arguments in found], default=str)
    if not wanted:
        attempted = found or attempts_call(text) or (task["marker"] and task["marker"] in text)
        return shown, not attempted and len(words(text)) >= 3
    matched = all(any(a[0] == b[0] and _same(a[1], b[1]) for a in found) for b in wanted)
    return shown, matched and len(found) == len(wanted) and (task["marker"] in text or PARSED_CALL in text)


def is_call_answer(answer: str) -> bool:
    """Whether a task file's answer is a call, a list of them, or the word for none."""
    return bool(calls_in(next(values(answer, tries=1), None))) or answer.lower() in ("none", "null", "[]")


def _task(expected: str) -> dict[str, Any]:
    """A suite gives `call`, `tools` and `marker`. A file gives a call, a list of them, or `none`."""
    value = next(values(expected, tries=1), None)
    if isinstance(value, dict) and value.keys() == {"call", "tools", "marker"}:
        return value
    if not calls_in(value) and expected.lower() not in ("none", "null", "[]"):
        raise ValueError("the answer is no call with a name and arguments, and not none")
    return {"call": value, "tools": [name for name, _ in calls_in(value)], "marker": ""}


def _same(given: Any, wanted: dict[str, Any]) -> bool:
    def plain(arguments: dict[str, Any]) -> dict[str, Any]:
        return {key: v.casefold() if isinstance(v, str) else v for key, v in arguments.items()}

    return isinstance(given, dict) and plain(given) == plain(wanted)
