"""Answers as pandas, numpy and spreadsheets write them."""

import csv
from dataclasses import replace

import pytest

from retcal_assets.scoring import grade_task
from retcal_assets.suites import Layout, read_task_file


def checked(tmp_path, answers, question="Which is it?", **layout):
    """The tasks of a CSV file, each with the scorer that `check` gives it."""
    with (tmp_path / "q.csv").open("w", newline="") as file:
        rows = [[f"{number}. {question}", answer] for number, answer in enumerate(answers)]
        csv.writer(file).writerows([["question", "answer"], *rows])
    read = read_task_file(tmp_path / "q.csv", Layout(**layout)).with_plain_scorers()
    return [replace(each.task, scorer=each.task.scorer or read.scorer) for _, each in read.located]


def scores(task, *replies):
    return [grade_task(reply, task).score for reply in replies]


@pytest.mark.parametrize(
    "answer",
    [
        "['grey', 'gray']",
        "['grey' 'gray']",
        "['grey'\n 'gray']",
        '[ "grey", "gray" ]',
        "('grey', 'gray')",
        "{'grey', 'gray'}",
        "array(['grey', 'gray'], dtype=object)",
        "{'text': array(['grey', 'gray'], dtype=object), 'answer_start': array([4, 9], dtype=int32)}",
        "{'value': 'grey', 'aliases': ['gray']}",
        '{"value": "grey", "aliases": ["gray"]}',
    ],
)
def test_a_printed_list_holds_the_accepted_answers(tmp_path, answer):
    task, _ = checked(tmp_path, [answer, "blue"])
    assert scores(task, "grey", "ANSWER: Gray", "blue") == [1, 1, 0]


@pytest.mark.parametrize(
    ("answer", "question", "layout"),
    [
        ("['a', 'b']", "What does print('a b'.split()) show?", {}),
        ("['a', 'b']", "Split it.", {"scorer": "lenient"}),
        ("[1, 2]", "Sort them.", {}),
        ("a|b", "Which labels apply?", {}),
    ],
)
def test_what_may_be_one_answer_is_not_split(tmp_path, answer, question, layout):
    (task,) = checked(tmp_path, [answer], question, **layout)
    assert scores(task, f"ANSWER: {answer}", "ANSWER: a", "ANSWER: 1") == [1, 0, 0]


def test_a_printed_dict_is_json(tmp_path):
    (task,) = checked(tmp_path, ["{'name': 'Ann', 'adult': True}"])
    assert scores(task, '{"adult": true, "name": "Ann"}', '{"adult": false, "name": "Ann"}') == [1, 0]


@pytest.mark.parametrize(
    ("answers", "right", "wrong"),
    [
        (["2,5"], "It comes to 2.5 in all.", "ANSWER: 25"),
        (["2,5"], "Das sind 2,5 Liter.", "ANSWER: 5"),
        (["2,5"], "ANSWER: 2, 5", "ANSWER: 2"),
        (["2,5", "3.25"], "That is 2.5.", "ANSWER: 25"),
        (["1,250", "2,5"], "ANSWER: 1.25", "ANSWER: 1250"),
        (["1.250", "2,5"], "ANSWER: 1250", "ANSWER: 1.25"),
        (["1,250", "2.5"], "ANSWER: 1250", "ANSWER: 1.25"),
        (["1,250"], "ANSWER: 1250", "ANSWER: 1.25"),
        (["0,125"], "ANSWER: 0.125", "ANSWER: 125"),
        (["1.234,50 €"], "It costs 1234.5 euros.", "ANSWER: 1.2345"),
        (["1\u00a0234"], "ANSWER: 1,234", "ANSWER: 234"),
        (["1.10E+11"], "ANSWER: 110,000,000,000", "ANSWER: 1.1"),
        (["1E-05"], "ANSWER: 0.00001", "ANSWER: 0.0001"),
    ],
)
def test_numbers_as_spreadsheets_write_them(tmp_path, answers, right, wrong):
    assert scores(checked(tmp_path, answers)[0], right, wrong) == [1, 0]


@pytest.mark.parametrize("others", [["5", "6", "n/a"], ["Leeds", "York", "Hull"], ["5", "['a', 'b']"]])
def test_other_rows_do_not_change_how_a_row_is_scored(tmp_path, others):
    number, text, *_ = checked(tmp_path, ["12", "n/a", *others])
    assert scores(number, "ANSWER: 12 apples", "ANSWER: 13") == [1, 0]
    assert scores(text, "ANSWER: N/A", "ANSWER: 0") == [1, 0]
