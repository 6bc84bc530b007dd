"""Answers as lists, options that are right together, and the advice of errors about columns."""

import logging
import re
from dataclasses import replace

import pytest

from retcal_assets.errors import RetcalError
from retcal_assets.scoring import grade_task
from retcal_assets.suites import Layout, read_task_file
from retcal_assets.suites.hashes import CHOICE_INSTRUCTION, CHOICES_INSTRUCTION
from retcal_assets_tests.suites.helpers import write_lines

OPTIONS = ["Slate", "Pear", "Salt and pepper", "Plum"]
LISTED = "Which are fruit?\nA. Slate\nB. Pear\nC. Tin\nD. Plum"
TALE = "Bo left at noon, and Ada at one."


def read(tmp_path, rows, **layout):
    file = read_task_file(write_lines(tmp_path / "q.jsonl", rows), Layout(**layout)).with_plain_scorers()
    return [replace(each.task, scorer=each.task.scorer or file.scorer) for _, each in file.located]


def with_options(*answers, options=OPTIONS):
    return [{"question": f"Q{n}?", "options": options, "answer": answer} for n, answer in enumerate(answers)]


def scores(task, *replies):
    return [grade_task(f"ANSWER: {reply}", task).score for reply in replies]


@pytest.mark.parametrize(
    "answer", [["B"], "['B']", '["b"]', "[B]", [1], ["Pear"], ["B", "Pear"], [0, 1, 0, 0]]
)
def test_a_list_that_means_one_option(tmp_path, answer):
    (task,) = read(tmp_path, with_options(answer))
    assert scores(task, "B", "A", "B, D") == [1, 0, 0]
    assert task.prompt.question.endswith(CHOICE_INSTRUCTION)


@pytest.mark.parametrize(
    "answer",
    [
        *(["D", "B"], "['B' 'D']", "B, D", "B;D", "BD", "B D", "B and D", "(B), (D)"),
        *([1, 3], "[1, 3]", ["Pear", "Plum"], "Pear, Plum", [False, True, False, True]),
    ],
)
def test_options_that_are_right_together(tmp_path, answer):
    (task,) = read(tmp_path, with_options(answer))
    assert scores(task, "B, D", "D and B", "B", "A, B, D", "B or D") == [1, 1, 0, 0, 0]


def test_no_prompt_gives_away_how_many_are_right(tmp_path):
    tasks = read(tmp_path, with_options(["B", "D"], "Salt and pepper"))
    assert [task.expected for task in tasks] == ["BD", "C"]
    assert all(task.prompt.question.endswith(CHOICES_INSTRUCTION) for task in tasks)


@pytest.mark.parametrize("layout", [{}, {"scorer": "choice"}])
@pytest.mark.parametrize("answer", [["D", "B"], "B, D"])
def test_options_that_the_question_lists_itself(tmp_path, answer, layout):
    rows = [{"question": LISTED, "answer": answer}, {"question": f"Now: {LISTED}", "answer": ["B"]}]
    several, one = read(tmp_path, rows, **layout)
    assert (scores(several, "D, B", "B"), scores(one, "B", "B, D")) == ([1, 0], [1, 0])
    assert one.prompt.question.endswith(CHOICES_INSTRUCTION)


def test_an_order_is_no_set(tmp_path):
    answers = ["A, B, D", "B, A, D"]
    rows = [{"question": f"Sort {n}. {LISTED}", "answer": answer} for n, answer in enumerate(answers)]
    assert scores(read(tmp_path, rows)[0], "A, B, D", "D, B, A") == [1, 0]


@pytest.mark.parametrize(
    "rows",
    [
        *map(with_options, ["E", ["B", "E"], "B|D", "B or D", "D, A, B, C", [], [0, 0, 0, 0], "Peach"]),
        with_options("1,2", options=["1.2", "2.1", "12"]),
        with_options("B", options="Slate or Pear"),
    ],
)
def test_an_unread_answer_gets_no_advice_to_drop_the_options(tmp_path, rows):
    with pytest.raises(RetcalError, match=r"q.jsonl:1: .*options") as refusal:
        read(tmp_path, rows)
    assert "ignore" not in str(refusal.value)


def test_only_choice_grades_several(tmp_path):
    with pytest.raises(RetcalError, match="only the scorer choice"):
        read(tmp_path, with_options("B, D"), scorer="likelihood")


@pytest.mark.parametrize("answer", ["B", ["B", "D"]])
def test_a_letter_is_refused_without_its_options(tmp_path, answer):
    with pytest.raises(RetcalError, match="would not see the options in options"):
        read(tmp_path, with_options(answer), columns={"ignore": "options"})


def test_to_ignore_a_part_of_the_task_is_never_silent(tmp_path, caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("retcal_assets"), "propagate", True)
    row = {"question": "Who left?", "answer": "Bo", "premise": TALE, "author": "Kim"}
    read(tmp_path, [row], columns={"ignore": "premise,author"})
    assert set(re.findall(r"(\w+) is ignored", caplog.text)) == {"premise"}


@pytest.mark.parametrize(
    ("columns", "seen"),
    [
        ({"premise": TALE, "hypothesis": "Bo left first.", "passage": "It rained."}, "rained.*noon.*first"),
        ({"alternatives": ["Ada", "Bo"]}, "A. Ada\nB. Bo"),
        ({"option_1": "Ada", "option_3": "Bo"}, "A. Ada\nB. Bo"),
        ({"available_tools": [{"name": "clock"}]}, "clock"),
        ({"my_system_prompt": "Be brief."}, "Be brief"),
        ({"input": TALE}, "Who left.*noon"),
        ({"prompt": f"{TALE} Who left?"}, "noon"),
        ({"a": "Who", "b": "left"}, "Who left"),
    ],
)
def test_the_first_advice_shows_the_model_all_of_the_task(tmp_path, columns, seen):
    row = {"question": "Who left?", "answer": "Bo"} | columns
    with pytest.raises(RetcalError) as refusal:
        read(tmp_path, [row])
    role, names = re.search(r"--column (\w+)=(\w+(?:,\w+)*)", str(refusal.value)).groups()
    (task,) = read(tmp_path, [row], columns={role: names})
    shown = " ".join(message.content for message in task.prompt.messages) + (task.prompt.tools or "")
    assert re.search(seen, shown, re.DOTALL)


@pytest.mark.parametrize("columns", [{"audio": "door.wav"}, {"data": {"passages": [TALE]}}])
def test_what_no_column_can_show_gets_no_such_advice(tmp_path, columns):
    with pytest.raises(RetcalError, match="would not see") as refusal:
        read(tmp_path, [{"question": "Who left?", "answer": "Bo"} | columns])
    assert "--column" not in str(refusal.value)
