"""A study that the first release made, with what that release answered on it, in `answers.json.gz`."""

import gzip
import json
import shutil

import pytest

from retcal_assets.evaluation.verdicts.formats import read_record
from retcal_assets.evaluation.verdicts.history import History
from retcal_assets.scoring import GRADER_VERSION
from retcal_assets.store.lake_tables import VERDICTS
from retcal_assets.store.study import Study
from retcal_assets_tests.conftest import FORMAT_1
from retcal_assets_tests.evaluation.tables import on
from retcal_assets_tests.scripted import events

ANSWERS = json.loads(gzip.decompress((FORMAT_1 / "answers.json.gz").read_bytes()))


def copy_study(home):
    shutil.copytree(FORMAT_1, home)
    # That release chose this by the study's timings, and its `plan` depends on it.
    with (home / "study.toml").open("a") as settings:
        settings.write("[gate]\nscreens_per_look = 2\n")
    return home


@pytest.fixture(autouse=True)
def study(home):
    copy_study(home)


def within(then, now):
    """What is now answered, less the keys that have been added."""
    if isinstance(then, dict) and isinstance(now, dict):
        return {key: within(then[key], now[key]) for key in then.keys() & now.keys()}
    if isinstance(then, list) and isinstance(now, list) and len(then) == len(now):
        return [within(*both) for both in zip(then, now, strict=True)]
    return then if isinstance(then, float) and now == pytest.approx(then) else now


def gives_the_same_answers(retcal):
    for answer in ANSWERS:
        now = retcal(*answer["command"], code=answer["code"]).lines
        if "flipped_from_parent" in str(answer["command"]):  # It had no rows for an arm that was only gated.
            now = [[row for row in now[0] if row["role"] != "gate"]]
        assert within(answer["output"], now) == answer["output"], answer["command"]


def grader_versions(home):
    gradings = [cell.grading for _, cell in Study(home).catalog().cells()]
    return {grading.grader_version for grading in gradings if grading} - {None}


def test_it_answers_as_it_did_before_and_after_it_is_written_to(retcal):
    assert max(grader_versions(retcal.home)) < GRADER_VERSION
    before = retcal.files()
    gives_the_same_answers(retcal)
    assert "no model is loaded" in retcal("run").err
    assert grader_versions(retcal.home) == {GRADER_VERSION}
    gives_the_same_answers(retcal)
    assert (retcal.files().items() >= before.items(), events(retcal.home)) == (True, [])


def test_it_goes_on_and_a_verdict_of_a_corrected_rule_is_not_repeated(retcal):
    corrected = retcal("gate", "elsewhere", *on("bench"), "--json", code=1).json
    assert (corrected["attempt"], corrected["earlier_verdicts"]) == (2, ["undecided"])
    retcal("screen", "new")
    retcal("run")
    assert retcal("readout", "--json").json["arms"]["tuned"]["screens"] == ["1", "2", "3"]


def test_an_attempt_that_was_finished_under_another_name_for_its_control(home):
    catalog = Study(home).catalog()
    plan = History(catalog).plans[0]
    (stored,) = [row["result"] for row in catalog.rows(VERDICTS) if row["attempt_id"] == plan.attempt_id]
    renamed = json.loads(stored)
    renamed["against"] = {"twin": renamed["against"]["parent"]}
    assert read_record(json.dumps(renamed), plan) == read_record(stored, plan)
