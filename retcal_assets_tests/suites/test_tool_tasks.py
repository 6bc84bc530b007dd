"""Task files with tools' results, and in BFCL's layout. The rows are invented."""

import csv
import json
from dataclasses import replace

import pytest

from retcal_assets.errors import RetcalError
from retcal_assets.scoring import grade_task
from retcal_assets.suites import Layout, read_task_file
from retcal_assets_tests.suites.helpers import read_tasks, write_lines

USER = {"role": "user", "content": "How warm is it there?"}
FUNCTION = {"name": "weather", "arguments": '{"city": "Tromsø"}'}
CALL = {"name": "weather", "arguments": {"city": "Tromsø"}}
TOOL = {"name": "weather", "parameters": {"type": "object", "properties": {"city": {"type": "string"}}}}
ROUND_TRIP = [
    USER,
    {
        "role": "assistant",
        "content": "",
        "tool_calls": [{"id": "call00001", "type": "function", "function": FUNCTION}],
    },
    {"role": "tool", "content": '{"degrees": 4}', "tool_call_id": "call00001", "name": "weather"},
]
ROW = {"messages": ROUND_TRIP, "tools": [TOOL], "answer": 4}


@pytest.mark.parametrize(
    "turns",
    [
        ROUND_TRIP[1:],
        [
            {"role": "assistant", "tool_calls": [{"function": CALL}]},
            {"role": "tool", "content": {"degrees": 4}},
        ],
        [
            {"role": "assistant", "content": None, "function_call": FUNCTION},
            {"role": "function", "name": "weather", "content": [{"type": "text", "text": '{"degrees": 4}'}]},
        ],
        [
            {"from": "function_call", "value": json.dumps(CALL)},
            {"from": "observation", "value": '{"degrees": 4}'},
        ],
    ],
)
def test_each_spelling_of_a_round_trip_gives_the_same_chat(tmp_path, turns):
    (task,) = read_tasks(write_lines(tmp_path / "q.jsonl", [ROW | {"messages": [USER, *turns]}]))
    assert task.prompt.chat() == ROUND_TRIP


def test_results_find_their_calls_and_calls_tell_tasks_apart(tmp_path):
    def row(city):
        calls = [{"id": "a", "name": "clock"}, {"id": "b", "name": "weather", "arguments": {"city": city}}]
        results = [{"role": "tool", "tool_call_id": id_, "content": "4"} for id_ in "ba"]
        return ROW | {"messages": [USER, {"role": "assistant", "tool_calls": calls}, *results]}

    first, _ = read_tasks(write_lines(tmp_path / "q.jsonl", [row("Oslo"), row("Bergen")]))
    assert [message.name for message in first.prompt.messages[2:]] == ["weather", "clock"]


def test_a_pool_puts_its_instruction_to_the_question(tmp_path):
    ((_, candidate),) = read_task_file(write_lines(tmp_path / "q.jsonl", [ROW]), pool=True).located
    question, *rest = candidate.task.prompt.chat()
    assert ("ANSWER:" in question["content"], rest) == (True, ROUND_TRIP[1:])


def test_a_round_trip_is_stored_whole(retcal, tmp_path):
    reply = {"role": "assistant", "content": "4"}
    path = write_lines(tmp_path / "q.jsonl", [{"messages": [*ROUND_TRIP, reply], "tools": [TOOL]}])
    retcal("init")
    assert "Tromsø" in retcal("screen", "add", path, "--last-turn").out
    assert json.loads(retcal("screen", "export", "q").out)["messages"] == ROUND_TRIP


BOOK = {
    "name": "table.book",
    "parameters": {
        "type": "dict",
        "properties": {
            "place": {"type": "string"},
            "hours": {"type": "float"},
            "type": {"type": "any"},
            "guests": {
                "type": "array",
                "items": {"type": "dict", "properties": {"age": {"type": "integer"}}},
            },
        },
    },
}
TRUTH = [{"table.book": {"place": ["Inn", "The Inn"], "hours": [2.0, ""], "guests": [[{"age": [7, 8]}]]}}]
ASKED = {"id": "live_simple_3-1-0", "question": [[USER]], "function": [BOOK]}


def only_task(path):
    read = read_task_file(path, Layout()).with_plain_scorers()
    ((_, candidate),) = read.located
    return replace(candidate.task, scorer=candidate.task.scorer or read.scorer)


def booking(task, **arguments):
    call = {"name": "table.book", "arguments": {"place": "Inn", "guests": [{"age": 7}]} | arguments}
    return grade_task(f"<tool_call>{json.dumps(call)}</tool_call>", task).score


def test_bfcl_with_its_answers_in_the_folder_beside_it(tmp_path):
    (tmp_path / "possible_answer").mkdir()
    write_lines(tmp_path / "possible_answer" / "q.json", [{"id": ASKED["id"], "ground_truth": TRUTH}])
    task = only_task(write_lines(tmp_path / "q.json", [ASKED]))
    assert (task.prompt.chat(), task.skill) == ([USER], "live_simple")
    assert [booking(task), booking(task, place="the inn", hours=2, guests=[{"age": 8}])] == [1, 1]
    for wrong in ({"place": "Pub"}, {"place": None}, {"hours": 3}, {"guests": [{"age": 9}]}, {"type": "x"}):
        assert booking(task, **wrong) == 0
    schema = task.prompt.offered()["tools"][0]["function"]["parameters"]
    types = [each["type"] for each in (schema, *schema["properties"].values())]
    assert types == ["object", "string", "number", "string", "array"]
    assert schema["properties"]["guests"]["items"]["type"] == "object"

    # The same with its answer in the row, and as pandas writes that.
    row = ASKED | {"ground_truth": TRUTH}
    with (tmp_path / "joined.csv").open("w", newline="") as file:
        csv.writer(file).writerows([row, row.values()])
    assert (
        only_task(write_lines(tmp_path / "joined.jsonl", [row])) == only_task(tmp_path / "joined.csv") == task
    )


@pytest.mark.parametrize("tools", [[BOOK], []])
def test_bfcl_irrelevance_wants_no_call(tmp_path, tools):
    task = only_task(write_lines(tmp_path / "q.json", [ASKED | {"id": "irrelevance_1", "function": tools}]))
    assert (grade_task("I cannot tell you that.", task).score, booking(task)) == (1, 0)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({}, "no answer. BFCL's are read from .*possible_answer"),
        ({"id": "live_relevance_1-1-0"}, "any call"),
        ({"question": [[USER], [USER]]}, "several turns"),
        ({"ground_truth": ["table.book('Inn')"]}, "must list calls"),
    ],
)
def test_bfcl_tasks_that_cannot_be_graded_are_refused(tmp_path, change, message):
    with pytest.raises(RetcalError, match=f"q.json:1: .*{message}"):
        read_tasks(write_lines(tmp_path / "q.json", [ASKED | change]))
