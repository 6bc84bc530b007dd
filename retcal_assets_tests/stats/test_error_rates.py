"""Short seeded simulations that hold the gate to its documented rates."""

import math
import runpy
from fractions import Fraction

import numpy as np
import pytest

from retcal_assets.stats.intervals import paired_interval
from retcal_assets.stats.judgement import judge
from retcal_assets.stats.mcnemar import p_value
from retcal_assets.stats.noise import loss_models, noise_from_sd
from retcal_assets.stats.pairs import Differences
from retcal_assets.stats.rules import Rule
from retcal_assets.stats.simulation import simulate
from retcal_assets_tests.conftest import ROOT

from .screens import graded

NOISE = noise_from_sd(math.sqrt(19.25), 104)
BAND = Fraction(5)


@pytest.fixture(scope="module")
def benchmark():
    return runpy.run_path(str(ROOT / "benchmarks/gate_error_rates.py"))


@pytest.mark.parametrize(
    ("protocol", "false_fail", "miss", "screens"),
    [("sequential", 0.013, 0.014, 2.0), ("calibrated", 0.014, 0.02, 3.32), ("pooled_k3", 0.02, 0.022, 3)],
)
def test_the_stopping_rules_keep_their_rates_and_costs(protocol, false_fail, miss, screens):
    harmless, harmed = (
        simulate(Rule(protocol, BAND), NOISE, loss_models(NOISE, loss)[0]) for loss in (0, 10)
    )
    assert harmless.failed.mean() == pytest.approx(false_fail, abs=0.002)
    assert (harmed.decided & ~harmed.failed).mean() == pytest.approx(miss, abs=0.002)
    assert harmless.screens.mean() == pytest.approx(screens, abs=0.04)


def test_the_interval_covers_after_early_stopping(benchmark):
    hardest = (Rule("calibrated", BAND, start_screens=1),)
    (outcome,) = benchmark["run"](benchmark["World"](5, scale=2), hardest, 2000)
    assert 0.94 <= outcome.covered <= 0.965


def test_the_gate_itself_has_those_rates(benchmark):
    harmless, harmed = (benchmark["curve_point"](loss, False, 600) for loss in (0, 10))
    for protocol in ("pooled_k3", "calibrated", "sequential"):
        assert harmless[protocol].passed > 0.965
        assert harmed[protocol].fail > 0.96


def test_the_benchmark_exits_with_1_when_a_target_is_missed(benchmark, capsys):
    # Four gates show no coverage of 94%, or no rate near its target.
    assert (benchmark["main"](["--gates", "4"]), "MISSED" in capsys.readouterr().out) == (1, True)


@pytest.mark.parametrize("protocol", ["calibrated", "sequential"])
@pytest.mark.parametrize("screens", [1, 3, 7])
def test_gates_on_stored_screens_are_seldom_wrong(protocol, screens):
    random = np.random.default_rng(screens)
    for loss, wrong in ((0, "fail"), (10, "pass")):
        _, lost, gained = loss_models(NOISE, loss)[0]
        draws = random.multinomial(104, [lost, gained, 0], (400, screens))[:, :, :2].tolist()
        verdicts = [judge(Rule(protocol, BAND), graded(*flips), stored=True).verdict for flips in draws]
        assert verdicts.count(wrong) <= 14


@pytest.mark.parametrize("tasks", [30, 400])
@pytest.mark.parametrize("kind", ["halves", "graded", "rare collapses"])
def test_partial_scores_keep_the_coverage_and_the_tests_level(kind, tasks):
    random, shape = np.random.default_rng(0), (600, tasks)
    values, mean = {
        "halves": (random.binomial(2, 0.6, shape) / 2 - random.binomial(2, 0.7, shape) / 2, -0.1),
        "graded": (random.beta(2, 2, shape) - random.beta(2, 2, shape), 0),
        "rare collapses": (np.where(random.random(shape) < 0.02, -0.9, 0.01), -0.0082),
    }[kind]
    samples = [Differences.of(row) for row in values.tolist()]
    assert (
        np.mean([low <= mean * tasks <= high for low, high, _ in (paired_interval(d, 1) for d in samples)])
        >= 0.94
    )
    assert mean or np.mean([p_value(sample) <= 0.05 for sample in samples]) <= 0.07


def test_with_every_check_on(benchmark):
    rule, checked = Rule("sequential", BAND, fail_on_skill_loss=True), benchmark["checked"]
    assert checked(rule, 600, health_flips=0.2)[0] <= 0.035
    assert checked(rule, 400, wiped=1)[1] <= 0.01
    assert checked(rule, 100, rise=0.2)[0] >= 0.98


def test_a_policy_keeps_its_rates_and_intervals_cover():
    assert runpy.run_path(str(ROOT / "benchmarks/policy_error_rates.py"))["main"](["--gates", "1000"]) == 0
