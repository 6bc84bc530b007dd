import json
import shutil
from xml.etree import ElementTree

import pytest

import retcal_assets
from retcal_assets_tests.conftest import ROOT
from retcal_assets_tests.driver import Retcal
from retcal_assets_tests.evaluation.tables import on

pytestmark = pytest.mark.usefixtures("lean")


# Tasks, lost and gained.
BENCHMARKS = {"large": (6000, 240, 120), "small": (200, 6, 6), "ours": (200, 2, 40)}


def write(path, benchmarks=BENCHMARKS, arms=("base", "tuned")):
    rows = [
        f"{arm},{name},{name}{n},{int(n >= lost if arm != 'base' else not lost <= n < lost + gained)}"
        for name, (size, lost, gained) in benchmarks.items()
        for arm in arms
        for n in range(size)
    ]
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("\n".join(["arm,benchmark,task_id,correct", *rows]))
    return path


@pytest.fixture(scope="module")
def imported(tmp_path_factory):
    (retcal := Retcal(tmp_path_factory.mktemp("policy")))("init", "--parent", "base")
    retcal("import", write(retcal.home / "grades.csv"))
    return retcal.home


@pytest.fixture
def gate(imported, retcal):
    shutil.copytree(imported, retcal.home)
    return lambda *options, code: retcal("gate", "tuned", *on(*BENCHMARKS), *options, code=code)


def verdicts(result):
    return {
        c["name"]: c["verdict"] + "?" * c["advisory"] for c in result["checks"] if c["kind"] == "benchmark"
    }


def test_each_benchmark_is_a_check_of_its_own(gate, retcal, open_report):
    result = gate("--tolerance", "1", "--improve", "ours", "--json", code=1).json
    assert verdicts(result) == {"large": "fail", "ours": "pass", "small": "undecided"}
    assert result["policy"] == {"tolerance": {"*": 1}, "improve": ["ours"], "advisory": []}
    assert (result["checks"][0]["points"], result["explanation"]["lines"][0][:6]) == (-2, "large:")
    each = result["against"]["base"]["benchmarks"]
    assert (each["large"]["lost"], each["small"]["tasks_needed"] > 2000) == (240, True)
    passed = gate("--tolerance", "5", "--advisory", "large", "--tolerance", "large=1", "--json", code=0).json
    assert (verdicts(passed)["large"], passed["earlier_verdicts"], passed["uses"]["small"]) == (
        "fail?",
        ["fail"],
        2,
    )
    assert retcal.sql("SELECT verdict, band FROM gate_verdicts ORDER BY attempt") == [
        ("fail", 60),
        ("pass", 10),
    ]
    assert "tolerance 5, tolerance 1 for large, large advisory" in open_report(retcal.home).inner_text("body")


def test_undecided_says_how_many_tasks_would_decide(gate):
    assert "tasks would decide it, and there are 200" in gate("--tolerance", "3", code=3).out
    assert "neither shows nor rules out a gain" in gate("--tolerance", "9", "--improve", "small", code=3).out
    assert "where a gain is required" in gate("--tolerance", "9", "--improve", "large", code=1).out


def test_without_a_policy_a_real_loss_passes_and_comes_first(gate):
    assert (
        gate(code=0).out.splitlines()[1].startswith("  A real loss: on large, the score fell by 2.0 points")
    )


def test_the_policy_in_the_study_and_the_options_over_it(gate, retcal):
    retcal.configure('parent = "base"\n[gate]\ntolerance = { large = 1, "*" = 5 }\nimprove = ["ours"]')
    assert verdicts(gate("--json", code=1).json)["large"] == "fail"
    result = retcal_assets.gate("tuned", screens=[*BENCHMARKS], tolerance={"large": 3}, home=retcal.home)
    assert (result.passed, result.details["policy"]["tolerance"]) == (True, {"*": 5, "large": 3})
    assert "names large, which is no part" in retcal("gate", "tuned", *on("small")).err


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--tolerance", "larg=1"], "names 'larg', which this check lacks. It has large, ours, small"),
        (["--tolerance", "-1"], "points from 0 to under 100"),
        (["--tolerance", "nan"], "points from 0 to under 100"),
        (["--tolerance", "1", "--tolerance", "2"], "given twice"),
        (["--tolerance", "ours=1", "--improve", "ours"], "Choose one"),
        ([part for name in BENCHMARKS for part in ("--advisory", name)], "nothing would decide"),
    ],
)
def test_a_faulty_policy_is_refused(gate, retcal, options, message):
    assert message in retcal.refuses("gate", "tuned", *on(*BENCHMARKS), *options)


