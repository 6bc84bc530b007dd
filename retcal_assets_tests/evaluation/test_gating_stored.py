"""Gates on stored screens."""

import re
import shutil

import pytest

import retcal_assets
from retcal_assets_tests.evaluation.tables import on, write_grades, write_totals

pytestmark = pytest.mark.usefixtures("lean")


K3 = [*on(1, 2, 3), "--protocol", "pooled_k3", "--json"]


@pytest.fixture(autouse=True)
def study(retcal):
    retcal("init")


def test_the_boundary_and_too_few_screens(retcal, tmp_path):
    arms = {"parent": [70, 70, 70], "edge": [66, 65, 64], "over": [66, 65, 63], "short": [70, 70]}
    retcal("import", write_totals(tmp_path / "t.csv", arms))
    verdicts = retcal("gate", "edge", "over", *K3, code=1)
    assert [line["verdict"] for line in verdicts.lines] == ["pass", "fail"]
    retcal("gate", "short", *K3[:4], *K3[6:], code=3)
    assert "short has no graded cell on screen 3" in retcal.refuses("gate", "edge", "short", *K3)
    assert "short has no graded cell on screen 3" in retcal.refuses("gate", "edge", "--against", "short", *K3)
    retcal("gate", "edge", *K3, code=0)


def test_a_parent_near_zero_has_too_little_to_lose(retcal, tmp_path):
    retcal("import", write_totals(tmp_path / "t.csv", {"parent": [3, 2, 4], "a": [0, 0, 0]}))
    assert "too little to lose" in retcal("gate", "a", *K3, code=3).json["against"]["parent"]["reason"]


def test_a_wiped_skill_under_a_passing_total(retcal, tmp_path):
    arms = {"parent": lambda s, t: t % 13 < 7, "a": lambda s, t: 0 < t % 13 < 7 or (t % 13 > 6 and t < 13)}
    retcal("import", write_grades(tmp_path / "g.csv", arms))
    passed = retcal("gate", "a", *K3).json["against"]["parent"]
    assert (passed["pooled_delta"], passed["skill_alerts"]) == (-2, ["skill0"])
    assert "allows a loss of up to" in passed["reason"]
    retcal.configure("[gate]\nfail_on_skill_loss = true\n")
    assert retcal("gate", "a", *K3, code=1).json["earlier_verdicts"] == ["pass"]


def test_every_attempt_is_shown_whatever_the_arm_is_called(retcal, tmp_path):
    parent, arm = (lambda s, t: t < 70), (lambda s, t: t < 63)
    retcal("import", write_grades(tmp_path / "g.csv", {"parent": parent, "a": arm, "renamed": arm}))
    first = retcal("gate", "a", *K3, code=1).json
    assert retcal("gate", "a", *K3, code=1).json == first
    assert retcal("gate", "renamed", *K3, code=1).json == first | {"arm": "renamed"}
    wider = retcal("gate", "renamed", *K3, "--band", "9").json
    assert (wider["attempt"], wider["earlier_verdicts"]) == (2, ["fail"])
    assert (
        "attempt 1 as a against parent, fail (on 1, 2, 3"
        in retcal("gate", "renamed", *K3[:-1], "--band", "9").out
    )
    picked = retcal("gate", "a", *on(2), "--protocol", "single_screen", "--json", code=1).json
    assert picked["earlier_verdicts"] == ["fail", "pass"]
    assert retcal.sql("SELECT attempt, arm, verdict FROM gate_verdicts ORDER BY ALL") == [
        (1, "a", "fail"),
        (1, "renamed", "fail"),
        (2, "renamed", "pass"),
        (3, "a", "fail"),
    ]


def test_equal_totals_do_not_make_two_arms_one(retcal, tmp_path):
    arms = {"parent": lambda s, t: t < 70, "a": lambda s, t: t < 69, "b": lambda s, t: 30 <= t < 99}
    retcal("import", write_grades(tmp_path / "g.csv", arms))
    a, b = retcal("gate", "a", "b", *K3).lines
    assert (a["against"]["parent"]["lost"], b["against"]["parent"]["lost"], b["attempt"]) == (3, 90, 1)
    assert b["gates_against_controls"] == 2
    assert b["chance_any_wrong"] > b["against"]["parent"]["error_rates"]["false_fail"] > 0.05


def test_one_large_benchmark_decides(retcal, tmp_path):
    arms = {
        "parent": lambda s, t: t < 900,
        "same": lambda s, t: 100 <= t < 995,
        "worse": lambda s, t: 200 <= t < 950,
    }
    retcal("import", write_grades(tmp_path / "g.csv", arms, screens=1, size=1319))
    same, worse = retcal("gate", "same", "worse", *on(1), "--json", code=1).lines
    assert (same["verdict"], worse["verdict"], same["band"]) == (
        "pass",
        "fail",
        pytest.approx(5 * 1319 / 104),
    )


