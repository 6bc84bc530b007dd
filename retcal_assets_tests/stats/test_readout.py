import json
import statistics
from dataclasses import asdict
from fractions import Fraction

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from retcal_assets.errors import RetcalError
from retcal_assets.stats.pairs import PairedScreen
from retcal_assets.stats.readout import calibrate, stability_flag
from retcal_assets.stats.thresholds import default_band, exact, thresholds

from .screens import by_skill, graded, read_pairs, totals


def read(size=104, **arms):
    parent = {screen.screen: screen.control_correct for screens in arms.values() for screen in screens}
    return calibrate(parent, arms, thresholds(size), default_band(size))


def test_the_reference_study(reference):
    study = read(**read_pairs(reference / "calibration/expected_grades.csv", "clean_parent"))
    published = json.loads((reference / "calibration/expected_readout.json").read_text())["readings"]
    assert study.delta_sd_pooled == pytest.approx(published["delta_sd_pooled"])
    assert study.level_sd_pooled == pytest.approx(published["screen_sd_pooled"])
    assert (study.recommended_band, study.adjudication_protocol, study.screens_needed) == (9, "pooled_k3", 3)
    assert round(study.flip_sd_pooled, 4) == 4.3007
    assert round(study.arms["axis160_direct"].flip_sd, 4) == 4.5107
    assert study.delta_sd_low < 3.1 < study.flip_sd_low < study.flip_sd_high < 7.1 < study.delta_sd_high
    assert not study.warnings
    assert not study.unavailable
    for reading in published["stability_flags"]:
        flag = stability_flag(study.arms[reading["arm"]], reading["historical_delta"])
        assert flag.inside
        assert (flag.low, flag.high) == pytest.approx((reading["interval_low"], reading["interval_high"]))


@pytest.mark.parametrize(
    ("deltas", "sd", "band", "protocol", "needed"),
    [
        ((-2, 0, 2), 2, 5, "single_screen", 1),
        ((-3, 0, 3), 3, 6, "pooled_k2", 2),
        ((0, 0, 0, 7), 3.5, 7, "pooled_k2", 2),
        ((-5, 0, 5), 5, 10, "pooled_k3", 4),
    ],
)
def test_thresholds_are_exact(deltas, sd, band, protocol, needed):
    study = read(a=totals(*deltas))
    assert (study.delta_sd_pooled, study.recommended_band) == (sd, band)
    assert (study.adjudication_protocol, study.screens_needed) == (protocol, needed)
    assert bool(study.warnings) == (needed > 3)


def test_wobbling_levels_cancel():
    study = read(a=[PairedScreen(str(level), 104, level - 5, level, None) for level in (56, 60, 64)])
    assert (study.delta_sd_pooled, study.level_sd_pooled) == (0, 4)
    assert (study.recommended_band, study.adjudication_protocol) == (5, "single_screen")


def test_constants_scale_unless_set():
    assert tuple(asdict(thresholds(208)).values()) == (10, 4, 7)
    assert thresholds(208, min_band=0.1).min_band == Fraction(1, 10)
    assert read(size=52, a=totals(0, 0, size=52, level=30)).recommended_band == 2.5


def test_variances_are_weighted_by_freedom():
    assert read(a=totals(-2, 0, 2), b=totals(0, 4), c=totals(9)).delta_sd_pooled ** 2 == pytest.approx(16 / 3)


def test_copies_of_one_arm_do_not_narrow_the_interval():
    screens = totals(-7, -10, 0, 2)
    alone, copies = read(a=screens), read(a=screens, b=screens, c=screens)
    limits = [alone.delta_sd_pooled * (3 / stats.chi2.ppf(q, 3)) ** 0.5 for q in (0.975, 0.025)]
    assert [alone.delta_sd_low, alone.delta_sd_high] == pytest.approx(limits)
    assert [copies.delta_sd_low, copies.delta_sd_high] == pytest.approx(limits)


def test_flip_sd_comes_from_the_first_screen():
    arm = read(a=[by_skill({"x": (8, 3, 1), "y": (4, 0, 1), "lone": (1, 1, 0)})]).arms["a"]
    variance = (
        8 * statistics.variance([-1, -1, -1, 1, 0, 0, 0, 0]) + 4 * statistics.variance([1, 0, 0, 0]) + 1
    )
    assert arm.flip_sd**2 == pytest.approx(variance)
    assert arm.flip_sd_low < arm.flip_sd < arm.flip_sd_high
    assert arm.delta_sd is None


def test_noise_beyond_the_flips_warns():
    assert any("engine" in warning for warning in read(a=graded((20, 0), (0, 20), (18, 2), (1, 19))).warnings)


def test_flags_include_their_ends():
    arm = read(a=totals(-3, 0, 3)).arms["a"]
    assert [stability_flag(arm, delta).inside for delta in (-6.01, -6, 6, 6.01)] == [False, True, True, False]
    for unknown in (None, read(a=totals(1)).arms["a"]):
        flag = stability_flag(unknown, 0)
        assert flag.inside is None
        assert flag.reason


small_screens = st.lists(st.sampled_from([(0, 0), (2, 0), (0, 2), (1, 1), (1, 0)]), max_size=4)


@settings(derandomize=True, deadline=None)
@given(st.lists(st.tuples(small_screens, st.booleans()), max_size=3))
def test_every_null_has_a_reason_and_nothing_is_nan(arms):
    made = {
        f"arm{n}": graded(*flips, size=2, level=2) if per_task else totals(*(g - x for x, g in flips), size=2)
        for n, (flips, per_task) in enumerate(arms)
    }
    study = json.loads(json.dumps(asdict(read(size=2, **made)), allow_nan=False))
    for part in (study, *study["arms"].values()):
        assert {key for key, value in part.items() if value is None} == set(part["unavailable"])


@pytest.mark.parametrize(
    "call",
    [
        lambda: exact(float("nan")),
        lambda: thresholds(0),
        lambda: thresholds(104, min_band=-1),
        lambda: read(a=totals(0), b=totals(0, size=200)),
    ],
)
def test_bad_arguments(call):
    with pytest.raises(RetcalError):
        call()
