import json
import math
from dataclasses import asdict
from fractions import Fraction

import numpy as np
import pytest
from scipy import stats

from retcal_assets.errors import RetcalError
from retcal_assets.stats.judgement import judge
from retcal_assets.stats.noise import Noise, SkillNoise, noise_from_pairs, noise_from_sd
from retcal_assets.stats.planning import PROTOCOLS, any_wrong, error_rates, plan
from retcal_assets.stats.power import detect, false_alert
from retcal_assets.stats.rules import Rule, looks
from retcal_assets.stats.simulation import replay
from retcal_assets.stats.thresholds import default_band, exact

from .screens import graded, read_pairs, totals

BAND = Fraction(5)
NOISE = noise_from_sd(math.sqrt(19.25), 104)


@pytest.mark.parametrize("protocol", PROTOCOLS)
@pytest.mark.parametrize("stored", [None, 2, 6])
@pytest.mark.parametrize("per_task", [True, False])
def test_the_planner_judges_as_the_gate_does(protocol, stored, per_task):
    random = np.random.default_rng(0)
    for band, step in ((BAND, 1), (Fraction(1), 2), (exact(3.3), 3)):
        # The planner does not know the control's score, so it leaves out the rule on a fifth of that.
        rule = Rule(protocol, band, step, 4, step, own_band=True)
        lost, gained = random.binomial(40, random.random((2, 1, 40)) ** 2, (2, 8, 40))
        counts = looks(rule, stored)
        rows = np.array(counts) - 1
        sums = zip(lost.cumsum(axis=0)[rows], gained.cumsum(axis=0)[rows], strict=True)
        gates = replay(rule, counts, 104, sums, not per_task, bool(stored), 40)
        for n in range(40):
            flips = list(zip(lost[:stored, n].tolist(), gained[:stored, n].tolist(), strict=True))
            screens = graded(*flips) if per_task else totals(*(up - down for down, up in flips))
            judged = judge(rule, screens, stored=stored is not None)
            if judged.rule != rule:
                continue  # The planner takes the noise as true, and these deltas contradict it.
            verdict = "fail" if gates.failed[n] else "pass" if gates.decided[n] else "undecided"
            assert (judged.verdict, judged.used) == (verdict, gates.screens[n])


def test_the_plan_of_the_reference_study(reference):
    arms = read_pairs(reference / "calibration/expected_grades.csv", "clean_parent")
    planned = plan(noise_from_pairs(list(arms.values())), BAND)
    assert round(planned.sd, 4) == 4.3007
    assert planned.curves["single_screen"][0].fail == pytest.approx(0.10, abs=0.01)
    assert planned.curves["pooled_k3"][0].fail == pytest.approx(0.02, abs=0.004)
    assert 0 < planned.skill_loss_cost["pooled_k3"] < 0.01


def test_a_plan_from_an_sd():
    planned = plan(NOISE, BAND, loss=6)
    assert planned.losses == [0, 2.5, 5, 6, 7.5, 10, 12.5, 15]
    for curve in planned.curves.values():
        assert [point.fail for point in curve] == sorted(point.fail for point in curve)
    assert planned.curves["pooled_k3"][5].fail == pytest.approx(0.94, abs=0.01)
    assert set(json.loads(json.dumps(asdict(planned), allow_nan=False))["unavailable"]) == {"skill_loss_cost"}


@pytest.mark.parametrize(("sd", "loss", "miss"), [(4.39, 10, 0.025), (4.39, 3, 0.2), (0.5, 2, 0.025)])
def test_the_detecting_design_has_the_rates_that_it_states(sd, loss, miss):
    found = detect(noise_from_sd(sd, 104), loss, 0.025, miss)
    random = np.random.default_rng(0)

    def failing(lost, gained):
        counts = random.multinomial(found.tasks, [lost / 104, gained / 104, 0], 100_000)
        return np.mean(counts[:, 0] - counts[:, 1] > math.floor(exact(found.band) * found.screens))

    assert failing(sd**2 / 2, sd**2 / 2) == pytest.approx(found.false_fail, abs=0.002)
    assert 1 - failing(sd**2 / 2 + loss, sd**2 / 2) == pytest.approx(found.miss, abs=0.004)
    assert found.false_fail <= 0.025
    assert found.miss <= miss
    normal = ((stats.norm.isf(0.025) * sd + stats.norm.isf(miss) * math.sqrt(sd**2 + loss)) / loss) ** 2
    assert found.screens == pytest.approx(normal, abs=1.5)


