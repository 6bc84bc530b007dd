from fractions import Fraction

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from retcal_assets.errors import RetcalError
from retcal_assets.stats.compare import compare
from retcal_assets.stats.judgement import judge
from retcal_assets.stats.rules import Rule, most_screens
from retcal_assets.stats.rules import looks as look_counts
from retcal_assets.stats.thresholds import default_band, exact
from retcal_assets.stats.verdict import worst

from .screens import by_skill, graded, read_pairs, totals


def gate(protocol, screens, stored=True, band=5, **options):
    return judge(Rule(protocol, Fraction(band), **options), screens, stored=stored)


@pytest.mark.parametrize(
    ("control", "verdict", "mean"),
    [("hygiene_explore_parent", "pass", "-3.00"), ("replay_ctl", "fail", "-5.67")],
)
def test_the_reference_gate(reference, control, verdict, mean):
    judged = gate("pooled_k3", read_pairs(reference / "gate/grades.csv", control)["feedloop_state"])
    assert judged.verdict == verdict
    assert mean in judged.reason


@pytest.mark.parametrize("protocol", ["pooled_k3", "calibrated"])
def test_the_boundary(protocol):
    for screens, verdict in (
        (totals(-5, -5, -5), "pass"),
        (totals(-5, -5, -6), "fail"),
        (graded((9, 4), (9, 4), (9, 4)), "pass"),
        (graded((9, 4), (9, 4), (10, 4)), "fail"),
    ):
        assert gate(protocol, screens).verdict == verdict


def test_a_decimal_band_is_exact():
    assert gate("pooled_k10", totals(-3, *[0] * 9), band=exact(0.3)).verdict == "pass"


def test_too_few_screens():
    stored, fresh = (gate("pooled_k3", totals(-30, -30), stored) for stored in (True, False))
    assert (stored.verdict, stored.more, stored.tasks_needed) == ("undecided", 0, 312)
    assert (fresh.verdict, fresh.more) == ("undecided", 1)
    assert gate("calibrated", []).verdict == "undecided"
    assert gate("calibrated", [], stored=False).more == 3


def test_stored_screens_all_count():
    stored, fresh = (gate("single_screen", totals(0, -20), stored) for stored in (True, False))
    assert (stored.verdict, stored.used, fresh.verdict, fresh.used) == ("fail", 2, "pass", 1)


@pytest.mark.parametrize("protocol", ["single_screen", "calibrated", "sequential"])
def test_an_identical_copy_passes_with_a_real_interval(protocol):
    judged = gate(protocol, graded((0, 0)))
    assert judged.verdict == "pass"
    assert "a loss of up to 3.70 tasks" in judged.reason


def test_a_skill_wiped_out_under_a_passing_total():
    screens = [by_skill({"sums": (8, 8, 0), "rest": (96, 2, 6)})] * 3
    lenient, strict = (gate("pooled_k3", screens, fail_on_skill_loss=flag) for flag in (False, True))
    assert (lenient.verdict, strict.verdict) == ("pass", "fail")
    assert "significant loss: sums" in lenient.reason
    assert "significant loss: sums" in strict.reason
    assert gate("pooled_k3", screens[:2], fail_on_skill_loss=True).verdict == "undecided"
    assert "could not be checked" in gate("single_screen", totals(0), fail_on_skill_loss=True).reason


@pytest.mark.parametrize("protocol", ["pooled_k3", "calibrated", "sequential"])
@pytest.mark.parametrize("lost", [0, 9])
def test_a_control_with_too_little_to_lose(protocol, lost):
    judged = gate(protocol, graded(*[(lost, 0)] * 3, level=9), stored=False)
    all_is_lost = lost and protocol != "pooled_k3"
    assert (judged.verdict, judged.more) == ("fail" if all_is_lost else "undecided", 0)
    assert ("a fifth or more" if all_is_lost else "too little to lose") in judged.reason
    assert gate(protocol, graded(*[(lost, 0)] * 3, level=10)).verdict == ("fail" if lost else "pass")


def test_calibrated_draws_up_to_eight_then_says_what_it_needs():
    noisy = graded(*[(35, 30)] * 8)
    assert [gate("calibrated", noisy[:n], stored=False).more for n in range(9)] == [3, 2, 1, 1, 1, 1, 1, 1, 0]
    judged = gate("calibrated", noisy, stored=False)
    assert (judged.verdict, judged.used, judged.tasks_needed) == ("undecided", 8, 1079)
    assert gate("calibrated", graded(*[(35, 30)] * 11)).verdict == "pass"


@pytest.mark.parametrize("protocol", ["calibrated", "sequential"])
def test_one_stored_benchmark_decides_when_its_interval_is_clear_of_the_band(protocol):
    def one(lost, gained, size, level):
        judged = gate(protocol, graded((lost, gained), size=size, level=level), band=default_band(size))
        return judged.verdict

    assert (one(112, 2, 164, 120), one(20, 127, 300, 100), one(900, 800, 15_000, 9000)) == (
        "fail",
        "pass",
        "pass",
    )
    assert one(20, 14, 164, 120) == "undecided"
    for lost in range(0, 60, 3):
        judged = gate(protocol, graded((lost, 12), level=70))
        assert judged.verdict == "fail" or judged.high >= -5
        assert judged.verdict == "pass" or judged.low <= -5


