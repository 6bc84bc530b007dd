"""Files laid out as public benchmarks and teams lay theirs out. The rows are invented."""

import csv
import json
from dataclasses import replace

import polars as pl
import pytest

from retcal_assets.errors import RetcalError
from retcal_assets.scoring import grade_task
from retcal_assets.suites import Layout, read_task_file
from retcal_assets_tests.suites.helpers import read_tasks, write_lines

FRUIT = ["Slate", "Pear", "Tin", "Wool"]
LETTERED = "Which is a fruit?\nA. Slate\nB. Pear\nC. Tin\nD. Wool"
ASKED = {"question": "Which is a fruit?"}
USER = {"role": "user", "content": "Rain in Oslo?"}
CALL = {"name": "weather", "arguments": {"city": "Oslo"}}
TOOL = {"name": "weather", "parameters": {"type": "object", "properties": {"city": {"type": "string"}}}}
# The row, what the model must see, the scorer, a right reply and a wrong one.
LAYOUTS = {
    "gsm8k": (
        {"question": "Two crates of 600 pears?", "answer": "2*600=<<2*600=1200>>1200\n#### 1,200"},
        *("Two crates", "number", "That makes 1200 pears.", "That makes 600."),
    ),
    "mmlu": (ASKED | {"subject": "food", "choices": FRUIT, "answer": 1}, LETTERED, "choice", "B. Pear", "A"),
    "mmlu_pro": (
        ASKED
        | {
            "question_id": 7,
            "options": FRUIT,
            "answer": "B",
            "answer_index": 1,
            "cot_content": "",
            "src": "x",
        },
        *(LETTERED, "choice", "The answer is (B).", "The answer is (C)."),
    ),
    "columns": (
        ASKED | dict(zip("ABCD", FRUIT, strict=True)) | {"Answer": "b"},
        LETTERED,
        "choice",
        "Pear",
        "Tin",
    ),
    "arc": (
        ASKED | {"id": "m1", "choices": {"text": FRUIT, "label": [*"1234"]}, "answerKey": "2"},
        *(LETTERED, "choice", "ANSWER: B", "ANSWER: B or C"),
    ),
    "aqua": (
        ASKED
        | {"options": [f"{a}){b}" for a, b in zip("ABCD", FRUIT, strict=True)]}
        | {"rationale": "It grows on a tree.\nAnswer is B", "correct": "B"},
        *(LETTERED, "choice", "**B**", "D"),
    ),
    "svamp": (
        {"ID": "chal-1", "Body": "A crate holds 9 pears and 2 are eaten", "Question": "How many stay?"}
        | {"Equation": "( 9.0 - 2.0 )", "Answer": 7.0, "Type": "Subtraction"},
        *("2 are eaten\n\nHow many stay?", "number", "7 pears stay.", "11 pears stay."),
    ),
    "aime": (
        {
            "ID": "I-4",
            "Problem": r"Find $m+n$, where $\frac{m}{n}=\frac{6}{68}$.",
            "Solution": r"So \boxed{037}",
        }
        | {"Answer": "037"},
        *("Find $m+n$", "math", r"Thus $m+n = \boxed{37}$.", r"\boxed{74}"),
    ),
    "math": (
        {
            "problem": "Halve one.",
            "level": "Level 1",
            "type": "Algebra",
            "solution": r"It is $\boxed{\frac12}$.",
        },
        *("Halve one.", "math", "ANSWER: 0.5", "ANSWER: 2"),
    ),
    "aliases": (
        {"question": "Largest city?", "answer": {"value": "New York", "aliases": ["NYC", "New York City"]}},
        *("Largest city?", "exact", "nyc.", "York"),
    ),
    "evals": (
        {"input": [{"role": "system", "content": "Be brief."}, USER], "ideal": ["No", "Dry"]},
        *("Be brief.\nRain in Oslo?", "exact", "Dry", "Wet"),
    ),
    "tools": (
        {"messages": [USER], "tools": [TOOL], "answer": json.dumps(CALL)},
        *("Rain in Oslo?", "tool_call", f"<tool_call>{json.dumps(CALL)}</tool_call>", "It is dry."),
    ),
    "json": (
        {"question": "Ann, 30, as JSON.", "answer": {"name": "Ann", "age": 30}},
        *("Ann, 30", "json", '```json\n{"age": 30, "name": "Ann"}\n```', '{"name": "Ann", "age": "30"}'),
    ),
    "regex": (
        {"question": "Give a postcode.", "answer": r"\b\d{5}\b", "scorer": "Regex"},
        *("Give a postcode.", "regex", "Try 10115.", "Try 101."),
    ),
}


