import pytest

from retcal_assets.errors import RetcalError
from retcal_assets_tests.importers.helpers import read, write

LINE = {"id": 1, "text": " 5\n"}


def test_the_reference_runs_agree_with_their_grades(reference):
    def facts(name):
        cells = read(reference / "calibration" / name).cells
        return {(c.arm, c.screen, t.task_id): (t.cap_contact, t.n_tokens) for c in cells for t in c.tasks}

    assert facts("runs") == facts("expected_grades.csv")


def test_the_file_name_gives_screen_and_arm(tmp_path):
    (cell,) = read(write(tmp_path / "seed007_my_arm.jsonl", [LINE])).cells
    (task,) = cell.tasks
    assert (cell.arm, cell.screen, cell.size) == ("my_arm", "007", 1)
    assert (task.task_id, task.completion, task.correct, task.cap_contact) == ("1", " 5\n", None, None)


def test_an_accent_stored_apart_names_the_same_arm(tmp_path):
    lines = [LINE | {"arm": "caf\xe9"}, LINE | {"id": 2, "arm": "cafe\u0301"}]
    (cell,) = read(write(tmp_path / "run.jsonl", lines), screen="1").cells
    assert (cell.arm, cell.size) == ("caf\xe9", 2)


def test_another_name_needs_options(tmp_path):
    line = {"id": "a", "outputs": [{"text": "", "finish_reason": "length"}]}
    path = write(tmp_path / "run.jsonl", [line])
    with pytest.raises(RetcalError, match="Pass --screen"):
        read(path, arm="a")
    (task,) = read(path, arm="a", screen="1").cells[0].tasks
    assert task.cap_contact


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (LINE, "task '1' is repeated"),
        ({"text": "x"}, "(task_)?id is missing"),
        ({"id": 2, "text": None}, "text is wrong"),
        ({"id": 2, "outputs": [{"text": "a"}, {"text": "b"}]}, "there are 2 outputs"),
        ({"id": 2, "text": "", "finish_reason": "abort"}, "task '2' ended in 'abort'"),
    ],
)
def test_refusals(tmp_path, line, message):
    with pytest.raises(RetcalError, match=f"seed1_a.jsonl:2: {message}"):
        read(write(tmp_path / "seed1_a.jsonl", [LINE, line]))


@pytest.mark.parametrize(
    ("fields", "completion"),
    [
        ({"text": None, "reasoning": "ANSWER: 5?"}, "<think>\nANSWER: 5?"),
        ({"outputs": [{"text": "", "reasoning_content": "Hm"}]}, "<think>\nHm"),
        ({"content": "5", "reasoning_content": "Hm"}, "<think>\nHm\n</think>\n\n5"),
        ({"text": "5", "reasoning": {"effort": "low"}, "thinking": True}, "5"),
    ],
)
def test_separate_reasoning_becomes_a_thinking_block(tmp_path, fields, completion):
    (cell,) = read(write(tmp_path / "seed1_a.jsonl", [{"id": 1, **fields}])).cells
    assert cell.tasks[0].completion == completion
