"""A model has one standing, and an error is never hidden behind a pass."""

import json
from xml.etree import ElementTree

import pytest

from retcal_assets_tests.verdicts.evidence import (
    DOWN,
    ERROR,
    FAIL,
    doubling,
    only_result,
    write_log,
    wrong,
)

pytestmark = pytest.mark.usefixtures("lean")


MOSTLY_RIGHT = [n % 4 > 0 for n in range(160)]


def down(n, right):
    return DOWN


def test_a_pass_on_other_tasks_hides_no_fail(retcal, server, home, tmp_path):
    lost = server.suite(tmp_path / "general.csv", doubling(40, "general", tuned=wrong))
    kept = server.suite(tmp_path / "own.csv", doubling(90, "own"))
    junit, card = tmp_path / "junit.xml", tmp_path / "card.md"
    retcal("check", *server.pair, *lost, code=FAIL)
    done = retcal("check", *server.pair, *kept, "--junit", junit, "--model-card", card)
    markdown = retcal("check", *server.pair, *kept, "--markdown").out
    for text in (done.out, markdown, card.read_text()):
        assert text.index("FAIL") < text.index("PASS") and "general" in text
    assert ElementTree.parse(junit).find(".//failure") is not None
    assert "Ship it" not in done.out + (home / "report.html").read_text()
    standing = only_result(retcal("check", *server.pair, *kept, "--json"))["standing"]
    assert (standing["verdict"], [each["screens"] for each in standing["attempts"]]) == (
        "fail",
        [["general"]],
    )


def test_an_attempt_that_did_not_finish_leaves_the_fail(retcal, server, home, tmp_path):
    lost = server.suite(tmp_path / "general.csv", doubling(40, "general", tuned=wrong))
    card = tmp_path / "card.md"
    retcal("check", *server.pair, *lost, "--model-card", card, code=FAIL)
    broken = server.suite(tmp_path / "own.csv", doubling(20, "own", tuned=down))
    retcal("check", *server.pair, *broken, "--model-card", card, code=ERROR)
    assert "**ERROR**" in card.read_text() and "**FAIL**" in card.read_text()
    headline = (home / "report.html").read_text().partition("<h1")[2].partition("</h1>")[0]
    assert "fail" in headline.lower()


def test_a_log_that_was_evaluated_again_keeps_its_history(retcal, tmp_path):
    base = write_log(tmp_path / "base", {"sums": MOSTLY_RIGHT})
    tuned = write_log(tmp_path / "tuned", {"sums": [n % 4 > 1 for n in range(160)]})
    retcal("check", base, tuned, code=FAIL)
    for path in tuned.iterdir():
        path.unlink()
    write_log(tuned, {"sums": MOSTLY_RIGHT}, day=2)
    result = only_result(retcal("check", base, tuned, "--json"))
    assert (result["attempt"], result["earlier_verdicts"]) == (2, ["fail"])


def test_one_candidates_error_is_in_every_output(retcal, server, tmp_path):
    suite = server.suite(tmp_path / "t.csv", doubling(90, third=down))
    junit = tmp_path / "junit.xml"
    command = ["check", *server.pair, server.source("third"), *suite]
    answer = retcal(*command, "--json", "--junit", junit, code=ERROR).json
    assert (answer["verdict"], [result["verdict"] for result in answer["results"]]) == ("error", ["pass"])
    (error,) = answer["errors"]
    assert error["arm"].startswith("third") and "503" in error["message"]
    assert ElementTree.parse(junit).find("testsuite").get("errors") == "1"
    markdown = retcal(*command, "--markdown", code=ERROR).out
    assert markdown.index("**ERROR**") < markdown.index("**PASS**")


def test_no_green_file_outlives_an_error(retcal, tmp_path):
    base = write_log(tmp_path / "base", {"sums": MOSTLY_RIGHT})
    tuned = write_log(tmp_path / "tuned", {"sums": MOSTLY_RIGHT})
    junit, card = tmp_path / "junit.xml", tmp_path / "card.md"
    files = ["--junit", junit, "--model-card", card]
    for command in (["check", base, tmp_path / "absent"], ["gate", "absent"]):
        retcal("check", base, tuned, *files)
        assert "**PASS**" in card.read_text()
        done = retcal(*command, *files, "--json", code=ERROR)
        assert json.loads(done.out)["verdict"] == "error"
        assert "PASS" not in card.read_text() and ElementTree.parse(junit).find(".//error") is not None
