import logging
from datetime import date

import polars as pl
import pytest

from retcal_assets.errors import RetcalError
from retcal_assets_tests.suites.helpers import read_tasks, suite, write_lines, write_workbook

ROW = {"question": "Who left first, according to the memo?", "answer": "B"}
USER = {"role": "user", "content": "Who left first, Ada or Bo?"}
CHAT = {"messages": [USER], "answer": "Bo"}
TALE = "Bo left at noon, and Ada at one."


@pytest.fixture
def warnings(caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("retcal_assets"), "propagate", True)
    return caplog


def read(tmp_path, *rows):
    return read_tasks(write_lines(tmp_path / "q.jsonl", rows))


@pytest.mark.parametrize(
    ("row", "named"),
    [
        (ROW | {"Option 1": "+", "Option 3": "-"}, "option_1, option_3"),
        (ROW | {"alternatives": ["Ada", "Bo"]}, "alternatives"),
        (ROW | {"Premise": TALE}, "premise"),
        (ROW | {"memo": TALE}, "memo"),
        (ROW | {"data": {"passages": [TALE]}}, "data.passages"),
        (ROW | {"image_2": "door.png"}, "image_2"),
        (CHAT | {"context": TALE}, "context"),
        (CHAT | {"messages": [USER | {"tools": "clock"}]}, "messages.tools"),
        (CHAT | {"messages": [USER | {"tool_calls": [{"id": "x"}]}]}, "messages.tool_calls"),
        (
            CHAT | {"messages": [USER | {"content": [{"text": "Who?", "image_url": "x"}]}]},
            "messages.image_url",
        ),
    ],
)
def test_what_the_model_needs_is_refused(tmp_path, row, named):
    with pytest.raises(RetcalError, match=f"q.jsonl:2: the model would not see {named}\\."):
        read(tmp_path, {"question": "First?", "answer": 1}, row)


@pytest.mark.parametrize(
    ("row", "extra"),
    [
        (ROW, {"source": "A book of riddles", "difficulty": "hard", "solution": TALE}),
        (ROW, {"geschichte": TALE, "num_choices": 2, "document": "a.pdf", "system": "nervous"}),
        (ROW, {"target": "Bo", "meta": {"author": "A. N. Other"}, "text": f"{ROW['question']} It was Bo."}),
        ({"question": "Three plus four?", "answer": 7}, {"a": 3, "b": 4}),
    ],
)
def test_other_columns_change_nothing_and_are_named(tmp_path, warnings, row, extra):
    plain = read(tmp_path, row | {"tools": [], "story": None})
    assert not warnings.text
    assert read(tmp_path, row | extra) == plain
    assert f"not read: {', '.join(extra)}." in warnings.text


@pytest.mark.parametrize(
    ("column", "value", "form"),
    [
        ("added", date(2025, 3, 9), 14),
        ("history", date(2025, 3, 9), "d-mmm"),
        ("system", 0.75, "# ?/?"),
        ("weight", 2 / 3, "General"),
        ("length", "=LEN(B2)", "General"),
    ],
)
def test_an_unread_cell_of_a_workbook_may_have_any_format(tmp_path, warnings, column, value, form):
    assert read_tasks(write_workbook(tmp_path / "q.xlsx", ROW, column, value, form)) == read(tmp_path, ROW)
    assert f"not read: {column}." in warnings.text


@pytest.mark.parametrize(
    ("column", "value", "message"),
    [
        ("premise", TALE, "would not see premise"),
        ("story", "=Z1", "A2 was never calculated"),
        ("option_1", date(2025, 3, 9), "cannot tell how cell A2 is shown"),
    ],
)
def test_a_needed_cell_of_a_workbook_is_refused(tmp_path, column, value, message):
    with pytest.raises(RetcalError, match=message):
        read_tasks(write_workbook(tmp_path / "q.xlsx", ROW, column, value, 14))


def test_a_system_column_reaches_the_model(tmp_path):
    system = {"role": "system", "content": "Be brief."}
    for row in (ROW, CHAT, CHAT | {"messages": [system, USER]}):
        (task,) = read(tmp_path, row | {"system": "Be brief."})
        assert task.prompt.chat()[:-1] == [system]
    with pytest.raises(RetcalError, match="different system messages"):
        read(tmp_path, CHAT | {"messages": [system, USER], "system_prompt": "Rhyme"})


def test_a_question_given_twice_must_agree(tmp_path):
    assert read(tmp_path, ROW | {"problem": ROW["question"]}) == read(tmp_path, ROW)
    with pytest.raises(RetcalError, match="more than one column is called answer"):
        read(tmp_path, ROW | {"Answer": "A"})
    with pytest.raises(RetcalError, match="more than one column is called skill"):
        read(tmp_path, ROW | {"skill": "sums", "Skill": "facts"})


def test_a_decimal_answer_keeps_its_digits_and_is_named(tmp_path, warnings):
    frame = pl.DataFrame({"question": ["A tenth?"], "answer": [0.1]}, schema_overrides={"answer": pl.Float32})
    frame.with_columns(made=pl.lit(1).cast(pl.Datetime("ns"))).write_parquet(tmp_path / "q.parquet")
    assert read_tasks(tmp_path / "q.parquet")[0].expected == "0.1"
    assert "row 1: the answer is a decimal number, which is graded as '0.1'" in warnings.text


def test_skills_that_look_alike_are_named(tmp_path, warnings):
    read(tmp_path, CHAT | {"skill": "memos"}, ROW | {"skill": "Memos."})
    assert "q.jsonl:2: the skills 'memos' and 'Memos.' look alike" in warnings.text


def test_text_beside_a_timestamp_is_not_lost(tmp_path):
    data = pl.struct(story=pl.lit(TALE), made=pl.lit(0).cast(pl.Datetime("ns")))
    pl.DataFrame([ROW]).with_columns(data=data).write_parquet(tmp_path / "q.parquet")
    with pytest.raises(RetcalError, match=r"would not see data\.story"):
        read_tasks(tmp_path / "q.parquet")


def test_an_answer_that_no_reply_can_hold_is_refused(tmp_path):
    with pytest.raises(RetcalError, match="cannot be graded"):
        read(tmp_path, ROW | {"answer": "<think>"})


def test_pools_and_generators_follow_the_same_rules(tmp_path, warnings):
    pl.DataFrame([ROW | {"memo": TALE}]).write_parquet(tmp_path / "pool.parquet")
    with pytest.raises(RetcalError, match="row 1: the model would not see memo"):
        suite(tmp_path, pool="pool.parquet", size=1)
    rows = {"noted": ROW | {"mood": "calm"}, "told": ROW | {"memo": TALE}}
    (tmp_path / "own.py").write_text("".join(f"def {n}(rng, skill): return {r}\n" for n, r in rows.items()))
    suite(tmp_path, generator="own:noted")
    assert "own:noted: these columns are not read: mood." in warnings.text
    with pytest.raises(RetcalError, match="would not see memo"):
        suite(tmp_path, generator="own:told")


@pytest.mark.parametrize(("beside", "warned"), [("0", False), ("Ann has two pears.", True)])
def test_text_under_no_header_is_named_and_a_row_number_is_not(retcal, tmp_path, beside, warned):
    (quiz := tmp_path / "quiz.csv").write_text(f",question,answer\n{beside},How many pears?,2\n")
    retcal("init")
    assert ("not read: without_a_header" in retcal("screen", "add", quiz).err) == warned
