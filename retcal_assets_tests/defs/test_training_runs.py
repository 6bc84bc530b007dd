"""A training run as one question: the curve, the pick and its confirmation."""

import json
import shutil
from pathlib import Path

import pytest
from junitparser import JUnitXml

import retcal_assets
from retcal_assets.evaluation.checkpoints import find_checkpoints, is_run, with_tokenizer
from retcal_assets_tests.driver import Retcal
from retcal_assets_tests.models import write_model, write_stand_in
from retcal_assets_tests.report.helpers import assert_fits, table
from retcal_assets_tests.scripted import events, make_study, write_arm

pytestmark = pytest.mark.usefixtures("lean")


def lay_out(home, scripts):
    make_study(retcal := Retcal(home), {}, screens=0)
    for step, script in scripts.items():
        write_arm(home / "run" / f"checkpoint-{step}", **script)
    return retcal, write_arm(home / "models/parent"), home / "run"


@pytest.fixture(scope="module")
def checked(tmp_path_factory):
    scripts = {5: {}, 10: {}, 20: {"wiped": "red"}, 100: {"ability": 0.1}}
    retcal, base, run = lay_out(tmp_path_factory.mktemp("run"), scripts)
    files = ("--junit", retcal.home / "junit.xml", "--model-card", retcal.home / "card.md")
    (retcal.home / "card.md").write_text("# Mine\n")
    return retcal, base, run, retcal("check", base, run, "--json", *files).json


def test_the_latest_pass_is_confirmed_on_screens_that_no_checkpoint_saw(checked):
    retcal, _, _, answer = checked
    results, confirmation = answer["results"], answer["confirmation"]
    assert [(each["step"], each["verdict"]) for each in results] == [
        (5, "pass"),
        (10, "pass"),
        (20, "fail"),
        (100, "fail"),
    ]
    assert (answer["pick"], confirmation["arm"], confirmation["verdict"]) == (
        "checkpoint-10",
        "checkpoint-10",
        "pass",
    )
    assert len({each["screens"][0] for each in results}) == 1
    seen = retcal.sql(
        f"SELECT DISTINCT arm FROM cells WHERE screen = '{confirmation['screens'][0]}' ORDER BY arm"
    )
    assert seen == [("checkpoint-10",), ("parent",)]
    onsets = {each["name"]: (each["step"], each["after"]) for each in answer["onsets"]}
    assert onsets["red"] == onsets["total"] == (20, 10)
    firsts = [(event["arm"], event["first"]) for event in events(retcal.home, "generate")]
    assert len(firsts) == len(set(firsts))


def test_asking_again_runs_nothing_and_prints_the_curve(checked):
    retcal, base, run, _ = checked
    before = events(retcal.home)
    out = retcal("check", base, run).out
    assert "Loss begins at step 20, after step 10: total, red." in out
    assert "Pick: checkpoint-10, at step 10, confirmed on " in out
    result = retcal_assets.check(base, run, home=retcal.home)
    assert (bool(result), result.pick, "<summary>The curve" in result.markdown()) == (
        True,
        "checkpoint-10",
        True,
    )
    assert events(retcal.home) == before


def test_files_for_ci_tell_of_the_pick(checked):
    retcal, base, run, answer = checked
    (suite,) = JUnitXml.fromfile(str(retcal.home / "junit.xml"))
    assert (suite.name, [case.is_passed for case in suite]) == (
        "checkpoint-10",
        [True] * len(answer["confirmation"]["checks"]),
    )
    card = (retcal.home / "card.md").read_text()
    digests = [answer["confirmation"]["tree_sha256"], answer["confirmation"]["against_sha256"]["parent"]]
    assert all(each in card for each in ("# Mine\n", *digests, "Covered: ", "fails an unharmed model"))
    (retcal.home / "card.md").write_text(card + "\n## Licence\n")
    retcal("check", base, run, "--model-card", retcal.home / "card.md")
    assert (retcal.home / "card.md").read_text() == card + "\n## Licence\n"


def test_compare_and_sql_find_a_gates_screens(checked):
    retcal, _, _, answer = checked
    compared = retcal("compare", "checkpoint-20", "--json").json
    assert compared["screens"] == answer["results"][2]["against"]["parent"]["screens"]
    flips = "SELECT skill, count(*) FROM flipped_from_parent WHERE arm = 'checkpoint-20'"
    flips += f" AND screen IN {compared['screens']} GROUP BY ALL"
    assert retcal.sql(flips) == [("red", compared["lost"])]


