"""Real lm-eval and Inspect logs, each folder in a study of its own."""

import hashlib
import json
import shutil

import pytest

from retcal_assets_tests.conftest import ROOT
from retcal_assets_tests.evaluation.tables import on

pytestmark = pytest.mark.usefixtures("lean")


LOGS = ROOT / "retcal_assets_tests/fixtures/peer_logs"
SMALL, LARGE = "SmolLM2-135M-Instruct", "SmolLM2-360M-Instruct"
FLEXIBLE = ["--filter", "flexible-extract"]


@pytest.fixture(autouse=True)
def study(retcal):
    retcal("init", "--parent", SMALL)


def samples(folder, task):
    (path,) = (LOGS / "lm_eval" / folder).glob(f"*135M*/samples_{task}_2026*")
    return path


@pytest.mark.parametrize(
    ("folder", "options", "scores"),
    [
        ("lm_eval/gen", [], [(0, 24), (2, 24)]),
        (
            "lm_eval/multi",
            ["--filter", "strict-match", "--metric", "acc"],
            [(0, 24), (2, 24), (4, 12), (6, 12)],
        ),
        ("lm_eval/multi", [*FLEXIBLE, "--metric", "acc_norm"], [(12, 24), (10, 24), (6, 12), (7, 12)]),
        ("inspect/eval", ["--metric", "exact"], [(0, 24), (3, 24)]),
        ("inspect/json", ["--metric", "match"], [(12, 24), (10, 24)]),
        ("inspect/epochs2", ["--metric", "match"], [(12, 24), (10, 24)]),
    ],
)
def test_scores(retcal, folder, options, scores):
    retcal("import", LOGS / folder, *options)
    assert retcal.sql("SELECT correct, size FROM cells ORDER BY screen, arm") == scores
    assert retcal("compare", LARGE, "--json").json["pooled_delta"] == scores[1][0] - scores[0][0]


def test_refusals(retcal):
    assert "flexible-extract" in retcal.refuses("import", LOGS / "lm_eval/multi")
    assert "match" in retcal.refuses("import", LOGS / "inspect/eval")
    assert "finish" in retcal.refuses("import", LOGS / "inspect/unfinished", "--metric", "match")


def test_a_shared_cache_is_warned_of_and_never_passes(retcal):
    assert "identical completions" in retcal("import", LOGS / "lm_eval/shared_cache").err
    result = retcal("gate", LARGE, *on("tiny_gen_rev"), "--protocol", "single_screen", "--json", code=3).json
    assert "identical completions" in result["against"][SMALL]["reason"]


def test_tasks_pair_by_content_and_only_under_one_filter(retcal):
    retcal("import", samples("multi", "tiny_gen_2f"), *FLEXIBLE)
    assert (
        "is that screen" in retcal("import", samples("shared_cache", "tiny_gen_rev"), "--arm", "reversed").err
    )
    reordered = retcal("compare", "reversed", "--json").json
    assert (reordered["lost"], reordered["gained"], reordered["screens"]) == (0, 0, ["tiny_gen_2f"])

    retcal("import", samples("multi", "tiny_gen_2f"), "--filter", "strict-match", "--arm", "strict")
    assert "filter differs" in retcal.refuses("compare", "strict")
    assert "filter differs" in retcal.refuses("gate", "strict", *on("tiny_gen_2f"))
    assert "strict" not in retcal("readout", "--json").json["arms"]

    unrelated = [samples("multi", "tiny_mc"), "--metric", "acc", "--arm", "other"]
    assert "unknown on screen" in retcal.refuses("import", *unrelated, *on("tiny_gen_2f"))
    retcal("import", *unrelated)
    assert "no graded calibration screen in common" in retcal.refuses("compare", "other")
    assert retcal.sql("SELECT count(lenient_parsed) FROM grades WHERE arm = 'other'") == [(0,)]


def test_two_logs_of_one_large_benchmark_give_a_verdict(retcal, tmp_path):
    """The real logs' first rows, repeated as 1,319 documents with made-up scores."""
    logs = shutil.copytree(LOGS / "lm_eval/gen", tmp_path / "logs")
    for folder, right in zip(sorted(logs.iterdir()), (range(900), range(200, 950)), strict=True):
        (path,), (results,) = folder.glob("samples_*"), folder.glob("results_*")
        first = json.loads(path.read_text().splitlines()[0])
        rows = [
            first
            | {
                "doc_id": n,
                "doc": first["doc"] | {"id": n},
                "doc_hash": hashlib.sha256(b"%d" % n).hexdigest(),
            }
            | {"resps": [[f"{folder.name} {n}"]], "exact_match": float(n in right)}
            for n in range(1319)
        ]
        path.write_text("".join(json.dumps(row) + "\n" for row in rows))
        results.write_text(
            results.read_text().replace(": 24,", ": 1319,").replace('"effective": 24', '"effective": 1319')
        )
    retcal("import", logs)
    failed = retcal("gate", LARGE, *on("tiny_gen"), "--json", code=1).json
    assert (failed["protocol"], failed["against"][SMALL]["deltas"]) == ("calibrated", [-150])
    retcal("gate", SMALL, "--against", LARGE, *on("tiny_gen"))