def test_a_tiny_loss_is_out_of_reach():
    assert detect(NOISE, 1e-200, 0.025, 0.025) is None


def test_false_alerts_match_a_plain_sum():
    one = sum(
        stats.binom.pmf(flips, 60, 0.4) * stats.binom.pmf(gained, flips, 0.5)
        for flips in range(61)
        for gained in range(flips // 2 + 1)
        if 2 * 2 * stats.binom.cdf(gained, flips, 0.5) <= 0.05
    )
    noise = Noise(40, 4, {"a": SkillNoise(20, 0.4), "b": SkillNoise(20, 0.4)})
    assert false_alert(noise, 3) == pytest.approx(1 - (1 - one) ** 2)
    lenient, strict = (
        error_rates(Rule("pooled_k3", BAND, fail_on_skill_loss=flag), noise) for flag in (False, True)
    )
    assert strict.false_fail > lenient.false_fail


def test_noise_of_a_pair():
    assert noise_from_pairs([totals(1), []]) is None
    assert noise_from_pairs([totals(-3, 0, 3)]) == Noise(104, 3, totals=True)
    assert noise_from_pairs([totals(-9, 9), graded((8, 8))]).sd == pytest.approx(math.sqrt(16 * 104 / 103))


@pytest.mark.parametrize("flips", [(0, 0), (104, 0), (100, 0)])
def test_no_flips_or_a_huge_loss_is_little_noise(flips):
    rates = error_rates(Rule("single_screen", BAND), noise_from_pairs([graded(flips, level=104)]))
    assert rates.false_fail < 0.01
    assert 0.03 < rates.missed_loss < 0.15


def test_error_rates_follow_the_screens_in_hand():
    rule = Rule("pooled_k3", BAND)
    few, three, many = (error_rates(rule, NOISE, stored) for stored in (2, 3, 2000))
    assert three == error_rates(rule, NOISE)
    assert (few.undecided_no_loss, few.missed_loss, many.false_fail, many.missed_loss) == (1, 0, 0, 0)
    assert (
        error_rates(Rule("calibrated", BAND), noise_from_pairs([totals(-9, 0, 9)]), 3).undecided_no_loss == 1
    )
    assert error_rates(Rule("pooled_k3", Fraction(60)), NOISE).undecided_at_loss == 1
    large = noise_from_pairs([graded((900, 800), size=15_000, level=9000)])
    rates = error_rates(Rule("calibrated", default_band(15_000), fail_on_skill_loss=True), large, 1)
    assert (rates.missed_loss, rates.undecided_no_loss) == (0, 0)
    assert rates.false_fail == pytest.approx(0.025, abs=0.002)


def test_any_wrong_is_the_union_bound():
    assert [any_wrong(chances) for chances in ([], [0.25, 0.125], [0.6, 0.6])] == [0, 0.375, 1]


@pytest.mark.parametrize(
    "call",
    [
        lambda: noise_from_sd(-1, 104),
        lambda: noise_from_sd(math.nan, 104),
        lambda: noise_from_sd(4, 0),
        lambda: plan(NOISE, Fraction(0)),
        lambda: plan(NOISE, Fraction(53)),
        lambda: plan(NOISE, BAND, loss=0),
        lambda: plan(NOISE, BAND, loss=105),
        lambda: plan(NOISE, BAND, miss=0),
        lambda: plan(NOISE, BAND, false_fail=5),
        lambda: any_wrong([2]),
    ],
)
def test_bad_arguments(call):
    with pytest.raises(RetcalError):
        call()
