"""The rule of `check`, on simulated tasks: its bounds, its error rates and where it spends its tasks."""

import math
import runpy
from dataclasses import replace

import numpy as np
import pytest

from retcal_assets.evaluation import glance
from retcal_assets.stats import health, tally
from retcal_assets.stats.anytime import judge_anytime
from retcal_assets.stats.betting import LowerBound, UpperBound
from retcal_assets.stats.pairs import Differences, PairedScreen
from retcal_assets.stats.verdict import Cause
from retcal_assets.suites.portions import tasks_a_skill
from retcal_assets_tests.conftest import ROOT

BENCHMARK = runpy.run_path(str(ROOT / "benchmarks/check_error_rates.py"))
RULE, WORLDS = replace(BENCHMARK["RULE"], follow_up_size=4), BENCHMARK["WORLDS"]


def screen(**lost):
    """Four tasks of each skill, all of which the base gets right."""
    skills = {name: Differences.flips(4, count, 0) for name, count in lost.items()}
    size = 4 * len(skills)
    return PairedScreen("", size, size - sum(lost.values()), size, skills, dict.fromkeys(skills, 4))


STEADY = dict.fromkeys("abcdefgh", 0)


@pytest.mark.parametrize("name", [name for name, (_, targets) in WORLDS.items() if targets])
def test_a_short_run_meets_each_target(name):
    world, targets = WORLDS[name]
    checks = 150
    seen = BENCHMARK["simulate"](world, checks)
    for figure, most in targets.items():
        # Two standard errors, for so few checks.
        slack = 0.1 * most if figure == "tasks" else 2 * math.sqrt(most * (1 - most) / checks)
        assert getattr(seen, figure) <= most + slack, figure


@pytest.mark.parametrize("kind", ["right or wrong", "partial"])
def test_a_bound_holds_at_every_look(kind):
    random, wrong = np.random.default_rng(1), 0
    for _ in range(400):
        bound = LowerBound(limit=-0.05, lead=0.05, alpha=0.05)
        values = random.choice([-1, 0, 1], (30, 32), p=[0.125, 0.8, 0.075])
        if kind == "partial":
            values = random.uniform(-0.55, 0.45, (30, 32))
        ever = False
        for batch in values.tolist():
            bound.add(Differences.of(batch))
            ever |= bound.clears
        wrong += ever
    assert wrong <= 28


def test_a_gross_loss_ends_at_the_first_look():
    judged = judge_anytime(RULE, [screen(**dict.fromkeys(STEADY, 2))] * 9, {})
    assert (judged.verdict, judged.used, judged.is_final) == ("fail", 1, True)


def test_a_skill_in_doubt_gets_tasks_of_its_own_which_leave_the_total_alone():
    screens = [screen(**STEADY | {"c": 3}), *[screen(**STEADY)] * 60]
    waiting = judge_anytime(RULE, screens[:1], {})
    assert (waiting.more_follow_ups, "c" in waiting.outlook.in_doubt) == ({"c": 1}, True)
    judged = judge_anytime(RULE, screens, {"c": [screen(c=4)] * 20})
    assert (judged.verdict, judged.skill_causes["c"]) == ("fail", Cause.SKILL_LOST)
    assert judged.skills["c"].differences.tasks > judged.skills["a"].differences.tasks
    assert judged.low <= -3 / judged.used <= judged.high
    assert f"{-300 / (32 * judged.used):+.2f} points" in judged.total.reason


@pytest.mark.parametrize(("strict", "verdict"), [("", "pass"), ("c", "fail")])
def test_one_task_lost_in_eight_fails_only_a_strict_skill(strict, verdict):
    screens = [screen(**STEADY | {"c": number % 2}) for number in range(62)]
    follow_ups = {"c": [screen(c=number % 2) for number in range(60)]}
    assert judge_anytime(replace(RULE, strict=frozenset(strict)), screens, follow_ups).verdict == verdict


def with_habit(paired, **worse):
    health = {"stray_json": Differences.flips(paired.size, sum(worse.values()), 0)}
    return replace(paired, health=health, worse_in={"stray_json": worse})


@pytest.mark.parametrize(("again", "verdict"), [(0, "pass"), (1, "fail")])
def test_two_faults_in_one_skill_get_that_skill_asked_again(again, verdict):
    screens = [with_habit(screen(**STEADY), c=2), *[with_habit(screen(**STEADY))] * 60]
    judged = judge_anytime(RULE, screens, {"c": [with_habit(screen(c=0), c=again)] * 60})
    assert (judged.verdict, list(judged.follow_ups)) == (verdict, ["c"])


def test_four_faults_against_none_never_pass():
    screens = [with_habit(screen(**STEADY), a=1, b=1, c=1, d=1), *[with_habit(screen(**STEADY))] * 70]
    judged = judge_anytime(RULE, screens, {})
    assert (judged.verdict, judged.health_causes) == ("undecided", {"stray_json": Cause.SEEMS_RISEN})


def test_the_limit_ends_in_undecided():
    judged = judge_anytime(replace(RULE, max_tasks=64), [screen(**STEADY)] * 9, {})
    assert (judged.verdict, judged.used, judged.is_final) == ("undecided", 2, True)


@pytest.mark.parametrize(("tolerance", "verdict"), [(None, "fail"), (15, "pass"), (2, "fail")])
def test_a_tolerance_moves_the_limit(tolerance, verdict):
    screens = [screen(**STEADY | {"abcdefgh"[n % 8]: 1, "abcdefgh"[(n + 4) % 8]: 1}) for n in range(62)]
    follow_ups = {name: [screen(**{name: 0})] * 50 for name in STEADY}
    assert judge_anytime(replace(RULE, tolerance=tolerance), screens, follow_ups).verdict == verdict


def test_a_glance_seldom_fails_a_harmless_model():
    """Exactly: with n flips, each a loss by the toss of a coin, at the n where that is likeliest."""

    def chance(fails, size):
        by_flips = []
        for flips in range(size + 1):
            failing = [
                lost for lost in range(flips + 1) if fails(Differences.flips(size, lost, flips - lost))
            ]
            by_flips.append(sum(math.comb(flips, lost) for lost in failing) / 2**flips)
        return max(by_flips)

    def total_fails(differences):
        size = differences.tasks
        one = PairedScreen("", size, 0, differences.lost, {"all": differences}, {"all": differences.lost})
        counted = tally.Tally(RULE)
        counted.add_screen(one)
        return counted.fails

    def health_fails(differences):
        checks = {str(index): Differences.flips(differences.tasks, 0, 0) for index in range(7)}
        steady = {"all": Differences.flips(differences.tasks, 0, 0)}
        counted = tally.Tally(RULE)
        counted.add_screen(
            PairedScreen("", differences.tasks, 9, 9, steady, {"all": 9}, checks | {"0": differences})
        )
        return counted.fails

    for skills in (glance.FEWEST_SKILLS, 5, 9, 13):
        each = tasks_a_skill(skills)
        all_lost = UpperBound(0, 0.5, tally.SKILLS_FALSE_FAIL / skills)
        all_lost.add(Differences.flips(each, each, 0))
        assert not all_lost.clears
        size = each * skills
        assert 0 < chance(total_fails, size) + 7 * chance(health_fails, size) <= tally.GLANCE_FALSE_FAIL
    assert pytest.approx(0.025) == tally.FALSE_FAIL and health.FALSE_FAIL < tally.FALSE_FAIL
