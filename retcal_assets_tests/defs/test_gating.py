"""Gates on fresh screens."""

import json
import shutil
from unittest.mock import ANY

import pytest

import retcal_assets
from retcal_assets_tests.driver import Retcal, wait_for
from retcal_assets_tests.scripted import SETTINGS, events, make_study, write_arm

pytestmark = pytest.mark.usefixtures("lean")


ARMS = {"parent": {}, "good": {"noise": 0.1}, "bad": {"ability": 0.4}}


@pytest.fixture(scope="module")
def pinned(tmp_path_factory):
    retcal = Retcal(tmp_path_factory.mktemp("pinned"))
    make_study(retcal, ARMS, screens=0)
    return retcal.home


@pytest.fixture(autouse=True)
def study(pinned, home):
    shutil.copytree(pinned, home)


def test_arms_share_screens_and_the_verdict_stands(retcal, home):
    good, bad = retcal("gate", "good", "bad", "--json", code=1).lines
    assert (good["verdict"], bad["verdict"], good["protocol"], good["band"]) == (
        "pass",
        "fail",
        "calibrated",
        5,
    )
    assert good["screens"] == bad["screens"]
    assert (len(good["screens"]), good["retrospective"], good["authenticated"]) == (3, False, True)
    assert [(good["tree_sha256"],)] == retcal.sql(
        "SELECT tree_sha256 FROM authenticated_composites WHERE arm = 'good'"
    )
    assert len(events(home, "load")) == 3
    assert "at least one of them wrong" in retcal("gate", "good", "bad", code=1).out
    assert retcal("gate", "good", "--json").json == good
    assert len(events(home, "load")) == 3
    assert retcal("readout", "--json").json["screens"] == []
    assert "belongs to a gate" in retcal.refuses("screen", "new", "--seed", int(good["screens"][-1]) + 1)

    (home / "models/good/config.json").write_text("{}")
    assert "config.json" in retcal.refuses("gate", "good")


def test_renaming_hides_nothing_and_a_redraw_is_a_new_attempt(retcal, home, tmp_path):
    single = ["--protocol", "single_screen", "--json"]
    first = retcal("gate", "bad", *single, code=1).json
    retcal("arm", "remove", "bad")
    retcal("arm", "add", "innocent", shutil.copytree(home / "models/bad", tmp_path / "innocent"))
    assert retcal("gate", "innocent", *single, code=1).json == first | {"arm": "innocent", "engines": ANY}
    assert retcal.sql("SELECT arm, attempt FROM gate_verdicts ORDER BY 1") == [("bad", 1), ("innocent", 1)]
    second = retcal("gate", "innocent", *single, "--redraw", code=1).json
    assert (second["attempt"], second["earlier_verdicts"]) == (2, ["fail"])
    assert second["screens"] != first["screens"]
    assert retcal("gate", "innocent", *single, code=1).json == second


def test_a_pass_on_screens_that_turn_up_in_a_corpus_is_void(retcal, home):
    gate = ["gate", "good", "--protocol", "single_screen", "--json"]
    (screen,) = retcal(*gate).json["screens"]
    leaked = retcal("screen", "export", screen).lines[:9]
    questions = [line["messages"][0]["content"].split("\n")[0] for line in leaked]
    (home / "train.jsonl").write_text("".join(json.dumps({"prompt": text}) + "\n" for text in questions))
    clean = (home / "study.toml").read_text()
    retcal.configure(clean.replace("[engine]", 'corpora = ["train.jsonl"]\n[engine]'))
    void = retcal(*gate, code=3).json
    assert (void["verdict"], void["attempt"]) == ("undecided", 1)
    assert void["void"] == f"9 tasks of screen {screen} are in the training corpus train.jsonl"
    assert "void" in retcal(*gate, "--screen", screen, code=3).json["against"]["parent"]["reason"]
    assert retcal.sql("SELECT DISTINCT verdict, void FROM gate_verdicts") == [("undecided", void["void"])]
    retcal.configure(clean)
    retcal("arm", "add", "again", home / "models/good")
    assert retcal("gate", "again", *gate[2:], code=3).json["void"] == void["void"]
    assert retcal(*gate, "--redraw").json["void"] is None


def test_a_new_folder_draws_the_same_screens(retcal, pinned, tmp_path):
    elsewhere = Retcal(shutil.copytree(pinned, tmp_path / "elsewhere"))
    gate = ["gate", "good", "--protocol", "single_screen", "--json"]
    assert retcal(*gate).json["against"] == elsewhere(*gate).json["against"]