def test_plan_gives_tolerances_that_a_harmless_arm_meets(gate, retcal):
    planned = {each["name"]: each["tolerance"] for each in retcal("plan", "--json").json["benchmarks"]}
    assert planned["large"] < 1.5 < 6 < planned["small"] < 9
    retcal("gate", "tuned", *on("small"), "--tolerance", planned["small"])
    assert "tolerance in points" in retcal("plan").out


def test_a_removed_screen_leaves_the_results_and_can_come_back(gate, retcal):
    gate(code=0)
    before = {path: digest for path, digest in retcal.files().items() if path.name != "latest"}
    retcal("screen", "remove", "small")
    assert retcal.sql("SELECT DISTINCT screen FROM grades ORDER BY 1") == [("large",), ("ours",)]
    assert (retcal.files().items() >= before.items(), len(retcal.sql("FROM gate_verdicts"))) == (True, 1)
    assert "no screen 'small'" in retcal.refuses("screen", "remove", "small")
    retcal("report")
    retcal("import", write(retcal.home / "again.csv", {"small": (300, 1, 1)}))
    assert retcal("compare", "tuned", *on("small"), "--json").json["screen_size"] == 300


def test_two_folders_reach_a_verdict_in_one_command(retcal, tmp_path):
    base, tuned = (write(tmp_path / arm / "grades.csv", arms=[arm]).parent for arm in ("base", "tuned"))
    junit = tmp_path / "junit.xml"
    answer = retcal(
        "check", base, tuned, "--tolerance", "5", "--improve", "ours", "--json", "--junit", junit
    ).json
    assert (answer["parent"], verdicts(answer["results"][0])) == ("base", dict.fromkeys(BENCHMARKS, "pass"))
    assert {case.get("name") for case in ElementTree.parse(junit).iter("testcase")} == {*BENCHMARKS}
    write(tuned / "grades.csv", {"small": BENCHMARKS["small"]}, ["tuned"])
    assert "a missing benchmark is no pass" in retcal("check", base, tuned, code=2).err
    assert "Name only logs, or only models" in retcal.refuses("check", base, "org/model")


def test_real_logs_are_checked_by_their_first_scoring(retcal):
    logs = sorted((ROOT / "retcal_assets_tests/fixtures/peer_logs/lm_eval/multi").iterdir())
    checked = retcal("check", *logs, "--json", code=None)
    (result,) = checked.json["results"]
    assert ("is scored in several ways" in checked.err, len(verdicts(result)) > 1) == (True, True)
    assert retcal("check", *logs, "--json", code=checked.code).json["results"] == [result]


def test_ratings_need_a_range_and_epochs_are_one_task(retcal, tmp_path):
    rows = [
        {"model": arm, "benchmark": "judged", "id": n, "epoch": epoch, "score": 5 + n % 3 + epoch - drop}
        for arm, drop in (("base", 0), ("tuned", 0.9))
        for n in range(60)
        for epoch in (1, 2, 3)
    ]
    (path := tmp_path / "judged.jsonl").write_text("\n".join(map(json.dumps, rows)))
    retcal("init", "--parent", "base")
    assert "--range 1:10" in retcal.refuses("import", path)
    assert "not from 1 to 5" in retcal.refuses("import", path, "--range", "1:5")
    retcal("import", path, "--range", "1:10")
    result = retcal("gate", "tuned", *on("judged"), "--tolerance", "2", "--json", code=1).json
    assert (result["against"]["base"]["screen_size"], result["checks"][0]["points"]) == (
        60,
        pytest.approx(-10),
    )
