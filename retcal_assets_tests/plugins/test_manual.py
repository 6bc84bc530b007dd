"""The plugins in `docs/extending.md` work as they are written."""

import json
import re
from types import SimpleNamespace

from retcal_assets import registry
from retcal_assets.checks import Exchange, Reply
from retcal_assets.engines.installed import engine_class_of, installed_engines
from retcal_assets.importers import ImportOptions, read_results
from retcal_assets.scoring import grade_task
from retcal_assets.scoring.health import Written
from retcal_assets.suites import everyday
from retcal_assets_tests.conftest import ROOT


def install(site, kind, target="mine"):
    manual = (ROOT / "docs/extending.md").read_text()
    source = re.search(rf"## Add an? {kind}\n\n```python\n(.*?)```", manual, re.DOTALL)[1]
    site.install("mine", {f"retcal.{kind}s": {"own": target}}, source)


def test_the_check(site):
    install(site, "check", "mine:check")
    calm, loud = (Reply("1", "general", 1, Written(text), 2, "Hi", False) for text in ("Hi.", "Hi!!!!!!"))
    evidence = SimpleNamespace(exchanges=[Exchange(("1", 0), calm, calm), Exchange(("1", 1), loud, calm)])
    (result,) = registry.installed("checks")["own"](evidence)
    assert (result.verdict, result.example) == ("fail", ("1", 1))


def test_the_scorer(site):
    install(site, "scorer", "mine:score")
    score = registry.installed("scorers")["own"]
    assert (score("It is Lima.", "lima"), score("It is Oslo.", "lima")) == (1, 0)


def test_the_skill(site):
    install(site, "skill")
    task = everyday.task(everyday.Fit({}), "own", 3, 1)
    number = int(re.search(r"\d+", task.prompt.question)[0])
    assert grade_task(f"Twice {number} is {2 * number}.", task).score == 1


def test_the_importer(site, tmp_path):
    install(site, "importer")
    samples = [{"id": "a", "passed": True}, {"id": "b", "passed": False}]
    path = tmp_path / "run.trial"
    path.write_text(json.dumps({"trial": "sums", "temperature": 0, "samples": samples}))
    (cell,) = read_results([path], ImportOptions(arm="base")).cells
    assert (cell.screen, [task.correct for task in cell.tasks]) == ("sums", [True, False])
    assert cell.conditions == {"tool": "own", "temperature": 0}


def test_the_engine_is_accepted(site):
    install(site, "engine", "mine:Engine")
    assert engine_class_of(installed_engines()["own"]).__name__ == "Engine"