def test_an_identical_copy_passes_with_an_interval(retcal, home, tmp_path):
    result = retcal_assets.gate(
        "copy", source=shutil.copytree(home / "models/parent", tmp_path / "c"), home=home
    )
    against = result.details["against"]["parent"]
    assert (result.verdict, against["lost"], against["gained"]) == ("pass", 0, 0)
    assert against["low"] < 0 < against["high"]
    assert "cannot differ" in result.details["warnings"][0]
    retcal("screen", "new")
    assert "named with --arm: copy" in retcal("run").err


@pytest.mark.parametrize("per_look", [1, 2])
def test_sequential_stops_at_its_first_look(retcal, per_look):
    retcal.configure(SETTINGS.format(size=104) + f"[gate]\nscreens_per_look = {per_look}")
    assert (
        len(retcal("gate", "bad", "--protocol", "sequential", "--json", code=1).json["screens"]) == per_look
    )
    assert retcal.sql("SELECT count(*) FROM screens") == [(per_look,)]


def test_a_noisy_pair_draws_more_than_the_calibration_asked_for(retcal, home):
    retcal("screen", "new", "--count", "2")
    retcal("arm", "add", "steady", write_arm(home / "models/steady"))
    retcal("run", "--arm", "parent", "--arm", "steady")
    assert retcal("readout", "--json").json["adjudication_protocol"] == "single_screen"
    retcal("arm", "add", "noisy", write_arm(home / "models/wild", noise=0.9))
    steady, noisy = retcal("gate", "steady", "noisy", "--json", code=None).lines
    assert len(steady["screens"]) == 1 < len(noisy["screens"])


def test_the_attempt_is_on_record_before_any_model_runs_and_is_resumed(retcal, home):
    retcal("arm", "add", "frail", write_arm(home / "models/frail", dies_on=3))
    broken = retcal("gate", "frail", "good", "--protocol", "pooled_k3", "--json", code=2)
    assert {line["arm"]: line["verdict"] for line in broken.lines} == {"good": "pass", "frail": "error"}
    assert "error: frail: " in broken.err
    ((screens, verdict),) = retcal.sql("SELECT screens, verdict FROM gate_verdicts WHERE arm = 'frail'")
    assert verdict is None
    resumed = retcal("gate", "frail", "--protocol", "pooled_k3", "--redraw", "--json").json
    assert (resumed["attempt"], resumed["screens"]) == (1, screens)


def test_a_name_that_is_given_to_other_weights_in_mid_gate_gets_no_verdict(retcal, home):
    (hold := home / "models/hold-parent-1").touch()
    process = retcal.fork("gate", "bad", "--protocol", "single_screen")
    wait_for(lambda: len(events(home, "generate")) == 2)
    retcal("arm", "remove", "bad")
    retcal("arm", "add", "bad", home / "models/good")
    hold.unlink()
    _, errors = process.communicate()
    assert (process.returncode, "replaced during the gate" in errors) == (2, True)
    assert retcal.sql("SELECT verdict FROM gate_verdicts") == [(None,)]


def test_another_dtype_is_another_series_but_hides_no_attempt(retcal):
    gate = ["gate", "bad", "--protocol", "single_screen", "--json"]
    retcal(*gate, code=1)
    retcal.configure(SETTINGS.format(size=104) + '[arms.bad]\ndtype = "float16"\n[arms.baad]\n')
    again = retcal(*gate, code=1)
    assert (again.json["attempt"], [other["verdict"] for other in again.json["other_attempts"]]) == (
        1,
        ["fail"],
    )
    assert "the study lacks: baad" in again.err


def test_a_corpus_that_is_missing_stops_a_new_pass_and_no_old_one(retcal, home):
    gate = ["gate", "good", "--protocol", "single_screen", "--json"]
    (screen,) = retcal(*gate).json["screens"]
    retcal.configure(
        (home / "study.toml").read_text().replace("[engine]", 'corpora = ["gone.jsonl"]\n[engine]')
    )
    assert "gone.jsonl, in suite.corpora, is missing" in retcal(*gate).err
    assert "in suite.corpora, is missing" in retcal(*gate, "--screen", screen, code=2).err


def test_arguments_of_the_wrong_kind_are_refused(retcal, home):
    assert "a file is needed" in retcal.refuses("arm", "add", "x", home / "models/good", "--receipt", "")
    for wrong in ({"band": "wide"}, {"protocol": 3}):
        with pytest.raises(retcal_assets.RetcalError, match=next(iter(wrong))):
            retcal_assets.gate("good", home=home, **wrong)
