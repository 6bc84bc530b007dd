"""Clear breakage fails by default, by every way in, and the verdict names the right cause."""

import pytest

from retcal_assets import api
from retcal_assets_tests.evaluation.tables import on, write_grades
from retcal_assets_tests.verdicts.evidence import (
    FAIL,
    PASS,
    UNDECIDED,
    doubling,
    only_result,
    states,
    write_log,
    wrong,
)

pytestmark = pytest.mark.usefixtures("lean")


@pytest.mark.parametrize(("kept", "code"), [(60, FAIL), (91, FAIL), (110, PASS)])
def test_a_fifth_of_a_low_score_is_a_loss(retcal, tmp_path, kept, code):
    base = write_log(tmp_path / "base", {"olympiad": [n < 120 for n in range(1000)]})
    tuned = write_log(tmp_path / "tuned", {"olympiad": [n < kept for n in range(1000)]})
    result = only_result(retcal("check", base, tuned, "--json", code=code))
    assert states(result)["olympiad"] == ("failed" if code == FAIL else "held")


def test_a_fault_in_few_replies_fails_where_the_base_has_none(retcal, server, tmp_path):
    tasks = doubling(200, tuned=lambda n, right: right + "<|eot_id|>" if n % 14 == 0 else right)
    suite = server.suite(tmp_path / "t.csv", tasks)
    result = only_result(retcal("check", *server.pair, *suite, "--json", code=FAIL))
    assert [name for name, state in states(result).items() if state == "failed"] == ["leaked_tokens"]


@pytest.mark.parametrize(("faults", "code"), [(3, PASS), (4, UNDECIDED)])
def test_a_new_habit_holds_back_a_pass_on_a_file_too(retcal, server, tmp_path, faults, code):
    tasks = doubling(200, tuned=lambda n, right: right + "<|eot_id|>" if 0 < n <= faults else right)
    suite = server.suite(tmp_path / "t.csv", tasks)
    result = only_result(retcal("check", *server.pair, *suite, "--json", code=code))
    assert states(result)["leaked_tokens"] == ("left_out" if code == PASS else "undecided")


@pytest.mark.parametrize("habit", ["{}", "<think>\n\n</think>\n{}"])
def test_a_model_that_stopped_thinking_fails(retcal, server, tmp_path, habit):
    tasks = doubling(
        40,
        base=lambda n, right: f"<think>\nTwice is the number plus itself.\n</think>\n{right}",
        tuned=lambda n, right: habit.format(right),
    )
    suite = server.suite(tmp_path / "t.csv", tasks)
    result = only_result(retcal("check", *server.pair, *suite, "--json", code=FAIL))
    assert states(result)["thinking"] == "failed"


def test_a_lost_skill_is_the_cause_where_both_reply_in_one_way(retcal, server, tmp_path):
    tasks = doubling(120) + doubling(24, "rare", tuned=wrong)
    suite = server.suite(tmp_path / "t.csv", tasks)
    explanation = only_result(retcal("check", *server.pair, *suite, "--json", code=FAIL))["explanation"]
    assert explanation["cause"] == "skill" and "rare" in explanation["lines"][0]


def test_no_row_passes_unless_it_held(retcal, server, tmp_path):
    tasks = doubling(200) + doubling(5, "gone", tuned=wrong)
    tasks += doubling(6, "halved", tuned=lambda n, right: right if n % 2 else wrong(n, right))
    tasks += doubling(6, "dented", tuned=lambda n, right: right if n % 6 else wrong(n, right))
    suite, card = server.suite(tmp_path / "t.csv", tasks), tmp_path / "card.md"
    done = retcal("check", *server.pair, *suite, "--model-card", card, code=UNDECIDED)
    rows = dict(line.strip("| ").split(" | ")[:2] for line in card.read_text().splitlines() if " | " in line)
    verdicts = [rows[f"{skill} in t"] for skill in ("doubling", "gone", "halved", "dented")]
    assert verdicts == ["pass", "undecided", "undecided", "undecided (advisory)"]
    assert "Add tasks of gone" in done.out


@pytest.fixture
def one_skill_lost(retcal, tmp_path):
    """Over six screens, 12 tasks of one skill are lost, and the total stays within its band."""
    arms = {
        "base": lambda screen, task: int(task % 13 > 0 or task < 26),
        "tuned": lambda screen, task: int(task % 13 > 0),
    }
    retcal("init", "--parent", "base")
    retcal("import", write_grades(tmp_path / "grades.csv", arms, screens=6))
    return range(1, 7)


def test_a_lost_skill_fails_by_the_command_and_in_python(retcal, home, one_skill_lost):
    (result,) = retcal("gate", "tuned", *on(*one_skill_lost), "--json", code=FAIL).lines
    assert (result["fail_on_skill_loss"], states(result)["skill0"]) == (True, "failed")
    assert api.gate("tuned", screens=list(map(str, one_skill_lost)), home=home).verdict == "fail"


def test_the_study_records_whether_a_lost_skill_fails(retcal, one_skill_lost):
    retcal.configure('format = 2\nparent = "base"\n[gate]\nfail_on_skill_loss = false\n')
    (result,) = retcal("gate", "tuned", *on(*one_skill_lost), "--json").lines
    assert states(result)["skill0"] == "left_out"


def test_a_published_protocol_judges_the_total_alone_and_says_so(retcal, one_skill_lost):
    done = retcal("gate", "tuned", *on(*one_skill_lost), "--protocol", "pooled_k6")
    assert "total alone" in done.out


def test_an_advisory_benchmark_does_not_excuse_the_health_check_of_its_name(retcal, server, tmp_path):
    leaking = doubling(90, "own", tuned=lambda n, right: f"<pad> {right}")
    suites = server.suite(tmp_path / "own.csv", leaking)
    suites += server.suite(tmp_path / "leaked_tokens.csv", doubling(10, "other"))
    result = only_result(
        retcal("check", *server.pair, *suites, "--advisory", "leaked_tokens", "--json", code=FAIL)
    )
    assert result["explanation"]["cause"] == "leaked_tokens"
