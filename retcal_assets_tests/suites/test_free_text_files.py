"""How `check` reads prose, chats, logs of requests and plain text."""

import json

import pytest

from retcal_assets.errors import RetcalError
from retcal_assets.suites import Layout, read_task_file
from retcal_assets.suites.plain_text import MOST_PASSAGES
from retcal_assets.suites.production import Production
from retcal_assets.suites.training_rows import turns_of
from retcal_assets.tasks import Message, Prompt

SENTENCE = "You can return any item within thirty days.\n\nWe refund the full price."
ASKED = [{"role": "user", "content": "Can I return it?"}]


def read(path, **layout):
    file = read_task_file(path, Layout(free_text=True, **layout)).with_plain_scorers()
    return [(one.task.prompt.question, one.task.scorer or file.scorer) for _, one in file.located]


def rows(tmp_path, *given):
    (tmp_path / "q.jsonl").write_text("\n".join(map(json.dumps, given)))
    return tmp_path / "q.jsonl"


@pytest.mark.parametrize(
    "row",
    [
        {"messages": [*ASKED, {"role": "assistant", "content": SENTENCE}]},
        {"messages": [*ASKED, {"role": "assistant", "content": "Within a month"}]},
        {
            "conversations": [
                {"from": "human", "value": "Can I return it?"},
                {"from": "gpt", "value": SENTENCE},
            ]
        },
        {"instruction": "Can I return it?", "input": "", "output": SENTENCE},
        {"prompt": "Can I return it?", "response": SENTENCE},
    ],
)
def test_prose_is_scored_by_meaning_and_asked_as_written(tmp_path, row):
    assert read(rows(tmp_path, row)) == [("Can I return it?", "similar")]


@pytest.mark.parametrize(
    ("question", "answer"),
    [
        ("Capital of Peru?", "Lima"),
        ("Count the users.", "SELECT count(*) FROM users WHERE age > 3 AND name IS NOT NULL"),
        ("Sort: pear fig oak elm yew ash bay box fir", "ash bay box elm fig fir oak pear yew"),
    ],
)
def test_what_must_be_exact_stays_so(tmp_path, question, answer):
    assert read(rows(tmp_path, {"question": question, "answer": answer}))[0][1] == "exact"


def test_labels_in_chats_stay_exact(tmp_path):
    chats = [
        {"messages": [{"role": "user", "content": f"Ticket {n}"}, {"role": "assistant", "content": label}]}
        for n, label in enumerate(["card lost", "card late"] * 4)
    ]
    assert {scorer for _, scorer in read(rows(tmp_path, *chats))} == {"exact"}


@pytest.mark.parametrize(
    "row",
    [
        {"messages": ASKED, "model": "m", "temperature": 0.2},
        {"messages": ASKED, "response": {"choices": [{"message": {"content": "Yes"}}]}},
        {"request": {"messages": ASKED}, "response": {"choices": []}},
        {"request": {"body": json.dumps({"messages": ASKED})}},
        {"conversation": ASKED},
        {"instruction": "Can I return it?", "input": ""},
        {"prompt": "Can I return it?", "user_id": 7, "timestamp": "noon"},
    ],
)
def test_a_logged_request_is_a_prompt_without_an_answer(tmp_path, row):
    assert read(rows(tmp_path, row)) == [("Can I return it?", "unscored")]


def test_an_answer_that_may_have_been_missed_is_refused(tmp_path):
    with pytest.raises(RetcalError, match="If it is in result, name its column"):
        read(rows(tmp_path, {"question": "Two and two?", "Result": "4"}))
    with pytest.raises(RetcalError, match="this task has no answer"):
        read(rows(tmp_path, {"question": "Two and two?", "answer": "4"}, {"question": "Three and two?"}))


def test_plain_text_is_read_whole_or_evenly(tmp_path):
    paragraphs = [
        f'# Problem\n\nIn year {n}, "the input, he said, was lost. ' + "It rained on. " * 60 for n in range(9)
    ]
    (tmp_path / "book.md").write_text("\n\n".join(paragraphs))
    tasks = [one.task for _, one in read_task_file(tmp_path / "book.md", Layout(free_text=True)).located]
    assert all(task.prompt.is_plain and task.scorer == "per_byte" for task in tasks)
    assert all(f"year {n}," in " ".join(task.expected for task in tasks) for n in range(9))

    (tmp_path / "long.txt").write_text("".join(f"第{n}章" + "雨" * 300 + "\n\n" for n in range(1000)))
    located = read_task_file(tmp_path / "long.txt", Layout(free_text=True)).located
    assert (len(located), located[-1][1].task.expected[:3]) == (MOST_PASSAGES, "997")


def test_a_code_fence_is_no_prompt(tmp_path):
    (tmp_path / "q.csv").write_text("```csv\nprompt\nHello?\n```\n")
    assert read(tmp_path / "q.csv") == [("Hello?", "unscored")]


def test_a_table_in_a_txt_file_is_still_a_table(tmp_path):
    (tmp_path / "q.txt").write_text("Our quiz\n\nQuestion\tAnswer\nTwo and two?\t4\n")
    assert read(tmp_path / "q.txt")[0][1] == "number"


def test_a_tasks_own_system_message_follows_productions():
    own = Prompt("1", (Message("system", "Be brief."), Message("user", "Hi")))
    assert Production(system="Be kind.").prompt(own).messages[0].content == "Be kind.\n\nBe brief."
    assert Production(system="Be brief.").prompt(own) == own


def test_training_replies_in_a_column_of_any_name_are_read():
    turns = turns_of({"prompt": "Whose is it?", "generations": [{"text": "It is kit@example.org"}]}, "here")
    assert turns[-1].content == "It is kit@example.org"
