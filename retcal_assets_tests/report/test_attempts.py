"""Each attempt is shown as what it is, and under the names that it was made with."""

import json

import pytest

from retcal_assets_tests.report.helpers import begin_gate, import_rows, table
from retcal_assets_tests.scripted import make_study

pytestmark = pytest.mark.usefixtures("lean")

SINGLE = ("--protocol", "single_screen")


def import_arm(retcal, arm, first_right):
    rows = [(arm, 1, n, "sums", int(n >= first_right)) for n in range(104)]
    import_rows(retcal, "arm,screen,task_id,skill,correct", rows, "--role", "gate")


@pytest.fixture
def twins(retcal):
    retcal("init", "--parent", "base")
    for arm, first_right in {"base": 20, "hurt": 50, "again": 50}.items():
        import_arm(retcal, arm, first_right)


def verdicts(page):
    return [(row["Model"], row["Attempt"], row["Verdict"]) for row in table(page, "Every attempt")]


def test_a_pass_on_screens_that_a_corpus_has_come_to_hold_is_void(retcal, home, open_report):
    make_study(retcal, {"parent": {}, "good": {"noise": 0.1}}, screens=0)
    (screen,) = retcal("gate", "good", *SINGLE, "--json").json["screens"]
    question = retcal("screen", "export", screen).lines[0]["messages"][0]["content"].split("\n")[0]
    (home / "train.jsonl").write_text(json.dumps({"prompt": question}) + "\n")
    settings = (home / "study.toml").read_text()
    retcal.configure(settings.replace("[engine]", 'corpora = ["train.jsonl"]\n[engine]'))
    before = retcal.files()
    page = open_report(home)
    assert retcal.files() == before
    assert page.inner_text("h1") == "good has a void pass, which does not count."
    assert "in the training corpus train.jsonl" in page.inner_text("header")
    assert "Against parent: void." in page.text_content(".gate")
    assert verdicts(page) == [("good", "1", "void")]
    assert page.locator(":is(#gates, #attempts) .pass").count() == 0
    assert "pass" not in page.locator("#attempts svg text").all_text_contents()


def test_one_attempt_under_two_names(twins, retcal, home, open_report):
    for arm in ("hurt", "again"):
        retcal("gate", arm, "--screen", "1", *SINGLE, code=1)
    page = open_report(home)
    assert "again against base (first checked as hurt)" in page.inner_text(".models")
    again, hurt = page.locator(".gate").all_inner_texts()
    assert "on record as hurt against base: fail" in again
    assert "on record as again against base: fail" in hurt
    assert verdicts(page) == [("again", "1", "fail"), ("hurt", "1", "fail")]


def test_an_attempt_that_finished_under_another_name(twins, retcal, home, open_report):
    begin_gate(home, "hurt", ["1"], "single_screen")
    retcal("gate", "again", "--screen", "1", *SINGLE, code=1)
    page = open_report(home)
    assert page.inner_text("h1") == ("Of 2 models, 1 fails and 1 was not checked to the end.")
    assert "on record as again against base: fail" in page.inner_text(".gate.unfinished")
    assert verdicts(page) == [("again", "1", "fail"), ("hurt", "1", "unfinished")]


@pytest.mark.parametrize("reused", ["hurt", "base"])
def test_a_name_that_went_to_other_results_lends_the_gate_no_flips(twins, retcal, home, open_report, reused):
    retcal("gate", "hurt", "--screen", "1", *SINGLE, code=1)
    retcal("arm", "remove", reused)
    import_arm(retcal, reused, 30)
    page = open_report(home)
    assert ("since replaced" in page.inner_text(".models")) == (reused == "hurt")
    assert page.locator(".flip").count() == 0
