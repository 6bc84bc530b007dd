from collections import Counter
from pathlib import Path

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from retcal_assets import files
from retcal_assets.errors import RetcalError
from retcal_assets.suites import name_for_file
from retcal_assets.suites.hashes import DEFAULT_INSTRUCTION
from retcal_assets.suites.task_rows import parse_task
from retcal_assets.tasks import Message
from retcal_assets_tests.suites.helpers import freeze_file, owned, read_tasks, write_lines, write_workbook

ROWS = [
    {"ID": "007", "Question": "Café or tea?\nPick one.", "Answer": "ANSWER: café", "Kind": "drinks"},
    {"ID": "008", "Question": "Write seven with three digits.", "Answer": "007", "Kind": "digits"},
]
USER = {"role": "user", "content": "q"}
CALLING = {"role": "assistant", "tool_calls": [{"name": "clock", "arguments": {}}]}


def test_reference_screens_freeze_verbatim(reference):
    taken = {}
    for path in sorted((reference / "calibration" / "screens").iterdir()):
        screen = freeze_file(path, taken, [])
        taken |= owned(screen, name_for_file(path))
        assert set(Counter(task.skill for task in screen.tasks).values()) == {8}
        for task, (_, row) in zip(screen.tasks, files.read_json_lines(path), strict=True):
            assert (task.task_id, task.prompt.chat()) == (row["task_id"], row["messages"])
            assert (f"ANSWER: {task.expected}", task.level) == (row["answer"], row["level"])
    assert Counter(taken.values()) == dict.fromkeys(["88022", "88023", "88024", "88025"], 104)


def test_every_format_gives_the_same_screen(tmp_path):
    frame = pl.DataFrame(ROWS)
    write_lines(tmp_path / "q.jsonl", ROWS)
    frame.write_csv(tmp_path / "q.csv")
    frame.write_parquet(tmp_path / "q.parquet")
    frame.write_excel(tmp_path / "q.xlsx")
    windows = "My quiz\n\n" + frame.write_csv(separator=";")
    (tmp_path / "windows.csv").write_bytes(windows.replace("\n", "\r\n").encode("utf-16"))
    assert len({freeze_file(path, {}, []).sha256 for path in tmp_path.iterdir()}) == 1
    tasks = read_tasks(tmp_path / "q.csv")
    assert [(t.task_id, t.skill, t.expected) for t in tasks] == [
        ("007", "drinks", "café"),
        ("008", "digits", "007"),
    ]
    assert tasks[0].prompt.question == f"Café or tea?\nPick one.\n\n{DEFAULT_INSTRUCTION}"


@pytest.mark.parametrize(
    ("column", "value", "form", "plain"),
    [
        ("id", 1000, "#,##0", "1000"),
        ("id", 1000, "0.00E+00", "1000"),
        ("id", 7, "000", "007"),
        ("level", 2, "0.00", "2"),
        ("answer", 1000, "#,##0", '"1,000"'),
    ],
)
def test_a_workbooks_id_is_its_value_and_its_answer_as_shown(tmp_path, column, value, form, plain):
    row = {"question": "q", "expected": "a"}
    (tmp_path / "q.csv").write_text(f"{column},question,expected\n{plain},q,a\n")
    path = write_workbook(tmp_path / "q.xlsx", row, column, value, form)
    assert read_tasks(path) == read_tasks(tmp_path / "q.csv")


@pytest.mark.parametrize(("value", "message"), [(10**19, "cannot tell how"), ("=2*3", "never calculated")])
def test_a_workbooks_id_must_be_known(tmp_path, value, message):
    with pytest.raises(RetcalError, match=message):
        read_tasks(write_workbook(tmp_path / "q.xlsx", {"question": "q", "answer": "a"}, "id", value, "0"))


