"""Reading the tool calls in a reply, in the forms that chat templates give to them."""

import ast
import re
from contextlib import suppress
from itertools import islice
from typing import Any

from retcal_assets.scoring.json_value import values

Call = tuple[str, Any]
PARSED_CALL = "<tool_call parsed>"
"""Stands for the template's marker, before a call that a server has found."""
_MOST_CALLS = 8
_TAG = re.compile(r"<\|?tool_call|\[TOOL_CALLS\]|<function=| to=functions\.")
# What may stand between a tool's name and its arguments: markers, a call's number, a code fence.
_GAP = r"""(?:<[^<>\n]{1,40}>|\[[A-Z_]{1,20}\]|:\d+|json|commentary|[\s`">]){0,12}?"""
_PAIR = re.compile(
    r"""<(?:\S{1,8})?parameter(?:=| name=")(\w+)[^<>]*>([^<]*)|<arg_key>(\w+)</arg_key>\s*<arg_value>([^<]*)"""
)
_BARE_PAIR = re.compile(r"""(\w+):(?:<\|"\|>|<escape>)?([^,<}]*)""")


def attempts_call(text: str) -> bool:
    """Whether it has the marker of a call, readable or not."""
    return bool(_TAG.search(text))


def read_calls(text: str, tools: list[str]) -> list[Call]:
    found = [call for value in values(text) for call in calls_in(value)]
    if found or not tools:
        return found
    named = re.compile(rf"\b({'|'.join(map(re.escape, tools))}){_GAP}(?=[({{]|<\S{{0,8}}parameter|<arg_key>)")
    return [(m[1], _arguments(text[m.end() :])) for m in islice(named.finditer(text), _MOST_CALLS)]


def calls_in(value: Any) -> list[Call]:
    """Those that a piece of JSON holds."""
    calls = []
    for item in value if isinstance(value, list) else [value]:
        inner = item.get("function", item) if isinstance(item, dict) else None
        if isinstance(inner, dict) and (name := inner.get("name") or inner.get("tool_name")):
            arguments = inner.get("arguments", inner.get("parameters"))
            if arguments is not None:
                calls.append(
                    (str(name), next(values(arguments), None) if isinstance(arguments, str) else arguments)
                )
    return calls


def _arguments(rest: str) -> Any:
    if rest.startswith("{"):
        return next(values(rest, tries=1), None) or _untyped(_BARE_PAIR.findall(rest.partition("}")[0]))
    if rest.startswith("<"):
        return _untyped([(a or c, b or d) for a, b, c, d in _PAIR.findall(rest)])
    with suppress(SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        call = ast.parse(f"f{rest[:2000].partition(')')[0]})", mode="eval").body
        if isinstance(call, ast.Call):
            return {keyword.arg: ast.literal_eval(keyword.value) for keyword in call.keywords}
    return None


def _untyped(pairs: list[tuple[str, str]]) -> dict[str, Any]:
    """These forms do not quote, and a server takes each value's type from the tool's schema."""
    return {key: int(v) if re.fullmatch(r"\s*-?\d{1,18}\s*", v) else v.strip() for key, v in pairs}
