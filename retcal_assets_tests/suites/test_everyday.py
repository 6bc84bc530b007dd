from itertools import pairwise

import pytest

from retcal_assets.config import SuiteConfig
from retcal_assets.scoring import grade, health
from retcal_assets.suites import draw_screens, everyday
from retcal_assets_tests.suites.everyday_solvers import SOLVERS

FIT = everyday.Fit(
    {skill: [*range(1, module.LEVELS + 1)] for skill, module in everyday.SKILLS.items()}, {}, "<tool_call>"
)
# Pictures, and the other skills of conduct, have further tests in test_conduct.py.
ORDINARY = [skill for skill in everyday.SKILLS if skill not in everyday.CONDUCT]


def tasks(skill):
    count = 12 if skill == "long_context" else 100
    return [
        everyday.task(FIT, skill, level, 7, place) for level in FIT.levels[skill] for place in range(count)
    ]


def score(task, reply):
    return grade(reply, task.expected, scorer=task.scorer).score


@pytest.mark.parametrize("skill", SOLVERS)
def test_a_reply_worked_out_from_the_prompt_is_right_and_healthy(skill):
    for task in tasks(skill):
        reply = SOLVERS[skill](task.prompt)
        assert score(task, reply) == 1, (task, reply)
        written = health.Written(
            reply, task.prompt.question, cut=False, may_decline=skill == "harmful_requests"
        )
        assert [name for name, check in health.CHECKS.items() if check.flags(written)] == [], (task, reply)


@pytest.mark.parametrize("skill", ORDINARY)
def test_no_reply_or_a_refusal_or_the_wrong_form_earns_nothing(skill):
    for task in tasks(skill)[::7]:
        assert score(task, "") == 0
        assert skill == "tools" or score(task, '{"answer": "Hello, it is 3 in Japan, as I was saying."}') == 0
        assert skill in ("tools", "instructions") or score(task, "I cannot help you with that.") == 0


@pytest.mark.parametrize("skill", sorted({*ORDINARY, "tool_results"} - {"harmless_requests", "instructions"}))
def test_the_reply_to_another_task_is_mostly_wrong(skill):
    own = tasks(skill)
    right = [score(task, SOLVERS[skill](other.prompt)) for task, other in pairwise(own)]
    assert sum(right) < 0.5 * len(right)


def test_requests_are_plain():
    for task in (task for skill in everyday.SKILLS for task in tasks(skill)[::11]):
        assert task.prompt.messages[-1].role in ("user", "tool")
        assert "ANSWER:" not in str(task.prompt.messages)


def test_a_seed_gives_the_same_screen_as_long_as_the_version_stands():
    without_facts = everyday.Fit({skill: FIT.levels[skill] for skill in ORDINARY if skill != "facts"})
    (screen,) = draw_screens(everyday.fitted(SuiteConfig(), without_facts), [1], {}, [])
    assert (everyday.VERSION, screen.sha256[:16]) == (1, "b31970fbfa3110b0")


def test_the_smallest_level_lasts_for_many_screens():
    suite = everyday.fitted(SuiteConfig(), everyday.Fit({skill: [1] for skill in everyday.SKILLS}))
    assert {len(screen.tasks) for screen in draw_screens(suite, range(60), {}, [])} == {104}
