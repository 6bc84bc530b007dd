"""Scoring the calls in a reply against those that are expected."""

import json
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from retcal_assets.scoring.call_matching import OneOf, match_one_to_one, text_parameters
from retcal_assets.scoring.calls import PARSED_CALL, Call, attempts_call, calls_in, read_calls
from retcal_assets.scoring.json_value import values
from retcal_assets.scoring.prose import words

ONE_OF = "$one_of"
"""In an expected call, `{"$one_of": [1, 2]}` stands for either value. A null among them allows for none."""
_NO_CALL = ("none", "null", "[]")
_FEWEST_WORDS = 3


class _Expected(NamedTuple):
    calls: list[Call]
    tools: list[str]
    marker: str = ""


def score(text: str, expected: str, tools: Sequence[Mapping[str, Any]] = ()) -> tuple[str | None, float]:
    """`text` keeps its markers, and `tools` are those on offer, in OpenAI's form."""
    task = _expected(expected)
    schemas = {}
    for tool in tools:
        parameters = tool["function"].get("parameters")
        schemas[tool["function"]["name"]] = parameters if isinstance(parameters, dict) else {}
    names = list(dict.fromkeys([*task.tools, *schemas]))
    made = read_calls(text, names, text_parameters(task.calls, schemas))
    shown = json.dumps([{"name": name, "arguments": arguments} for name, arguments in made], default=str)
    if not task.calls:
        attempted = made or attempts_call(text) or (task.marker and task.marker in text)
        return shown, not attempted and _is_reply(text)
    # A server finds a call only after the template's own marker.
    is_marked = task.marker in text or PARSED_CALL in text
    return shown, is_marked and match_one_to_one(made, task.calls, schemas)


def is_call_answer(answer: str) -> bool:
    """Whether a task file's answer is a call, a list of them, or the word for none."""
    value = next(values(answer, tries=1), None)
    calls = calls_in(value)
    if not calls:
        return answer.lower() in _NO_CALL
    is_whole = not isinstance(value, list) or len(calls) == len(value)
    return is_whole and all(isinstance(arguments, dict) for _, arguments in calls)


def is_gradable(answer: str) -> bool:
    return is_call_answer(answer) or _is_from_suite(next(values(answer, tries=1), None))


def _expected(expected: str) -> _Expected:
    value: Any = next(values(expected, tries=1), None)
    if _is_from_suite(value):
        return _Expected(calls_in(value["call"]), value["tools"], value["marker"])
    if not is_call_answer(expected):
        raise ValueError("the answer is no call with a name and arguments, and not none")
    calls = [(name, _with_alternatives(arguments)) for name, arguments in calls_in(value)]
    return _Expected(calls, [name for name, _ in calls])


def _is_from_suite(value: Any) -> bool:
    return isinstance(value, dict) and value.keys() == {"call", "tools", "marker"}


def _with_alternatives(value: Any) -> Any:
    if isinstance(value, list):
        return [_with_alternatives(item) for item in value]
    if not isinstance(value, dict):
        return value
    if value.keys() == {ONE_OF} and isinstance(value[ONE_OF], list):
        return OneOf(_with_alternatives(value[ONE_OF]), may_be_left_out=None in value[ONE_OF])
    return {key: _with_alternatives(item) for key, item in value.items()}


def _is_reply(text: str) -> bool:
    """Chinese, Japanese and Thai put no spaces between words."""
    unspaced = sum("\u0e00" <= letter <= "\u0e7f" or "\u3040" <= letter <= "\u9fff" for letter in text)
    return len(words(text)) + unspaced // 2 >= _FEWEST_WORDS
