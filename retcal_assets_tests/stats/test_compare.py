import subprocess
import sys

import pytest
from scipy import optimize, stats

from retcal_assets.errors import RetcalError
from retcal_assets.stats.compare import compare

from .screens import by_skill, graded, read_pairs, totals


def test_the_reference_arm_hides_a_skill(reference):
    found = compare(
        read_pairs(reference / "calibration/expected_grades.csv", "clean_parent")["axis160_direct"]
    )
    assert (found.lost, found.gained, round(found.p_value, 3), found.within_noise) == (52, 37, 0.137, True)
    trace = found.skills["u_trace"]
    assert (trace.lost, trace.gained, round(trace.p_adjusted, 3)) == (12, 1, 0.044)
    assert found.skill_alerts == ["u_trace"]


@pytest.mark.parametrize(("lost", "gained"), [(12, 5), (9, 1), (30, 31)])
def test_limits_are_where_the_score_test_rejects(lost, gained):
    found = compare(graded((lost, gained)))
    assert found.p_value == pytest.approx(stats.binomtest(lost, lost + gained).pvalue)
    for limit in (found.low, found.high):
        gain = limit / 104
        losing = optimize.minimize_scalar(
            lambda q, gain=gain: (
                -stats.multinomial.logpmf(
                    [lost, gained, 104 - lost - gained], 104, [q, q + gain, 1 - 2 * q - gain]
                )
            ),
            bounds=(max(0, -gain), (1 - gain) / 2),
            options={"xatol": 1e-9},
        ).x
        score = (gained - lost - limit) / (104 * (2 * losing + gain - gain**2)) ** 0.5
        assert abs(score) == pytest.approx(1.96, abs=1e-3)


def test_intervals_at_the_extremes():
    same = compare(graded((0, 0)))
    square = stats.norm.ppf(0.975) ** 2
    assert same.high == -same.low == pytest.approx(104 * square / (104 + square))
    assert (same.p_value, same.flip_sd) == (1, 0)
    wiped = compare(graded((104, 0), level=104))
    assert wiped.low == -104 < wiped.high < -90


def test_holm_steps_down_and_gains_are_no_alerts():
    found = compare(
        [by_skill({"up": (30, 0, 10), "down": (30, 7, 0), "tie": (30, 7, 0), "flat": (30, 1, 1)})]
    )
    adjusted = {skill: result.p_adjusted for skill, result in found.skills.items()}
    assert adjusted == pytest.approx({"up": 4 / 512, "down": 3 / 64, "tie": 3 / 64, "flat": 1})
    assert found.skill_alerts == ["down", "tie"]


def test_one_total_among_grades_means_students_t():
    found = compare([*graded((7, 0)), *totals(-10, 0, 2)])
    assert (found.low, found.high) == pytest.approx(
        stats.ttest_1samp([-7, -10, 0, 2], 0).confidence_interval()
    )
    assert (found.interval_method, found.lost, found.skills) == ("student_t", None, {})


def test_too_little_to_compare():
    found = compare(totals(-3))
    assert found.low is found.within_noise is None
    assert {"low", "lost"} <= set(found.unavailable)
    with pytest.raises(RetcalError, match="share no screen"):
        compare([])


def test_no_slow_import():
    code = (
        "import sys; from retcal_assets.stats import judgement, planning, readout; "
        "print({'scipy.stats', 'scipy.special'} & sys.modules.keys())"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