def test_defaults_and_typed_answers(tmp_path):
    rows = [{"prompt": f"{n}? Use ANSWER:", "answer": a} for n, a in enumerate([0, 2.0, 2.5, False])]
    tasks = read_tasks(write_lines(tmp_path / "q.jsonl", rows))
    assert [(t.task_id, t.expected) for t in tasks] == [("1", "0"), ("2", "2"), ("3", "2.5"), ("4", "false")]
    assert (tasks[0].skill, tasks[0].prompt.question) == ("general", "0? Use ANSWER:")


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"id": "a", "prompt": "new", "answer": "1"}, "task id 'a' repeats the one at .*:1"),
        ({"answer": "1"}, "no question"),
        ({"prompt": "q", "answer": "ANSWER: "}, "is empty"),
        ({"prompt": "q", "context": "c", "skill": ["a"], "answer": "1"}, "one piece of text"),
        ({"prompt": "q", "answer": "so\n4"}, "cannot be graded"),
        ({"prompt": "q", "answer": "(", "scorer": "regex"}, "not valid for the scorer regex"),
        ({"prompt": "q", "answer": "many", "scorer": "number"}, "is no number"),
        ({"prompt": "q", "answer": "1", "scorer": "os:system"}, "is code, which a task file cannot ask for"),
        ({"prompt": "q", "answer": "1", "scorer": "fuzzy"}, "no scorer 'fuzzy'"),
        ({"prompt": "q", "answer": "1", "tools": [1]}, "tools must be a list of functions"),
        ({"prompt": "q", "answer": "</b>"}, "cannot be graded"),
        ({"question": "q", "choices": ["x", "y"], "answer": "C"}, "'C' is not the letter"),
        ({"messages": "q", "answer": "1"}, "must be a list"),
        ({"messages": [], "answer": "1"}, "must end with a user's question"),
        ({"messages": [{"role": "judge", "content": "q"}], "answer": "1"}, "role 'judge'"),
        ({"messages": [{"role": "tool", "content": "q"}], "answer": "1"}, "must end with a user's question"),
        ({"messages": [USER, CALLING], "answer": "1"}, "a call that has no result"),
        ({"messages": [USER, CALLING | {"tool_calls": [{"id": "x"}]}, USER], "answer": "1"}, "needs a name"),
        ({"messages": [{"role": "user", "content": [{"type": "image"}]}], "answer": "1"}, "is not text"),
        ({"messages": [USER, {"role": "assistant", "content": "ANSWER: 1"}], "answer": "1"}, "already gives"),
        ({"messages": [USER, {"role": "assistant", "content": "1"}], "answer": "1"}, "already gives"),
    ],
)
def test_bad_rows_are_named(tmp_path, row, message):
    path = write_lines(tmp_path / "q.jsonl", [{"id": "a", "prompt": "first", "answer": "1"}, row])
    with pytest.raises(RetcalError, match=f"q.jsonl:2: .*{message}"):
        read_tasks(path)


def test_empty_and_oversized_files(tmp_path, monkeypatch):
    with pytest.raises(RetcalError, match="holds no tasks"):
        read_tasks(write_lines(tmp_path / "q.jsonl", []))
    monkeypatch.setattr(files, "MAX_SCREEN_TASKS", 1)
    with pytest.raises(RetcalError, match=r"q.jsonl:2: a screen holds at most 1"):
        read_tasks(write_lines(tmp_path / "q.jsonl", ROWS))


@pytest.mark.parametrize(
    ("file", "name"),
    [("local_tasks_seed88022.jsonl", "88022"), ("my quiz.csv", "my quiz"), ("a|b.csv", "a-b")],
)
def test_default_names(file, name):
    assert name_for_file(Path(file)) == name


KEYS = st.sampled_from(
    ["messages", "prompt", "answer", "id", "skill", "level", "role", "content", "choices", "tools", "text"]
)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text() | st.sampled_from(["user", USER]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=5,
)


@settings(derandomize=True, deadline=None, max_examples=200)
@given(st.dictionaries(KEYS, VALUES, max_size=3))
def test_any_row_gives_a_task_or_a_named_error(changes):
    try:
        task = parse_task({"prompt": "q", "answer": "a", **changes}, "f:1")
    except RetcalError as error:
        assert str(error).startswith("f:1: ")
    else:
        assert task.task_id and task.skill and task.expected and task.prompt.question.strip()


def test_a_files_plain_questions_take_an_instruction_and_prefill(tmp_path):
    path, framing = write_lines(tmp_path / "q.jsonl", ROWS[1:]), {"instruction": "", "prefill": "ANSWER:"}
    tasks = read_tasks(path, **framing)
    assert tasks[0].prompt.messages == (Message("user", ROWS[1]["Question"]), Message("assistant", "ANSWER:"))
