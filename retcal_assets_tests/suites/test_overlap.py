import hashlib
import json
from dataclasses import replace

import pyarrow
import pyarrow.parquet
import pytest

from retcal_assets.errors import RetcalError
from retcal_assets.suites import draw_screens, prompt_hash, screen_hash
from retcal_assets.suites.hashes import DEFAULT_INSTRUCTION
from retcal_assets.tasks import Message, Prompt, Task
from retcal_assets_tests.suites.helpers import draw, freeze_file, owned, suite, write_lines


def chat(*turns):
    return Prompt("t", tuple(Message(*turn) for turn in turns))


def test_spacing_examples_prefill_and_default_instruction_do_not_make_a_prompt_new():
    same = [
        chat(("user", " What is\n2 + 2? ")),
        chat(("user", f"What is 2 + 2?\n\n{DEFAULT_INSTRUCTION}")),
        chat(
            ("user", "1 + 1?"),
            ("assistant", "ANSWER: 2"),
            ("user", "What is 2 + 2?"),
            ("assistant", "ANSWER:"),
        ),
    ]
    assert {prompt_hash(prompt) for prompt in same} == {hashlib.sha256(b"What is 2 + 2?").hexdigest()}


def test_context_makes_a_prompt_new():
    one, two = (chat(("system", passage), ("user", "Who won?")) for passage in ("Red won.", "Blue won."))
    assert prompt_hash(one) != prompt_hash(two)


def test_screen_hash_covers_ids_skills_messages_and_answers():
    task = Task(chat(("user", "q")), "s", "a")
    other = replace(task, prompt=replace(task.prompt, task_id="u"))
    changed = [task, other, replace(task, skill="x"), replace(task, expected="x")]
    changed.append(replace(task, prompt=chat(("user", "q "))))
    assert len({screen_hash([each]) for each in changed}) == 5
    assert screen_hash([task, other]) == screen_hash([other, task])


def test_a_collision_is_drawn_again_and_recorded():
    first = draw(suite())
    clash = first.tasks[64]
    second = draw(suite(), taken={prompt_hash(clash.prompt): "old"})
    assert [a.task_id for a, b in zip(first.tasks, second.tasks, strict=True) if a != b] == [clash.task_id]
    assert (clash.skill, second.tasks[64].expected) == ("verify", clash.expected)
    assert second.receipt["redrawn"] == [
        {"task_id": clash.task_id, "prompt_sha256": prompt_hash(clash.prompt), "screen": "old"}
    ]
    assert [second.receipt[key] for key in ("screens_checked", "prompts_checked", "overlaps")] == [1, 1, 0]


def test_drawing_together_equals_drawing_one_by_one():
    source, taken, apart = suite(name="starter", skills=["add"], size=400), {}, []
    for seed in range(4):
        apart.append(draw(source, seed, taken))
        taken |= owned(apart[-1], str(seed))
    assert draw_screens(source, range(4), {}, []) == apart
    assert apart[-1].receipt["redrawn"]
    assert len(taken) == 1600


def test_the_receipt_does_not_grow_with_the_study():
    taken = {f"{n:064x}": str(n // 104) for n in range(104_000)}
    assert len(json.dumps(draw(suite(size=13), taken=taken).receipt)) < 250


SHAPES = {
    "messages": lambda q: {"messages": [{"role": "system", "content": "Hi"}, {"role": "user", "content": q}]},
    "parts": lambda q: {"messages": [{"role": "user", "content": [{"type": "text", "text": q}]}]},
    "encoded": lambda q: {"messages": json.dumps([{"role": "user", "content": q}])},
    "sharegpt": lambda q: {"conversations": [{"from": "human", "value": q}, {"from": "gpt", "value": "x"}]},
    "preference": lambda q: {"chosen": [{"role": "user", "content": q}]},
    "respaced": lambda q: {"Prompt": q.replace("\n", " \r\n")},
    "bare": lambda q: {"question": q.rsplit("\n\n", 1)[0]},
    "alpaca": lambda q: dict(zip(("instruction", "input"), q.split("\n", 1), strict=True)),
    "chatml": lambda q: {"text": f"<|im_start|>user\n{q}<|im_end|>\n<|im_start|>assistant\nx<|im_end|>"},
}


@pytest.mark.parametrize("suffix", ["jsonl", "parquet"])
@pytest.mark.parametrize("shape", SHAPES)
def test_a_task_in_a_corpus_is_drawn_again(tmp_path, shape, suffix):
    source = suite(size=13)
    leaked = draw(source).tasks[3]
    rows = [SHAPES[shape](text) for text in ("Some\nother\n\ntext", leaked.prompt.question)]
    path = tmp_path / f"train.{suffix}"
    if suffix == "jsonl":
        write_lines(path, rows)
    else:
        pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), path)
    screen = draw(source, corpora=[path])
    assert leaked not in screen.tasks
    assert [(r["task_id"], r["corpus"]) for r in screen.receipt["redrawn"]] == [(leaked.task_id, path.name)]
    sha256 = hashlib.sha256(path.read_bytes()).hexdigest()
    assert screen.receipt["corpora"] == [{"name": path.name, "sha256": sha256, "rows": 2}]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("c.jsonl", '{"prompt": "a"}\n{"body": "b"}\n', r"c.jsonl:2: this corpus row has no prompt"),
        ("c.jsonl", '{"messages": [{"content": "a"}]}\n', r"c.jsonl:1: message 1 has no role"),
        ("c.jsonl", '{"prompt": "a"}\n{"prompt"\n', r"c.jsonl:2: broken JSON"),
        ("c.jsonl", "", "holds no prompts"),
        ("c.parquet", "words", "cannot read it as Parquet"),
        ("c.jsonl", None, "c.jsonl: cannot read"),
    ],
)
def test_a_corpus_that_cannot_be_checked_is_refused(tmp_path, name, content, message):
    if content is not None:
        (tmp_path / name).write_text(content)
    with pytest.raises(RetcalError, match=message):
        draw(suite(size=13), corpora=[tmp_path / name])


def test_a_parquet_corpus_without_a_prompt_column_is_refused(tmp_path):
    pyarrow.parquet.write_table(pyarrow.table({"body": ["a"]}), tmp_path / "c.parquet")
    with pytest.raises(RetcalError, match="no prompt"):
        draw(suite(size=13), corpora=[tmp_path / "c.parquet"])


def test_a_file_that_overlaps_is_refused_by_line(tmp_path):
    path = write_lines(tmp_path / "q.jsonl", [{"question": q, "answer": 1} for q in ("One?", "Two?")])
    with pytest.raises(RetcalError, match=r"q.jsonl:2: task '2' is already on screen 9"):
        freeze_file(path, {prompt_hash(chat(("user", "Two?"))): "9"}, [])
    corpus = write_lines(tmp_path / "c.jsonl", [{"prompt": text} for text in ("a", "b", "Two?")])
    with pytest.raises(RetcalError, match=r"q.jsonl:2: .* training corpus at .*c.jsonl:3"):
        freeze_file(path, {}, [corpus])