def test_the_report_leads_with_the_pick(checked, open_report):
    page = open_report(checked[0].home)
    assert page.inner_text("h1").startswith("Pick: checkpoint-10")
    assert [(row["step"], row["verdict"]) for row in table(page, "The checkpoints in run")][1:3] == [
        ("10", "pass"),
        ("20", "fail"),
    ]
    assert_fits(page)


def test_a_failed_confirmation_stands_and_makes_the_next_one_harder(home):
    retcal, base, run = lay_out(home, {1: {}, 2: {"turns": str(home / "turned")}})
    retcal("check", base, run / "checkpoint-2")
    (home / "turned").touch()
    for _ in range(2):
        answer = retcal("check", base, run, "--json", code=1).json
        assert (answer["pick"], answer["confirmation"]["arm"]) == (None, "checkpoint-2")
    assert "(the confirmation)" in retcal("check", base, run / "checkpoint-2", code=1).out
    for again in (["--redraw"], []):
        answer = retcal("check", base, run, "--json", *again).json
        assert (answer["pick"], answer["confirmation"]["confirms"]) == ("checkpoint-1", 2)
    assert retcal.sql("SELECT count(*) FROM gate_verdicts WHERE arm = 'checkpoint-1'") == [(3,)]
    for text in (retcal("check", base, run).out, Path(answer["report"]).read_text()):
        assert (text.count("pass, then fail"), "Step 2 failed its confirmation" in text) == (1, True)


def test_the_best_on_a_benchmark_is_picked_among_those_that_keep_their_skills(home):
    scripts = {
        1: {"ability": 0.8},
        2: {"ability": 0.9},
        3: {"ability": 0.85},
        4: {"ability": 1, "wiped": "blue"},
    }
    retcal, base, run = lay_out(home, scripts)
    (home / "ours.csv").write_text(
        "question,answer\n" + "".join(f"Say the red number {n}.,{n}\n" for n in range(300))
    )
    answer = retcal("check", base, run, "--suite", home / "ours.csv", "--improve", "ours", "--json").json
    assert (answer["pick"], answer["confirmation"]["retrospective"]) == ("checkpoint-2", False)
    assert [each["verdict"] for each in answer["results"]] == ["pass", "pass", "pass", "fail"]


def test_a_run_whose_own_model_fails_is_no_pass(home, tmp_path):
    retcal, base, run = lay_out(home, {1: {}, 2: {}})
    shutil.copytree(write_arm(tmp_path / "final", ability=0.1), run, dirs_exist_ok=True)
    answer = retcal("check", base, run, "--json", code=1).json
    assert (answer["pick"], answer["results"][-1]["arm"]) == ("checkpoint-2", "run")
    assert [
        each["arm"] for each in retcal("check", base, run, "--final", "--json", code=1).json["results"]
    ] == ["run"]
    assert "checked on its own" in retcal.refuses("check", base, run, base.parent)


def test_checkpoints_are_found_in_step_order(tmp_path):
    for name in ("step_100", "step_20", "best", "last", "tmp-checkpoint-7", "step_300"):
        write_stand_in(tmp_path / name, name)
    (tmp_path / "best/trainer_state.json").write_text(json.dumps({"global_step": 60}))
    (tmp_path / "step_20/trainer_state.json").write_text('{"global_')
    (tmp_path / "step_300/model.safetensors").write_bytes(b"half")
    assert (is_run(str(tmp_path)), is_run(str(tmp_path / "best"))) == (True, False)
    assert [(each.folder.name, each.step) for each in find_checkpoints(str(tmp_path))] == [
        ("step_20", 20),
        ("best", 60),
        ("step_100", 100),
    ]


def test_a_checkpoint_without_a_tokenizer_borrows_its_parents(tmp_path):
    parent, bare = write_model(tmp_path / "parent"), write_stand_in(tmp_path / "checkpoint-1")
    linked = with_tokenizer(bare, parent, tmp_path)
    assert (linked / "tokenizer.json").samefile(parent / "tokenizer.json")
    assert (linked / "config.json").samefile(bare / "config.json")
    assert not (bare / "tokenizer.json").exists()
