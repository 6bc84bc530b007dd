"""Reading the tool calls in a reply, in the forms that chat templates give to them."""

import re
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

from retcal_assets.scoring.call_arguments import (
    Read,
    Unquoted,
    gemma_arguments,
    json_arguments,
    python_arguments,
    stripped_arguments,
    tagged_arguments,
)
from retcal_assets.scoring.json_value import values

Call = tuple[str, Any]
"""A tool's name and its arguments. They are None if they cannot be read."""
PARSED_CALL = "<tool_call parsed>"
"""Stands for the template's marker, before a call that a server or the model's own parser has found."""


@dataclass(frozen=True)
class WrittenCall:
    name: str
    arguments: Any
    start: int
    end: int
    marker: str = ""
    """The text by which a server knows that this is a call."""


@dataclass(frozen=True)
class _Form:
    head: re.Pattern[str]
    """What comes before the arguments. Without a group `name`, they are JSON that holds the name too."""
    read: Callable[[str], Read]


def _form(head: str, read: Callable[[str], Read]) -> _Form:
    return _Form(re.compile(head.replace("NAME", r"(?P<name>[\w.-]{1,100}+)"), re.VERBOSE), read)


_MARKED = (
    # Qwen3, Granite, Inkling, Cohere, older Mistral, and calls that a server has parsed
    _form(
        r"""(?P<marker><tool_call(?:\ parsed)?> | <\|(?:tool_call|python_tag|content_invoke_tool_json|START_ACTION)\|>
        | \[TOOL_CALLS\]) \s*+(?=[{\[]\s*+["'{])""",
        json_arguments,
    ),
    # Mistral
    _form(r"(?P<marker>\[TOOL_CALLS\]) NAME (?:\[CALL_ID\]\w++)? (?:\[ARGS\])? \s*+", json_arguments),
    # gpt-oss
    _form(r"(?P<marker>to=functions\.) NAME [^{\n]{0,80}+ \s*+", json_arguments),
    # DeepSeek up to V3.1, and Kimi
    _form(
        r"""(?P<marker><[|\uff5c]tool[_\u2581]call[_\u2581]begin[|\uff5c]>) (?:function<[^<>]{1,20}>|functions\.)?
        NAME [^{]{0,40}+""",
        json_arguments,
    ),
    # Llama 3's custom tools
    _form(r"(?P<marker><function=) NAME >\s*+(?={)", json_arguments),
    # Qwen3.5, Qwen3-Coder and Nemotron
    _form(r"(?P<marker><function=) NAME >", tagged_arguments),
    # DeepSeek V4 and Muse
    _form(r"""(?P<marker><[^<>/\n]{0,12}?invoke)\ name=" NAME ">""", tagged_arguments),
    # GLM and Laguna
    _form(r"(?P<marker><tool_call>) \s*+ NAME (?=\s*+(?:<arg_key>|</tool_call>))", tagged_arguments),
    # Gemma 4 and FunctionGemma
    _form(r"(?P<marker><\|tool_call>|<start_function_call>) call: NAME", gemma_arguments),
    # LFM, OLMo and Llama
    _form(
        r"(?P<marker><\|(?:tool_call_start|python_start|python_tag)\|>|<function_calls>) \s*+\[? NAME (?=\()",
        python_arguments,
    ),
    _form(r"\A\s*+\[ NAME (?=\((?:\w++=|\)))", python_arguments),
)
_NEXT_IN_LIST = _form(r"[\s,]++ NAME (?=\()", python_arguments)
_BARE_JSON = _form(r'(?={\s*+")', json_arguments)
# What may stand between a tool's name and its arguments: unknown markers, a call's number, a code fence.
_GAP = r"""(?:<[^<>\n]{1,40}>|\[[A-Z_]{1,20}\]|:\d+|json|commentary|[\s`">]){0,12}?"""
_TAG = re.compile(r"<\|?tool_call|\[TOOL_CALLS\]|<function=| to=functions\.")
_PLAIN_TAG = re.compile(r"<[^<>\s/=]+>|\[[A-Z_]+\]")
_MOST_CALLS = 128
"""Reading stops here, which keeps the time linear for a model that loops."""


def attempts_call(text: str) -> bool:
    """Whether it has the marker of a call, readable or not."""
    return bool(_TAG.search(text)) or any(form.head.search(text) for form in _MARKED)


