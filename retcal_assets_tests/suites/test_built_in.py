from collections import Counter

import pytest

from retcal_assets.errors import RetcalError
from retcal_assets.suites import core13, draw_screens, prompt_hash, starter
from retcal_assets.suites.rng import Rng
from retcal_assets_tests.suites import solvers
from retcal_assets_tests.suites.helpers import draw, owned, suite

TASKS = 2000
SKILLS = [("core13", skill) for skill in core13.SKILLS] + [("starter", skill) for skill in starter.SKILLS]
# The share of tasks that the best constant reply may get. Other skills have dozens of answers or more.
CHANCE = {"verify": 1 / 2, "probe": 1 / 4, "abstain": 1 / 4, "count": 1 / 8, "add": 0.14, "times": 0.09}


@pytest.mark.parametrize(("name", "skill"), SKILLS)
def test_the_prompt_alone_gives_one_answer_and_answers_are_balanced(name, skill):
    tasks = draw(suite(name=name, skills=[skill], size=TASKS)).tasks
    assert len(tasks) == TASKS
    for task in tasks:
        assert getattr(solvers, skill)(task.prompt.question) == [task.expected], task.prompt.question
        assert "ANSWER:" in task.prompt.messages[0].content
    assert max(Counter(task.expected for task in tasks).values()) <= TASKS * CHANCE.get(skill, 0.05)


@pytest.mark.parametrize("skill", ["select", "route", "trace"])
def test_the_answer_has_no_favourite_line(skill):
    lines = Counter()
    for task in draw(suite(skills=[skill], size=800)).tasks:
        lines[[line.split()[1] for line in solvers.listed(task.prompt.question)].index(task.expected)] += 1
    assert max(lines.values()) < 800 * 0.21


@pytest.mark.parametrize(
    ("name", "sha256"),
    [
        ("core13", "7ff022ca67fad7048709f74b4680049232d82283062d0be349f5baa33643fa93"),
        ("starter", "f0c6ea10c889a5611bbf4581374b9bf3448aab9ad2a6fada6edf3faa3d97b431"),
    ],
)
def test_seeds_give_the_screens_of_this_version(name, sha256):
    source = suite(name=name)
    assert source.identity == f"{name}@1"
    assert draw(source, seed=7).sha256 == sha256


def test_core13_gives_every_screen_the_same_mix():
    for screen in draw_screens(suite(), [1, 2], {}, []):
        assert len({task.task_id for task in screen.tasks}) == 104
        for skill in core13.SKILLS:
            tasks = [task for task in screen.tasks if task.skill == skill]
            assert sorted(task.level for task in tasks) == [1, 1, 2, 2, 3, 3, 4, 4]
            assert len({task.vocabulary for task in tasks}) == 6
        assert sum(task.expected == "yes" for task in screen.tasks) == 4


def test_neighbouring_seeds_share_nothing_even_unchecked():
    assert not owned(draw(suite(), 1), "1").keys() & owned(draw(suite(), 2), "2").keys()


def test_starter_yields_200_screens_without_a_repeat():
    screens = draw_screens(suite(name="starter"), range(200), {}, [])
    tasks = [task for screen in screens for task in screen.tasks]
    assert len({task.prompt.question for task in tasks}) == 200 * 104
    assert len({task.prompt.messages[:-2] for task in tasks}) == len(starter.SKILLS)
    assert {task.prompt.prefill for task in tasks} == {"ANSWER:"}
    assert max(len(screen.receipt["redrawn"]) for screen in screens) < 10


@pytest.mark.parametrize("skill", starter.SKILLS)
def test_worked_examples_are_right(skill):
    turns = [message.content for message in starter.make(1, skill, 0, 0).task.prompt.messages[:-2]]
    for question, reply in zip(turns[::2], turns[1::2], strict=True):
        assert getattr(solvers, skill)(question.splitlines()[-1]) == [reply.removeprefix("ANSWER: ")]


def test_a_worked_example_is_never_asked(monkeypatch):
    example = starter.make(1, "add", 0, 0).task.prompt.messages[0].content.splitlines()[-1]
    offers = iter([(example, "0"), ("What is 1 + 1?", "2")])
    monkeypatch.setitem(starter.SKILLS, "add", lambda rng: next(offers))
    assert starter.make(1, "add", 0, 0).task.expected == "2"


def test_settings_change_the_screen_and_its_identity():
    source = suite(skills=["trace", "order"], size=5, instruction="Be brief.", prefill="ANSWER:")
    assert source.identity.startswith("core13@1 size=5 skills=order+trace instruction=")
    tasks = draw(source).tasks
    assert Counter(task.skill for task in tasks) == {"order": 3, "trace": 2}
    assert all(t.prompt.question.endswith("\n\nBe brief.") and t.prompt.prefill == "ANSWER:" for t in tasks)
    assert len({prompt_hash(task.prompt) for task in tasks}) == 5
    assert suite(size=104, skills=sorted(core13.SKILLS)).identity == "core13@1"


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"name": "core14"}, "no built-in suite 'core14'"),
        ({"skills": ["ordre"]}, "'ordre', which core13 lacks. Choose from order"),
        ({"skills": []}, "is empty"),
        ({"size": 12}, "fewer than the suite's 13 skills"),
        ({"size": 10**9}, "at most"),
    ],
)
def test_bad_settings(settings, message):
    with pytest.raises(RetcalError, match=message):
        suite(**settings)


def test_shuffles_are_uniform():
    orders = Counter(tuple(Rng(key).shuffled("abc")) for key in range(6000))
    assert len(orders) == 6
    assert all(900 < count < 1100 for count in orders.values())
