"""A study of checks in format 2, with what its release answered on it and the verdicts that it showed."""

import gzip
import json
import shutil

import pytest

from retcal_assets.evaluation.verdicts.history import History
from retcal_assets.store.study import Study
from retcal_assets_tests.conftest import FORMAT_2
from retcal_assets_tests.scripted import events
from retcal_assets_tests.test_released import within


def recorded(name):
    return json.loads(gzip.decompress((FORMAT_2 / name).read_bytes()))


@pytest.fixture(autouse=True)
def study(home):
    shutil.copytree(FORMAT_2, home)


def test_it_answers_as_it_did(retcal):
    for answer in recorded("answers.json.gz"):
        now = retcal(*answer["command"]).lines
        assert within(answer["output"], now) == answer["output"], answer["command"]


def test_its_verdicts_are_whole_and_gain_their_coverage(home):
    history = History(Study(home).catalog())
    then, now = (
        recorded("verdicts.json.gz"),
        [history.verdict(plan).model_dump(mode="json") for plan in history.plans],
    )
    assert within(then, now) == then
    failed = {
        result["arm"]: [item["name"] for item in result["coverage"] if item["state"] == "failed"]
        for result in now
    }
    assert failed == {"same": [], "forgetful": ["total", "facts"], "endless": ["stopping"], "new": ["names"]}


def test_asking_again_repeats_its_verdicts_and_runs_no_model(retcal, home):
    models = [home / "models" / name for name in ("base", "same", "forgetful", "endless")]
    results = retcal("check", *models, "--protocol", "sequential", "--json", code=1).json["results"]
    verdicts = [(result["verdict"], result["attempt"]) for result in results]
    assert verdicts == [("pass", 1), ("fail", 1), ("fail", 1)]
    assert events(home) == []
    assert "forgetful" in (home / "report.html").read_text()
