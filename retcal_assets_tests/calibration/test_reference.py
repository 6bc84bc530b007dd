"""The published study, from its raw files to its figures."""

import csv
import json
import shutil

import duckdb
import pytest

from retcal_assets_tests.conftest import ROOT
from retcal_assets_tests.driver import Retcal

GATE_SCREENS = ["--screen", "88027", "--screen", "88028", "--screen", "88030"]


@pytest.fixture
def study(reference_study):
    return Retcal(reference_study)


def test_every_grade_matches(study, reference):
    with (reference / "calibration/expected_grades.csv").open(newline="") as file:
        header, *rows = csv.reader(file)
    with duckdb.connect(study.home / "warehouse.duckdb", read_only=True) as warehouse:
        columns = ", ".join(f"coalesce({name}::VARCHAR, '')" for name in header)
        stored = warehouse.sql(f"SELECT {columns} FROM grades WHERE role = 'calibration'").fetchall()
    assert len(rows) == 2080
    assert sorted(stored) == sorted(map(tuple, rows))


def test_the_readout_matches(study, reference):
    expected = json.loads((reference / "calibration/expected_readout.json").read_text())
    readout, figures = study("readout", "--json").json, expected["readings"]
    assert readout["screens"] == [str(seed) for seed in expected["seeds"]]
    assert readout["delta_sd_pooled"] == pytest.approx(figures["delta_sd_pooled"], abs=1e-12)
    assert readout["level_sd_pooled"] == pytest.approx(figures["screen_sd_pooled"], abs=1e-12)
    assert readout["flip_sd_pooled"] == pytest.approx(4.3007, abs=5e-5)
    assert [readout[key] for key in ("recommended_band", "adjudication_protocol", "screens_needed")] == [
        9,
        "pooled_k3",
        3,
    ]
    for arm, levels in expected["across_screens"].items():
        assert readout["arms"][arm]["correct"] == levels["correct_by_screen"]
    for arm, deltas in expected["deltas_vs_clean_parent"].items():
        assert readout["arms"][arm]["deltas"] == deltas["by_screen"]
        assert readout["arms"][arm]["delta_sd"] == pytest.approx(deltas["sd"])
    for ours, theirs in zip(readout["stability_flags"], figures["stability_flags"], strict=True):
        assert (ours["arm"], ours["screen"], ours["inside"]) == (
            theirs["arm"],
            str(theirs["gate_seed"]),
            True,
        )
        assert (ours["low"], ours["high"]) == pytest.approx((theirs["interval_low"], theirs["interval_high"]))
    assert readout["missing_cells"] == []
    assert study.sql("SELECT DISTINCT round(delta_sd_pooled, 4), recommended_band FROM pooled_readout") == [
        (4.272, 9)
    ]
    assert study.sql("SELECT count(*) FROM stability_flags WHERE inside") == [(5,)]


def test_comparisons(study):
    ranks = study("compare", "axis160_r64", "--against", "axis160_direct", "--json").json
    assert (ranks["pooled_delta"], ranks["within_noise"]) == (3.0, True)
    direct = study("compare", "axis160_direct", "--json").json
    trace = direct["skills"]["u_trace"]
    assert (direct["lost"], direct["gained"], round(direct["p_value"], 3)) == (52, 37, 0.137)
    assert (trace["lost"], trace["gained"], round(trace["p_adjusted"], 3)) == (12, 1, 0.044)
    assert direct["cap_contacts"] == {"arm": 26, "against": 36}
    assert direct["unparsed"] == {"arm": 27, "against": 37}
    assert "lost significantly on u_trace" in study("compare", "axis160_direct").out
    flips = "SELECT flip, count(arm_completion), count(against_completion) FROM flipped_from_parent"
    assert study.sql(f"{flips} WHERE arm = 'axis160_direct' GROUP BY 1 ORDER BY 1") == [
        ("gained", 37, 37),
        ("lost", 52, 52),
    ]


def test_importing_again_changes_nothing(reference_study, reference, retcal):
    shutil.copytree(reference_study, retcal.home)
    before = retcal.files()
    retcal("screen", "add", *reference.glob("calibration/screens/*"))
    retcal("import", reference / "calibration/runs", reference / "calibration/expected_grades.csv")
    assert "20 cells were stored already" in retcal("import", ROOT / "data/published").out
    assert retcal.files() == before


def test_the_later_gate(reference_study, retcal):
    shutil.copytree(reference_study, retcal.home)
    gate = ["gate", "feedloop_state", *GATE_SCREENS, "--protocol", "pooled_k3", "--json"]
    passed = retcal(*gate, "--against", "hygiene_explore_parent").json
    assert passed["against"]["hygiene_explore_parent"]["pooled_delta"] == -3
    assert (passed["verdict"], passed["retrospective"], passed["authenticated"]) == ("pass", True, False)
    both = retcal(*gate, "--against", "hygiene_explore_parent", "--against", "replay_ctl", code=1).json
    assert [control["verdict"] for control in both["against"].values()] == ["pass", "fail"]
    assert both["against"]["replay_ctl"]["pooled_delta"] == pytest.approx(-17 / 3)
    assert [other["verdict"] for other in both["other_attempts"]] == ["pass"]


def test_no_health_check_fails_an_arm_of_the_reference(reference_study, retcal):
    shutil.copytree(reference_study, retcal.home)
    readout = retcal("readout", "--json").json
    screens = [option for screen in readout["screens"] for option in ("--screen", screen)]
    results = retcal("gate", *readout["arms"].keys() - {"clean_parent"}, *screens, "--json", code=None).lines
    health = [c for each in results for c in each["checks"] if c["kind"] == "health" and not c["advisory"]]
    assert (len(health), {check["verdict"] for check in health}) == (4 * 8, {"pass"})
    assert max(check["points"] for check in health) < 10
    # The one arm with a skill alert is the one that does not pass.
    assert {each["arm"]: each["verdict"] for each in results if each["verdict"] != "pass"} == {
        "axis160_direct": "fail"
    }


def test_published_figures_alone_give_the_readout(retcal):
    retcal("init", "--parent", "clean_parent")
    retcal("import", ROOT / "data/published")
    readout = retcal("readout", "--json").json
    assert (round(readout["delta_sd_pooled"], 4), round(readout["level_sd_pooled"], 4)) == (4.272, 4.8149)
    assert (readout["recommended_band"], readout["adjudication_protocol"]) == (9, "pooled_k3")
    assert [flag["inside"] for flag in readout["stability_flags"]] == [True] * 5
    assert readout["flip_sd_pooled"] is None
    assert "per-task grades" in readout["unavailable"]["flip_sd_pooled"]
    curves = retcal("plan", "--json").json["curves"]
    assert curves["single_screen"][0]["fail"] == pytest.approx(0.1, abs=0.015)
    assert curves["pooled_k3"][0]["fail"] == pytest.approx(0.02, abs=0.006)


def test_published_digests_are_the_receipts(reference):
    from retcal_assets.models import tree_digest
    from retcal_assets.models.manifests import read_receipt

    manifests = {path.stem: read_receipt(path) for path in reference.glob("receipts/*")}
    published = json.loads((ROOT / "data/published/digests.json").read_text())
    assert len(published) == 5
    assert {arm: tree_digest(files) for arm, files in manifests.items()} == published
