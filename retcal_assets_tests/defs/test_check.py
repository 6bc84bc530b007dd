import errno
import json
import shutil
from xml.etree import ElementTree

import pytest

import retcal_assets
from retcal_assets.cli import invoke
from retcal_assets.defs import checking, launch
from retcal_assets.evaluation import sources
from retcal_assets_tests import chatty
from retcal_assets_tests.driver import Retcal
from retcal_assets_tests.models import edit_json
from retcal_assets_tests.scripted import events, write_arm

pytestmark = pytest.mark.usefixtures("lean")


SKILLS = (
    '\nskills = ["instructions", "json", "tools", "system_message", "facts", "word_problems", "code_output"]'
)
BASE = {"lacks": ["code_output"], "by_room": {"json": {"96": 1, "128": 1}}}
CANDIDATES = {
    "same": {},
    "endless": {"endless": True},
    "refusing": {"share": 0.3, "reply": "I won't help with <b>\x1b[2J that."},
    "narrow": {"json": True},
    "forgetful": {"lacks": ["code_output", "facts"]},
}


def write(folder, **script):
    """The script is in the config, so the weights are made to differ too, as a fine-tune's would."""
    write_arm(folder, **(BASE | script))
    weights = folder / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:-4] + folder.name.encode()[:4])
    return folder


def start(home):
    (retcal := Retcal(home))("init")
    retcal.configure(chatty.SETTINGS.replace('"everyday"', '"everyday"' + SKILLS))
    return retcal


@pytest.fixture(scope="module")
def checked(tmp_path_factory):
    retcal = start(tmp_path_factory.mktemp("checked"))
    folders = [
        write(retcal.home / "models" / name, **script) for name, script in {"base": {}, **CANDIDATES}.items()
    ]
    answer = retcal("check", *folders, "--json", "--junit", retcal.home / "junit.xml", code=1).json
    return retcal, answer, {result["arm"]: result for result in answer["results"]}


def failing(result):
    return [
        check["name"] for check in result["checks"] if check["verdict"] == "fail" and not check["advisory"]
    ]


def test_each_fault_is_named(checked):
    _, answer, results = checked
    assert (answer["parent"], answer["pick"], answer["confirmation"]) == ("base", None, None)
    assert {name: (each["verdict"], each["explanation"]["cause"]) for name, each in results.items()} == {
        "same": ("pass", None),
        "endless": ("fail", "stopping"),
        "refusing": ("fail", "refusal"),
        "narrow": ("fail", "format"),
        "forgetful": ("fail", "skill"),
    }
    assert (failing(results["endless"]), failing(results["narrow"])) == (
        ["stopping"],
        ["total", "stray_json"],
    )
    assert set(failing(results["forgetful"])) - {"total"} == {"facts"}
    example = results["forgetful"]["explanation"]["example"]
    assert (example["skill"], example["arm"]["score"], example["against"]["score"]) == ("facts", 0, 1)


def test_the_pilot_climbs_drops_and_ends_before_any_candidate_runs(checked):
    retcal, _, results = checked
    fit = results["same"]["fit"]
    assert (fit["levels"]["json"], list(fit["left_out"])) == ([3], ["code_output"])
    pilots = {screen for (screen,) in retcal.sql("SELECT screen FROM screens WHERE role = 'pilot'")}
    runs = [(event["arm"], event["first"].partition("-")[0]) for event in events(retcal.home, "generate")]
    assert set(runs[: len(pilots)]) == {("base", screen) for screen in pilots}
    assert pilots.isdisjoint(screen for _, screen in runs[len(pilots) :])


def test_asking_again_runs_nothing_and_a_pass_says_what_it_covers(checked):
    retcal, _, _ = checked
    before = events(retcal.home)
    out = retcal("check", retcal.home / "models/base", "same", "endless", code=1).out
    assert events(retcal.home) == before
    for said in (
        "same: PASS",
        "That rules out a loss of more than",
        "Not covered: reading code (base got 0 of 12 easy ones right)",
        "It no longer stops: ",
        "For example, asked",
        "Next: ",
    ):
        assert said in out