def test_bad_requests_record_nothing(retcal, tmp_path):
    retcal("import", write_totals(tmp_path / "t.csv", {"parent": [70], "a": [70]}))
    for arguments, message in [
        (["nobody", *on(1)], "no arm 'nobody'"),
        (["a", *on(9)], "no screen '9'"),
        (["a"], "add --screen 1"),
        (["parent", *on(1)], "its own control"),
        (["a", *on(1), "--band", "0"], "--band"),
        (["a", *on(1), "--band", "nan"], "--band"),
        (["a", *on(1), "--protocol", "pooled_k0"], "--protocol"),
        (["a", *on(1), "--redraw"], "--redraw"),
    ]:
        assert message in retcal.refuses("gate", *arguments)


def test_the_python_api_and_markdown(retcal, tmp_path):
    path = write_grades(tmp_path / "g.csv", {"parent": lambda s, t: t < 70, "a": lambda s, t: t < 50})
    path.write_text(path.read_text().replace("skill0", "<b>|@all [x](http://y)"))
    retcal("import", path)
    result = retcal_assets.gate("a", screens=["1", "2", "3"], home=retcal.home)
    assert (result.verdict, result.passed, bool(result)) == ("fail", False, False)
    assert result.details == retcal("gate", "a", *on(1, 2, 3), "--json", code=1).json
    assert result.markdown() == retcal("gate", "a", *on(1, 2, 3), "--markdown", code=1).out
    assert "| \\<b\\>\\|@\u200ball \\[x\\](http:\u200b//y) |" in result.markdown()
    with pytest.raises(retcal_assets.RetcalError, match="no arm 'b'"):
        retcal_assets.gate("b", home=retcal.home)


def test_arms_with_equal_totals_have_verdicts_of_their_own(retcal, tmp_path):
    retcal(
        "import", write_totals(tmp_path / "t.csv", {"parent": [70] * 3, "x": [60, 61, 62], "y": [60, 61, 62]})
    )
    retcal("gate", "x", *K3, code=1)
    second = retcal("gate", "y", *K3, "--band", "12").json
    assert (second["attempt"], second["earlier_verdicts"], second["other_attempts"]) == (1, [], [])
    shown = retcal("gate", "y", *K3[:-1], code=1).out
    assert "That rates the rule, not these verdicts" in shown
    assert retcal.sql("SELECT arm FROM gate_verdicts WHERE verdict = 'fail' ORDER BY 1") == [("x",), ("y",)]


def test_the_same_scores_on_other_screens_are_another_arm(retcal, tmp_path):
    retcal(
        "import", write_totals(tmp_path / "t.csv", {"parent": [80] * 3, "x": [80, 81, 90], "y": [90, 81, 80]})
    )
    assert [line["attempt"] for line in retcal("gate", "x", "y", *K3).lines] == [1, 1]


def test_skills_that_arrive_later_are_new_evidence(retcal, tmp_path):
    retcal.configure("[gate]\nfail_on_skill_loss = true\n")
    path = write_grades(
        tmp_path / "g.csv",
        {"parent": lambda s, t: t < 70, "a": lambda s, t: (t < 70 and t % 13 > 0) or t > 98},
    )
    (bare := tmp_path / "bare.csv").write_text(re.sub(r",skill\d*", "", path.read_text()))
    retcal("import", bare)
    assert [check["kind"] for check in retcal("gate", "a", *K3).json["checks"]] == ["total"]
    retcal("import", path)
    assert retcal("gate", "a", *K3, code=1).json["earlier_verdicts"] == ["pass"]


def test_a_damaged_record_is_not_judged_and_revives_nothing(retcal, tmp_path):
    retcal("import", write_totals(tmp_path / "t.csv", {"parent": [70] * 3, "a": [70] * 3}))
    retcal("arm", "remove", "a")
    retcal("import", write_totals(tmp_path / "t.csv", {"a": [30] * 3}))
    (removal,) = retcal.home.glob("data/lake/*/arms.parquet")
    removal.write_bytes(b"")
    assert "damaged record" in retcal.refuses("gate", "a", *K3)
    shutil.rmtree(removal.parent)
    assert "Batch 00000003 is missing" in retcal.refuses("gate", "a", *K3)
    (retcal.home / "data/lake/00000003.lost").touch()
    retcal("gate", "a", *K3, code=1)