def only_task(path, **layout):
    read = read_task_file(path, Layout(**layout))
    ((_, candidate),) = read.located
    return replace(candidate.task, scorer=candidate.task.scorer or read.scorer)


@pytest.mark.parametrize("name", LAYOUTS)
def test_it_loads_with_no_options(tmp_path, name):
    row, seen, scorer, right, wrong = LAYOUTS[name]
    task = only_task(write_lines(tmp_path / "q.jsonl", [row]))
    assert seen in "\n".join(message.content for message in task.prompt.messages)
    assert (task.scorer, grade_task(right, task).score, grade_task(wrong, task).score) == (scorer, 1, 0)
    (tmp_path / "list.json").write_text(json.dumps([row], indent=1))
    pl.DataFrame([row]).write_parquet(tmp_path / "q.parquet")
    assert only_task(tmp_path / "list.json") == only_task(tmp_path / "q.parquet") == task


def test_a_table_without_a_header_and_a_list_in_a_cell(tmp_path):
    for name, rows in {
        "bare": [[ASKED["question"], *FRUIT, "B"]],
        "listed": [["question", "choices", "answer"], [ASKED["question"], str(FRUIT), "Pear"]],
    }.items():
        with (tmp_path / f"{name}.csv").open("w", newline="") as file:
            csv.writer(file).writerows(rows)
        task = only_task(tmp_path / f"{name}.csv")
        assert (task.prompt.question.startswith(LETTERED), task.expected) == (True, "B")


def test_examples_in_a_document(tmp_path):
    examples = [{"input": "Which?\nOptions:\n(A) x\n(B) y", "target": "(B)"}]
    (path := tmp_path / "hard.json").write_text(json.dumps({"canary": "text", "examples": examples}))
    assert [grade_task(reply, only_task(path)).score for reply in ("So the answer is (B).", "B", "(A)")] == [
        1,
        1,
        0,
    ]


@pytest.mark.parametrize(("answers", "letters"), [([0, 1], "AB"), ([1, 4], "AD"), (["Tin", "Wool"], "CD")])
def test_one_reading_of_the_answers_holds_for_the_file(tmp_path, answers, letters):
    rows = [{"question": f"Q{n}?", "choices": FRUIT, "answer": answer} for n, answer in enumerate(answers)]
    assert "".join(task.expected for task in read_tasks(write_lines(tmp_path / "q.jsonl", rows))) == letters


def test_the_last_turn_is_the_answer_only_when_asked(tmp_path):
    calls = [{"type": "function", "function": CALL | {"arguments": json.dumps(CALL["arguments"])}}]
    row = {"messages": [USER, {"role": "assistant", "content": None, "tool_calls": calls}], "tools": [TOOL]}
    assert only_task(write_lines(tmp_path / "calls.jsonl", [row]), last_turn=True).scorer == "tool_call"
    path = write_lines(tmp_path / "q.jsonl", [{"messages": [USER, {"role": "assistant", "content": "No"}]}])
    with pytest.raises(RetcalError, match="add --last-turn"):
        read_tasks(path)
    (task,) = read_tasks(path, last_turn=True)
    assert (task.prompt.chat(), task.expected) == ([USER], "No")


def test_screen_add_maps_columns_drops_repeats_and_shows_a_task(retcal, tmp_path):
    (path := tmp_path / "faq.csv").write_text(
        "Ticket;Customer says;Team\n1;Bill \x1b[2J?;billing\n2;Bill \x1b[2J?;billing\n3;Late;post\n"
    )
    retcal("init")
    assert "--column question=NAME" in retcal.refuses("screen", "add", path)
    assert "no column tem" in retcal.refuses(
        "screen", "add", path, "--column", "question=Customer says", "--column", "answer=Tem"
    )
    added = retcal(
        "screen",
        "add",
        path,
        "--column",
        "question=Customer says",
        "--column",
        "answer=Team",
        "--scorer",
        "exact",
    )
    assert "1 repeated questions are used once" in added.err
    assert (
        "has 2 tasks" in added.out,
        "Answer: billing\n  Scorer: exact" in added.out,
        "\x1b" in added.out,
    ) == (True, True, False)
