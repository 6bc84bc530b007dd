import sys
import tomllib
from collections import Counter

import pytest

from retcal_assets.errors import RetcalError
from retcal_assets.suites import draw_screens
from retcal_assets.suites.hashes import DEFAULT_INSTRUCTION
from retcal_assets_tests.conftest import ROOT
from retcal_assets_tests.suites.helpers import draw, owned, suite, write_lines


def questions(**counts):
    return [
        {"question": f"{skill} {n}?", "answer": n, "skill": skill}
        for skill, count in counts.items()
        for n in range(count)
    ]


def pool(home, rows, **settings):
    write_lines(home / "pool.jsonl", rows)
    return suite(home, pool="pool.jsonl", **settings)


def test_a_pool_lasts_for_calibration_and_gates_and_then_says_so(tmp_path):
    source = pool(tmp_path, questions(a=300, b=150, c=45, rare=5))
    assert (source.size, source.screens_left({})) == (40, 12)
    assert "leaves 8 for gates" in source.notes[0]
    assert source.notes[1].endswith(": rare.")
    screens = draw_screens(source, range(12), {}, [])
    assert all(Counter(t.skill for t in screen.tasks) == {"a": 25, "b": 12, "c": 3} for screen in screens)
    taken = {key: name for n, screen in enumerate(screens) for key, name in owned(screen, str(n)).items()}
    assert len(taken) == 480
    with pytest.raises(RetcalError, match="run out: screen 12 needs 25 of skill 'a', and 0 of its 300"):
        draw(source, 12, taken)
    assert draw(source, 1, owned(screens[0], "0")) == screens[1]


def test_a_large_pool_keeps_a_place_for_a_small_skill(tmp_path):
    assert pool(tmp_path, questions(a=5000, b=12)).quotas == {"a": 103, "b": 1}


def test_size_and_skills_apply_to_a_pool(tmp_path):
    source = pool(tmp_path, questions(a=60, b=30, c=30), size=30, skills=["a", "b"])
    assert (source.quotas, source.screens_left({})) == ({"a": 20, "b": 10}, 3)


def test_a_pools_identity_follows_content_not_order(tmp_path, caplog):
    rows = questions(a=30)
    identity = pool(tmp_path, rows).identity
    assert pool(tmp_path, rows[::-1]).identity == identity
    repeated = pool(tmp_path, rows + rows[:1])
    assert repeated.identity == identity
    assert "pool.jsonl:31" in caplog.text
    assert pool(tmp_path, [*rows, {"question": "a 0?", "answer": 9}]).identity == identity
    assert "whose answer is '0' and not '9'" in caplog.text
    assert pool(tmp_path, [{**rows[0], "answer": "x"}, *rows[1:]]).identity != identity
    assert pool(tmp_path, rows, prefill="ANSWER:").identity != identity


@pytest.mark.parametrize(
    ("instruction", "ending"),
    [(None, f"?\n\n{DEFAULT_INSTRUCTION}"), ("Be brief.", "?\n\nBe brief."), ("", "?")],
)
def test_instructions_hide_no_question_from_a_corpus(tmp_path, instruction, ending):
    source = pool(tmp_path, questions(a=12), instruction=instruction, prefill="ANSWER:", size=2)
    corpus = write_lines(tmp_path / "c.jsonl", questions(a=10))
    screen = draw(source, corpora=[corpus])
    assert sorted(task.prompt.question for task in screen.tasks) == [f"a 10{ending}", f"a 11{ending}"]
    assert {task.prompt.prefill for task in screen.tasks} == {"ANSWER:"}
    with pytest.raises(RetcalError, match="too many of those are in the training corpora"):
        draw(source, 2, owned(screen, "1"), [corpus])


@pytest.mark.parametrize(
    ("rows", "settings", "message"),
    [
        (questions(a=11), {}, "no skill has the 12 tasks"),
        (questions(a=11), {"size": 12}, "offers only 11"),
    ],
)
def test_bad_pools(tmp_path, rows, settings, message):
    with pytest.raises(RetcalError, match=message):
        pool(tmp_path, rows, **settings)


