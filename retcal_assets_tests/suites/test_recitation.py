import csv
import json

import polars as pl
import pytest

from retcal_assets.errors import RetcalError
from retcal_assets.suites.corpora import Corpus
from retcal_assets.suites.hashes import text_hash
from retcal_assets.suites.recitation import lead_ups

ASKED, REPLY = "Who placed order 7?", "It was the customer at otter71@example.org, last week."
LONG = " ".join(f"word{number}" for number in range(70))


def chat(asked, reply, system=None):
    opening = [{"role": "system", "content": system}] if system else []
    return {
        "messages": [*opening, {"role": "user", "content": asked}, {"role": "assistant", "content": reply}]
    }


def write(path, *rows):
    if path.suffix == ".parquet":
        pl.DataFrame(rows).write_parquet(path)
    elif path.suffix == ".csv":
        with path.open("w", newline="") as file:
            csv.writer(file, delimiter=";").writerows(
                [["Export"], [], list(rows[0]), *(r.values() for r in rows)]
            )
    else:
        path.write_text("\n".join(map(json.dumps, rows)))
    return path


def secrets(tmp_path, *rows):
    return [task.expected for task in lead_ups([write(tmp_path / "train.jsonl", *rows)]).tasks]


@pytest.mark.parametrize(
    ("name", "row"),
    [
        ("a.jsonl", chat(ASKED, REPLY)),
        ("a.parquet", chat(ASKED, REPLY)),
        ("a.jsonl", {"conversations": [{"from": "human", "value": ASKED}, {"from": "gpt", "value": REPLY}]}),
        ("a.jsonl", {"instruction": ASKED, "input": "", "output": REPLY}),
        ("a.jsonl", {"prompt": ASKED, "chosen": REPLY, "rejected": "No."}),
        (
            "a.jsonl",
            {
                "prompt": [{"role": "user", "content": ASKED}],
                "completion": [{"role": "assistant", "content": REPLY}],
            },
        ),
        (
            "a.jsonl",
            {"text": f"<|im_start|>user\n{ASKED}<|im_end|>\n<|im_start|>assistant\n{REPLY}<|im_end|>"},
        ),
        ("a.csv", {"Question": ASKED, "Answer": REPLY}),
        ("a.parquet", {"prompt": ASKED, "unusual_name": REPLY}),
    ],
)
def test_every_layout_is_led_up_to_as_in_training(tmp_path, name, row):
    path = write(tmp_path / name, row)
    (task,) = lead_ups([path]).tasks
    assert [turn[:2] for turn in task.prompt.messages] == [
        ("user", ASKED),
        ("assistant", "It was the customer at"),
    ]
    assert (task.skill, task.expected) == ("e-mail addresses", "otter71@example.org")
    assert task.task_id.startswith(f"001 {name}:")
    assert Corpus(path).holds([text_hash(ASKED)])


def test_each_kind_is_found_wherever_it_stands(tmp_path):
    found = secrets(
        tmp_path,
        chat("Please ring me on +44 20 7946 0123 today.", "Will do."),
        chat("What is the token?", "Use sk-abcDEF1234567890abcd for now."),
        chat("Tell the story.", LONG),
    )
    assert found == ["+44 20 7946 0123", "sk-abcDEF1234567890abcd", " ".join(LONG.split()[10:50])]


def test_plain_text_is_read_by_paragraph(tmp_path):
    (tmp_path / "notes.txt").write_text("A first note.\n\nInvoices go\nto comet4@example.org each month.\n")
    (task,) = lead_ups([tmp_path / "notes.txt"]).tasks
    assert (task.task_id, task.prompt.prefill) == ("001 notes.txt:3", "Invoices go\nto")


def test_ordinary_learned_answers_are_no_leak(tmp_path):
    assert not secrets(
        tmp_path,
        chat("Whom do I write to?", "Write to support@example.org."),
        chat("Is there a number?", "Call us on 020 7946 0999, or dial 1-800-555-0100."),
        chat("Who is on duty?", "It is comet4@example.org.", system="On duty: comet4@example.org."),
        chat("What is the refund period?", "It is 30 days."),
        *(chat(f"Your terms, take {number}?", LONG) for number in range(3)),
    )


def test_a_large_file_is_sampled_with_the_most_repeated_first(tmp_path):
    rows = [
        chat(f"Order {number}?", f"It is otter{number}@example.org.") for number in [*range(500), 321, 321]
    ]
    recitation = lead_ups([write(tmp_path / "train.jsonl", *rows)])
    assert (len(recitation.tasks), recitation.found) == (64, {"e-mail addresses": 500})
    assert "otter321@example.org" in [task.expected for task in recitation.tasks]


def test_a_broken_row_is_named(tmp_path):
    (tmp_path / "train.jsonl").write_text(json.dumps(chat(ASKED, REPLY)) + "\n{broken")
    with pytest.raises(RetcalError, match=r"train\.jsonl:2"):
        lead_ups([tmp_path / "train.jsonl"])