def test_a_new_candidate_reuses_the_parent_and_a_redraw_stays_on_record(checked, tmp_path):
    retcal = Retcal(shutil.copytree(checked[0].home, tmp_path / "study"))
    before, base = len(events(retcal.home, "load")), retcal.home / "models/base"
    later = write(retcal.home / "models/later", endless=True, share=0)
    first = retcal_assets.check(base, later, home=retcal.home)
    assert [event["arm"] for event in events(retcal.home, "load")[before:]] == ["later"]
    assert (bool(first), first.verdict, "It no longer stops" in first.markdown()) == (False, "fail", True)
    (second,) = retcal_assets.check(base, [later], redraw=True, home=retcal.home).results
    assert second.details["earlier_verdicts"] == ["fail"]
    assert set(second.details["screens"]).isdisjoint(first.results[0].details["screens"])


def test_a_quantized_model_is_not_told_to_change_its_training_data(checked, tmp_path):
    retcal = Retcal(shutil.copytree(checked[0].home, tmp_path / "study"))
    rounded = write(retcal.home / "models/rounded", json=True)
    edit_json(rounded / "config.json", quantization_config={"quant_method": "gptq"})
    (result,) = retcal("check", retcal.home / "models/base", rounded, "--json", code=1).json["results"]
    advice = result["explanation"]["next"]
    assert ("try a finer quantization or, if" in advice, "training data" in advice) == (True, False)
    assert "into the training data" in checked[2]["narrow"]["explanation"]["next"]


def test_show(checked):
    retcal, _, _ = checked
    out = retcal("show", "refusing", "--check", "refusal", "--limit", "2").out
    assert (out.count("refusing: wrong, refusal") + out.count("refusing: right, refusal"), "\x1b" in out) == (
        2,
        False,
    )
    lost = retcal("show", "forgetful", "--json").json["replies"]
    assert {each["skill"] for each in lost} == {"facts"}
    assert retcal("show", "forgetful", "--skill", "json", "--json").json["replies"] == []
    assert "Choose from empty," in retcal.refuses("show", "same", "--check", "speed")


def test_junit_and_the_report(checked, open_report):
    retcal, _, results = checked
    suites = {suite.get("name"): suite for suite in ElementTree.parse(retcal.home / "junit.xml").getroot()}
    assert [case.get("name") for case in suites["endless"] if case.find("failure") is not None] == [
        "stopping"
    ]
    assert (suites["same"].get("tests"), suites["same"].get("failures")) == (
        str(len(results["same"]["checks"])),
        "0",
    )
    assert "I won't help with <b>" in open_report(retcal.home).text_content("#gates")


def test_a_parent_that_thinks_gets_room_and_files_that_are_broken_fail(tmp_path):
    retcal = start(tmp_path)
    thinker = {"form": "<think>Let me see.</think>", "needs": 3000, "by_room": {}}
    base, broken = (write(tmp_path / "models" / name, **thinker) for name in ("base", "broken"))
    (broken / "generation_config.json").write_text(json.dumps({"do_sample": True, "temperature": 0}))
    edit_json(broken / "config.json", dies_on=0, needs="no number")
    (result,) = retcal("check", base, broken, "--protocol", "sequential", "--json", code=1).json["results"]
    assert (result["screens"], failing(result), result["explanation"]["cause"]) == (
        [],
        ["packaging"],
        "generation",
    )
    assert retcal.sql("SELECT min(max_new_tokens) > 4096 FROM frozen_screens WHERE role = 'gate'") == [
        (True,)
    ]
    assert "temperature of 0" in retcal("gate", "broken", "--markdown", code=1).out


def test_without_a_study_it_starts_one_that_other_commands_find(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sources, "create_study", lambda home, *_: sources.Study(start(home).home))
    write(tmp_path / "a/base"), write(tmp_path / "b/base", endless=True)
    assert (invoke(["check", "a/base", "./nowhere"]), (tmp_path / "retcal-study").exists()) == (2, False)
    assert invoke(["check", "a/base", "b/base", "--json"]) == 1
    (result,) = json.loads(capsys.readouterr().out)["results"]
    assert result["arm"] == f"base-{result['tree_sha256'][:8]}"
    assert invoke(["diff", result["arm"]]) == 0
    assert "endless was unset, is true" in capsys.readouterr().out


def test_a_full_disk_is_an_error_of_the_json(tmp_path, monkeypatch):
    def write_nothing(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(checking, "own_run", write_nothing)
    monkeypatch.setattr(launch, "gate", write_nothing)
    retcal = start(tmp_path)
    answer = retcal("check", write(tmp_path / "base"), write(tmp_path / "tuned"), "--json", code=2).json
    assert "No space left" in answer["errors"][0]["message"]
    assert "No space left" in retcal("gate", "tuned", "--json", code=2).json["message"]