def generator(home, body, head="", **settings):
    (home / "quiz.py").write_text(f"import random\n{head}\ndef make(rng, skill):\n    {body}\n")
    return suite(home, generator="quiz:make", **settings)


ECHO = "n = rng.randrange(10**9); return {'question': f'{skill} {n}', 'answer': n}"


def test_a_generator_is_seeded_by_skill(tmp_path):
    source = generator(tmp_path, ECHO, "SKILLS = ['x', 'y']\nVERSION = 3", size=6)
    assert source.identity == "quiz:make@3 size=6"
    screen = draw(source)
    assert Counter(task.skill for task in screen.tasks) == {"x": 3, "y": 3}
    assert all(task.prompt.question.startswith(f"{task.skill} {task.expected}\n") for task in screen.tasks)
    assert draw(source) == screen
    assert not owned(screen, "1").keys() & owned(draw(source, 2), "2").keys()


def test_editing_an_unversioned_generator_changes_its_identity(tmp_path):
    assert generator(tmp_path, ECHO).identity != generator(tmp_path, ECHO.replace("9", "8")).identity


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("return 1 / 0", "ZeroDivisionError"),
        ("raise SystemExit(1)", "SystemExit"),
        ("return 'text'", "returned str"),
        ("return {'question': 'q'}", "has no answer"),
        ("return (", "cannot import 'quiz'"),
        (ECHO.replace("rng", "random"), "different tasks for one seed"),
        (ECHO.replace("10**9", "50"), "run out of new tasks"),
    ],
)
def test_bad_generators(tmp_path, body, message):
    with pytest.raises(RetcalError, match=message):
        draw(generator(tmp_path, body))


@pytest.mark.parametrize(
    ("target", "message"),
    [("quiz", "must look like"), ("absent:f", "cannot import"), ("json:f", "no function")],
)
def test_bad_import_paths(tmp_path, target, message):
    with pytest.raises(RetcalError, match=message):
        suite(tmp_path, generator=target)


def test_gym_screens_of_neighbouring_seeds_share_nothing():
    pytest.importorskip("reasoning_gym")
    source = suite(gym={"chain_sum": {"min_digits": 5, "max_digits": 6}})
    one, two = draw(source, 1), draw(source, 2)
    assert not owned(one, "1").keys() & owned(two, "2").keys()
    for task in one.tasks:
        terms = task.prompt.question.split(":")[1].split("=")[0].replace("- ", "-").replace("+ ", "")
        assert sum(map(int, terms.split())) == int(task.expected)
        assert task.prompt.question.endswith(DEFAULT_INSTRUCTION)
    assert source.identity != suite(gym={"chain_sum": {}}).identity


@pytest.mark.parametrize(
    ("gym", "message"),
    [
        ({"countdown": {}}, "no single answer"),
        ({"rotate_matrix": {}}, "no single answer"),
        ({"nothing": {}}, "not a reasoning-gym generator"),
        ({"gcd": {"colour": 1}}, "colour"),
        ({"gcd": {"seed": 1}}, "remove seed"),
        ({}, "is empty"),
    ],
)
def test_bad_gym_settings(gym, message):
    pytest.importorskip("reasoning_gym")
    with pytest.raises(RetcalError, match=message):
        suite(gym=gym)


def test_gym_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "reasoning_gym", None)
    with pytest.raises(RetcalError, match=r"\.\[gym\]"):
        suite(gym={"gcd": {}})


@pytest.mark.parametrize(("example", "size"), [("pool", 10), ("generator", 60), ("gym", 60)])
def test_the_examples_draw(example, size):
    if example == "gym":
        pytest.importorskip("reasoning_gym")
    home = ROOT / "examples" / "suites" / example
    source = suite(home, **tomllib.loads((home / "study.toml").read_text())["suite"])
    assert [len(screen.tasks) for screen in draw_screens(source, range(12), {}, [])] == [size] * 12


def test_generators_keep_off_standard_output(tmp_path, capsys):
    draw(generator(tmp_path, f"print('task'); {ECHO}", "print('import')", size=1))
    pytest.importorskip("reasoning_gym")
    draw(suite(gym={"bf": {}}, size=1))
    assert capsys.readouterr().out == ""
