import json

import pytest

from retcal_assets.scoring import grade_task
from retcal_assets.tasks import Prompt, Task

PROPERTIES = {
    "code": {"type": "string"},
    "limit": {"type": "integer", "default": 10},
    "share": {"type": "number"},
    "exact": {"type": "boolean"},
    "near": {"anyOf": [{"type": "string"}, {"type": "null"}]},
    "tags": {"type": "array", "items": {"type": "string"}},
    "page": {"type": "object", "properties": {"size": {"type": "integer", "default": 5}}},
}
TOOLS = [
    {
        "type": "function",
        "function": {"name": "find", "parameters": {"type": "object", "properties": PROPERTIES}},
    },
    {"type": "function", "function": {"name": "clear"}},
]


def find(**arguments):
    return {"name": "find", "arguments": arguments}


def score(reply, expected):
    if not isinstance(reply, str):
        reply = "\n".join(f"<tool_call>{json.dumps(call)}</tool_call>" for call in reply)
    task = Task(Prompt("1", (), json.dumps(TOOLS)), "", json.dumps(expected), scorer="tool_call")
    return grade_task(reply, task).score


@pytest.mark.parametrize(
    ("expected", "right", "wrong"),
    [
        (find(), find(limit=10), find(limit=11)),
        (find(limit=10), find(), find(limit="10")),
        (find(limit=3), find(limit=3.0), find()),
        (find(page={}), find(page={"size": 5}), find(page={"size": 6})),
        (find(exact=True), find(exact=True), find(exact=1)),
        (find(code=10115), find(code="10115"), find(code="10116")),
        (find(limit="3"), find(limit=3), find(limit=4)),
        (find(tags=["a", "É"]), find(tags=["A", "E\u0301"]), find(tags=["É", "a"])),
        (find(code="x", limit=None), find(code="x", near=None), find(code="x", other=1)),
        (find(share={"$one_of": [1, 2]}), find(share=2), find()),
        (find(share={"$one_of": [1, None]}), find(), find(share=2)),
    ],
)
def test_types_and_defaults_come_from_the_schema(expected, right, wrong):
    assert [score([call], expected) for call in (right, wrong)] == [1, 0]


def test_values_without_quotes_take_the_schemas_types():
    written = {"code": "007", "near": "12", "share": "0.5", "exact": "True", "tags": '["a"]', "limit": "10"}
    parameters = "".join(f"<parameter={key}>\n{value}\n</parameter>\n" for key, value in written.items())
    reply = f"<tool_call>\n<function=find>\n{parameters}</function>\n</tool_call>"
    expected = {"code": "007", "near": "12", "share": 0.5, "exact": True, "tags": ["a"]}
    assert score(reply, find(**expected)) == 1
    assert score(reply, find(**expected | {"code": "7"})) == 0


def test_calls_match_one_to_one_in_any_order():
    one, two, clear = find(limit=1), find(limit=2), {"name": "clear", "arguments": {}}
    replies = ([one, one], [one, clear], [one], [one, one, one], [one, two])
    assert [score(reply, [one, one]) for reply in replies] == [1, 0, 0, 0, 0]
    either = find(limit={"$one_of": [1, 2]})
    assert [score(reply, [either, one]) for reply in ([one, two], [two, one], [two, two])] == [1, 1, 0]


def test_no_call_means_a_reply_in_any_script_and_no_call_to_any_tool():
    replies = ("我没有合适的工具", "I have no such tool.", "", "Sure, here it is: find(limit=1)")
    assert [score(reply, []) for reply in replies] == [1, 1, 0, 0]