def test_sequential_counts_every_stored_screen_in_any_order():
    screens = graded(*[(2, 4)] * 5, *[(13, 2)] * 7)
    for order in (screens, screens[::-1]):
        judged = gate("sequential", order)
        assert (judged.used, judged.reason) == (12, gate("sequential", screens).reason)
        assert judged.verdict != "pass"


@pytest.mark.parametrize("protocol", ["calibrated", "sequential", "pooled_k3"])
@pytest.mark.parametrize("stored", [True, False])
def test_deltas_that_vary_more_than_their_flips_explain_decide_only_if_clear(protocol, stored):
    wild = gate(protocol, graded((24, 2), (2, 22), (23, 2), (2, 21)), stored)
    if stored or protocol == "pooled_k3":
        assert (wild.verdict, wild.interval_method) == ("undecided", "student_t")
        assert "more between screens than their flips explain" in wild.reason
    assert gate(protocol, graded((60, 0), (40, 0), (58, 0), (35, 0)), stored).verdict == "fail"


def test_totals_borrow_the_calibrations_noise_only_while_they_agree_with_it():
    def verdict(*deltas):
        return gate("calibrated", totals(*deltas), screens_needed=1, start_screens=1).verdict

    assert [verdict(-30, 20, -4), verdict(-10, 3, -6)] == ["undecided", "undecided"]
    assert [verdict(-3, 2, 0), verdict(-30, -40, -25)] == ["pass", "fail"]


def test_the_variance_is_never_taken_below_the_band():
    verdicts = [gate("calibrated", graded(*[(0, 0)] * n), band=1).verdict for n in (3, 4)]
    assert verdicts == ["undecided", "pass"]


def test_totals_need_three_screens_or_the_calibrations():
    assert gate("calibrated", totals(0, 0), screens_needed=1, start_screens=1).verdict == "undecided"
    assert gate("calibrated", totals(0, 0, 0), screens_needed=4).tasks_needed == 416
    assert gate("calibrated", totals(-7, 0, 7), screens_needed=3).verdict == "pass"
    assert gate("calibrated", totals(-9, 0, 9)).tasks_needed == 13 * 104
    assert "per-task" in gate("sequential", totals(*[0] * 5)).reason


@pytest.mark.parametrize(
    ("flips", "verdict", "used"),
    [
        ([(8, 10), (50, 0)], "pass", 1),
        ([(12, 6), (20, 2), (0, 0)], "fail", 2),
        ([(12, 7)] * 4, "undecided", 4),
        ([(12, 7)] * 6, "pass", 5),
        ([(12, 7)] * 4 + [(13, 7)], "fail", 5),
        ([(25, 20)] * 6, "undecided", 5),
    ],
)
def test_sequential(flips, verdict, used):
    judged = gate("sequential", graded(*flips), stored=False)
    assert (judged.verdict, judged.used) == (verdict, used)


def test_looks_of_two_screens():
    asked = [gate("sequential", graded(*[(12, 7)] * n), False, screens_per_look=2).more for n in (0, 2, 4, 5)]
    assert asked == [2, 2, 1, 0]


def test_only_a_gate_that_could_stop_early_widens_its_interval():
    screens = graded(*[(5, 4)] * 3)
    plain, fixed, adaptive = compare(screens), gate("calibrated", screens), gate("calibrated", screens, False)
    assert (fixed.low, fixed.high, fixed.interval_method) == (plain.low, plain.high, "paired_score")
    assert adaptive.low < plain.low < plain.high < adaptive.high
    assert f"{-adaptive.low:.2f}" in adaptive.reason


@settings(derandomize=True, deadline=None)
@given(
    st.sampled_from(["pooled_k2", "calibrated", "sequential"]),
    st.integers(1, 2),
    st.lists(st.tuples(st.integers(0, 30), st.integers(0, 20)), min_size=8, max_size=8),
)
def test_later_screens_never_change_a_verdict(protocol, step, flips):
    rule, screens = Rule(protocol, Fraction(5), step, screens_per_look=step), graded(*flips)
    count = look_counts(rule)[0]
    while (judged := judge(rule, screens[:count], stored=False)).more:
        count += judged.more
    assert judged.used == count <= most_screens(rule)
    assert judge(rule, screens, stored=False) == judged


def test_worst():
    assert [worst(["pass", "undecided", "fail"][:n]) for n in (1, 2, 3)] == ["pass", "undecided", "fail"]
    with pytest.raises(RetcalError):
        worst([])


@pytest.mark.parametrize(
    "arguments", [("pooled_k0", 5), ("best", 5), ("calibrated", 0), ("calibrated", 5, 9)]
)
def test_bad_rules(arguments):
    with pytest.raises(RetcalError):
        Rule(*arguments)