def read_calls(text: str, tools: list[str], text_parameters: Collection[tuple[str, str]] = ()) -> list[Call]:
    """The calls in a reply that is free of its thinking.

    Some families quote no value. Such a value is read as a number, a list or the like where it can be,
    unless its tool and its parameter are a pair of `text_parameters`.
    """
    calls = []
    for call in find_calls(text, tools):
        arguments = call.arguments
        if isinstance(arguments, dict):
            arguments = {
                key: _typed(value, (call.name, key) in text_parameters) for key, value in arguments.items()
            }
        calls.append((call.name, arguments))
    return calls


def find_calls(text: str, tools: Sequence[str] = ()) -> list[WrittenCall]:
    """Those after a marker, to whatever tool. Where there are some, the rest of the text is only talk."""
    marked = _scan(text, _MARKED)
    if marked:
        return marked
    in_json = [call for call in _scan(text, [_BARE_JSON]) if call.name]
    if in_json or not tools:
        return in_json
    name = rf"\b(?P<name>{'|'.join(map(re.escape, tools))})"
    unmarked = [
        _Form(re.compile(rf"{name}(?=\()"), python_arguments),
        _Form(re.compile(rf"{name}{_GAP}(?={{)"), stripped_arguments),
        _Form(re.compile(rf"{name}{_GAP}(?=<[^<>\n]{{0,12}}parameter|<arg_key>)"), tagged_arguments),
    ]
    return _scan(text, unmarked)


def marker_before(tool: str, turn: str) -> str:
    """What a server looks for, in a turn that a chat template has written for a call to this tool."""
    before, found, _ = turn.partition(tool)
    if not found:
        return ""
    for tag in _PLAIN_TAG.findall(before):
        if "tool" in tag.lower() or "function" in tag.lower():
            return str(tag)
    # Some families name the tool in a message's header, or in a tag's attribute.
    return next((call.marker for call in find_calls(turn)), "")


def calls_in(value: Any) -> list[Call]:
    """Those that a piece of JSON holds."""
    items = value if isinstance(value, list) else [value]
    return [call for call in map(_call_in, items) if call]


def _call_in(item: Any) -> Call | None:
    inner = item.get("function", item) if isinstance(item, dict) else None
    if not isinstance(inner, dict):
        return None
    name = inner.get("name") or inner.get("tool_name")
    arguments = next((inner[key] for key in ("arguments", "parameters", "args") if key in inner), None)
    if not name or arguments is None:
        return None
    if isinstance(arguments, str):
        # Servers give them as a text, which may be empty for a tool that takes none.
        arguments = next(values(arguments or "{}", tries=1), None)
    return str(name), arguments


def _typed(value: Any, is_text: bool) -> Any:
    if not isinstance(value, Unquoted):
        return value
    return str(value) if is_text else value.typed()


def _scan(text: str, forms: Sequence[_Form]) -> list[WrittenCall]:
    return list(islice(_calls_in_order(text, forms), _MOST_CALLS))


def _calls_in_order(text: str, forms: Sequence[_Form]) -> Iterator[WrittenCall]:
    """From left to right, so that nothing within a call's arguments is taken for another call."""
    heads = {}
    for form in forms:
        first = form.head.search(text)
        if first:
            heads[form] = first
    while heads:
        form = min(heads, key=lambda form: heads[form].start())
        head = heads[form]
        value, length = form.read(text[head.end() :])
        end = head.end() + length
        for name, arguments in _named(head, value):
            yield WrittenCall(name, arguments, head.start(), end, head.groupdict().get("marker", ""))
        heads.pop(_NEXT_IN_LIST, None)
        heads = _heads_from(max(end, head.start() + 1), text, heads)
        following = _NEXT_IN_LIST.head.match(text, end)
        if following and form.read is python_arguments:
            heads[_NEXT_IN_LIST] = following


def _heads_from(start: int, text: str, heads: dict[_Form, re.Match[str]]) -> dict[_Form, re.Match[str]]:
    """Each form's next head. Only one that has been passed is looked for again."""
    ahead = {}
    for form, head in heads.items():
        found = head if head.start() >= start else form.head.search(text, start)
        if found:
            ahead[form] = found
    return ahead


def _named(head: re.Match[str], value: Any) -> list[Call]:
    if "name" in head.groupdict():
        return [(head["name"], value)]
    # What follows a marker is meant as a call, whether or not it is one.
    return calls_in(value) or [("", None)]
