"""Forms of calls that no chat template renders, and calls that a server could not read."""

import pytest

from retcal_assets.scoring.calls import PARSED_CALL, attempts_call, read_calls
from retcal_assets.scoring.health import CHECKS, Written
from retcal_assets.scoring.reply import after_thinking

ADD = ("add", {"a": 1})
JSON = '{"name": "add", "arguments": {"a": 1}}'


def calls(text):
    return read_calls(after_thinking(text), ["add"])


@pytest.mark.parametrize(
    "text",
    [
        '<|channel|>commentary to=functions.add <|constrain|>json<|message|>{"a": 1}',
        '<|channel|>analysis to=functions.add code<|message|>{"a": 1}',
        "<|channel|>commentary<|message|>I will use add(a=2).<|end|>"
        '<|start|>assistant<|channel|>commentary to=functions.add<|message|>{"a": 1}',
        'analysisUse add(a=2).assistantcommentary to=functions.add json{"a": 1}',
        '[TOOL_CALLS]add[CALL_ID]a1b2c3d4e[ARGS]{"a": 1}',
        f"[TOOL_CALLS] [{JSON}]",
        '<|python_tag|>{"type": "function", "name": "add", "parameters": {"a": 1}}',
        "<|python_start|>[add(a=1)]<|python_end|>",
        '<function=add>{"a": 1}</function>',
        '<|START_ACTION|>[{"tool_name": "add", "parameters": {"a": 1}}]<|END_ACTION|>',
        "<|tool_calls_section_begin|><|tool_call_begin|>functions.add:0<|tool_call_argument_begin|>"
        '{"a": 1}<|tool_call_end|><|tool_calls_section_end|>',
        '<|tool_call>call:add{"a": 1}<tool_call|>',
        PARSED_CALL + r'{"name": "add", "arguments": "{\"a\": 1}"}',
        f'I will not send {{"name": "add", "arguments": {{"a": 2}}}} but <tool_call>{JSON}</tool_call>',
        f"<tool_call>{JSON}</tool_call><think>Done.</think>",
    ],
)
def test_other_forms(text):
    assert calls(text) == [ADD]
    assert [name for name, check in CHECKS.items() if check.flags(Written(text))] == []


@pytest.mark.parametrize("text", ["call:add{a:1}", 'add{"a": 1}', "add(a=1)", f"```json\n{JSON}\n```"])
def test_a_call_whose_markers_were_stripped(text):
    assert calls(text) == [ADD]


@pytest.mark.parametrize(
    "text",
    [
        '<tool_call>{"name": "add", "arguments": {"a": 1}</tool_call>',
        "<tool_call>{'name': 'add', 'arguments': {'a': 1}}</tool_call>",
        "<function=add><parameter=a>1</parameter><parameter=b>2</function>",
        "<tool_call>add<arg_key>a</arg_key><arg_value>1</arg_value><arg_key>b</arg_key></tool_call>",
        '<|tool_call>call:add{a:1,b:<|"|>two}<tool_call|>',
        "<|tool_call_start|>[add(2, a=1)]<|tool_call_end|>",
        "<|tool_call_start|>[add(a=1, b=open('x'))]<|tool_call_end|>",
        '[TOOL_CALLS]add[ARGS]{"a": 1,}',
    ],
)
def test_a_malformed_call_is_an_attempt_without_arguments(text):
    assert attempts_call(text)
    assert [arguments for _, arguments in calls(f"<tool_call>{JSON}</tool_call>{text}")] == [{"a": 1}, None]


def test_a_call_within_an_argument_is_only_text():
    inner = "<tool_call>add</tool_call> [TOOL_CALLS]add[ARGS]{}"
    text = f'<tool_call>{{"name": "say", "arguments": {{"text": "{inner}"}}}}</tool_call>'
    assert calls(text) == [("say", {"text": inner})]


def test_naming_a_tool_is_no_call():
    assert calls("I only have add (which sums), and [f(x) for x in rows] is Python.") == []


@pytest.mark.parametrize(
    "piece",
    [
        "add(",
        '{"',
        "<tool_call>{",
        "<function=add><parameter=a>",
        "<|tool_call>call:add{",
        "to=functions.a",
        "a",
    ],
)
def test_a_long_loop_is_read(piece):
    # Quadratic work would not end on these.
    assert ADD not in calls(piece * 10_000)
