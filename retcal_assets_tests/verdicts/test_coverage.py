"""All that was asked is accounted for, and what is missing is never called held."""

from dataclasses import replace

import pytest

from retcal_assets_tests.verdicts.evidence import (
    ERROR,
    FAIL,
    UNDECIDED,
    Cut,
    doubling,
    only_result,
    states,
    write_log,
    wrong,
)

pytestmark = pytest.mark.usefixtures("lean")


MOSTLY_RIGHT = [n % 4 > 0 for n in range(160)]


def test_files_of_one_name_are_both_asked(retcal, server, tmp_path):
    lost = server.suite(tmp_path / "old/eval.csv", doubling(60, "old", tuned=wrong))
    kept = server.suite(tmp_path / "new/eval.csv", doubling(90, "new"))
    result = only_result(retcal("check", *server.pair, *lost, *kept, "--json", code=FAIL))
    benchmarks = [item["state"] for item in result["coverage"] if item["kind"] == "benchmark"]
    assert sorted(benchmarks) == ["failed", "held"]


def test_a_skill_that_the_base_cannot_do_is_left_out_by_name(retcal, server, tmp_path):
    tasks = doubling(120) + doubling(30, "beyond", base=wrong, tuned=wrong)
    done = retcal("check", *server.pair, *server.suite(tmp_path / "t.csv", tasks), "--json")
    result = only_result(done)
    assert (states(result)["doubling"], states(result)["beyond"]) == ("held", "left_out")
    covered, _, not_covered = " ".join(result["explanation"]["lines"]).partition("Not covered")
    assert "beyond" in not_covered and "beyond." not in covered
    assert (result["scorers"], result["sampling"]) == ({"t": "number"}, "greedy")


def test_answers_that_seem_misread_are_undecided_with_an_example(retcal, server, tmp_path):
    colours = [
        replace(task, answer="teal / turquoise", replies={"base": "teal", "tuned": "a banana"})
        for task in doubling(30, "colours")
    ]
    done = retcal(
        "check", *server.pair, *server.suite(tmp_path / "t.csv", doubling(150) + colours), code=None
    )
    assert done.code == UNDECIDED
    assert 'The file expects: "teal / turquoise"' in done.out and '"teal"' in done.out
    assert "Write the answers in the file" in done.out


@pytest.mark.parametrize(
    ("silence", "step"), [("", "gives empty replies"), (Cut("Let me first"), "room to finish")]
)
def test_a_silent_base_hides_no_loss(retcal, server, tmp_path, silence, step):
    tasks = doubling(
        120,
        base=lambda n, right: silence if n % 3 == 0 else right,
        tuned=lambda n, right: wrong(n, right) if n % 3 == 0 else right,
    )
    suite = server.suite(tmp_path / "t.csv", tasks)
    result = only_result(retcal("check", *server.pair, *suite, "--json", code=UNDECIDED))
    assert states(result)["t"] == "undecided"
    assert step in result["explanation"]["next"]


@pytest.mark.parametrize(("finishes_rightly", "state"), [(True, "undecided"), (False, "left_out")])
def test_cut_replies_hide_a_skill_only_if_the_base_can_do_it(
    retcal, server, tmp_path, finishes_rightly, state
):
    def base(n, right):
        if n % 2:
            return Cut("Let me first")
        return right if finishes_rightly else wrong(n, right)

    hard = doubling(16, "hard", base=base, tuned=lambda n, right: base(n, right) if n % 2 == 0 else "No.")
    suite = server.suite(tmp_path / "t.csv", doubling(200) + hard)
    assert states(only_result(retcal("check", *server.pair, *suite, "--json", code=None)))["hard"] == state


def test_one_server_that_repeats_itself_may_not_have_asked_the_candidate(retcal, server, tmp_path):
    tasks = doubling(60, tuned=lambda n, right: right.replace("tuned", "base"))
    done = retcal("check", *server.pair, *server.suite(tmp_path / "t.csv", tasks), code=UNDECIDED)
    assert "word for word" in done.out


def test_subjects_that_a_log_lacks_are_undecided(retcal, tmp_path):
    base = write_log(tmp_path / "base", dict.fromkeys(["exam_law", "exam_art"], MOSTLY_RIGHT), "exam")
    tuned = write_log(tmp_path / "tuned", {"exam_art": MOSTLY_RIGHT}, "exam")
    result = only_result(retcal("check", base, tuned, "--json", code=UNDECIDED))
    assert [state for name, state in states(result).items() if name.endswith("law")] == ["undecided"]
    assert "all the subjects" in result["explanation"]["next"]


def test_a_benchmark_that_a_log_lacks_is_no_pass(retcal, tmp_path):
    base = write_log(tmp_path / "base", {"sums": MOSTLY_RIGHT, "facts": MOSTLY_RIGHT})
    tuned = write_log(tmp_path / "tuned", {"sums": MOSTLY_RIGHT})
    answer = retcal("check", base, tuned, "--json", code=ERROR).json
    assert answer["verdict"] == "error" and "facts" in answer["errors"][0]["message"]


def test_a_limit_on_one_side_pairs_and_every_output_says_so(retcal, home, tmp_path):
    base = write_log(tmp_path / "base", {"sums": MOSTLY_RIGHT})
    tuned = write_log(tmp_path / "tuned", {"sums": MOSTLY_RIGHT[:120]}, whole=160)
    junit, card = tmp_path / "junit.xml", tmp_path / "card.md"
    outputs = [retcal("check", base, tuned, "--junit", junit, "--model-card", card).out]
    outputs += [retcal("check", base, tuned, form).out for form in ("--json", "--markdown")]
    outputs += [path.read_text() for path in (junit, card, home / "report.html")]
    assert all("40 of 160 tasks were left out" in output for output in outputs)


@pytest.mark.parametrize(
    "setting", ["tolerance = { doublng = 1 }", 'advisory = ["loopng"]', 'improve = ["doublng"]']
)
@pytest.mark.parametrize("fresh", [True, False])
def test_a_policy_name_that_matches_nothing_is_refused_first(retcal, server, home, tmp_path, setting, fresh):
    home.mkdir()
    retcal.configure(f'format = 2\nparent = "base"\n[gate]\n{setting}\n')
    suite = ["--suite", "starter"] if fresh else server.suite(tmp_path / "t.csv", doubling(30))
    done = retcal("check", *server.pair, *suite, code=ERROR)
    assert setting.split()[0] in done.err and "ng'" in done.err
    assert retcal.sql("select count(*) from completions") == [(0,)]
