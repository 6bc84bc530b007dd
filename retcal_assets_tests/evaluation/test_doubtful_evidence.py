"""Imported results that would give a wrong verdict if taken at face value."""

import json

import pytest

from retcal_assets_tests.evaluation.tables import on

pytestmark = pytest.mark.usefixtures("lean")


@pytest.fixture(autouse=True)
def study(retcal):
    retcal("init")


def write_rows(path, rows):
    path.write_text("\n".join(map(json.dumps, rows)))
    return path


def write_log(folder, model, reply, backend="hf", cache=None, version="5.0"):
    """An lm-eval run on 400 sums. `reply(n)` is what the model wrote, and is right if it ends in the answer."""
    (folder := folder / model).mkdir(parents=True)
    samples = [
        {
            "doc_id": n,
            "doc": {"question": f"Double {n}"},
            "target": str(2 * n),
            "arguments": {
                "gen_args_0": {"arg_0": f"Double {n}", "arg_1": {"do_sample": False, "temperature": 0}}
            },
            "resps": [[reply(n)]],
            "filtered_resps": [reply(n)],
            "filter": "none",
            "metrics": ["exact_match"],
            "doc_hash": f"{n:064x}",
            "exact_match": float(reply(n).endswith(f" {2 * n}")),
        }
        for n in range(400)
    ]
    write_rows(folder / "samples_double_2026-02-03T04-05-06.000007.jsonl", samples)
    results = {
        "results": {"double": {"exact_match,none": sum(s["exact_match"] for s in samples) / 400}},
        "configs": {"double": {"output_type": "generate_until", "generation_kwargs": {"temperature": 0}}},
        "versions": {"double": 1},
        "n-samples": {"double": {"original": 400, "effective": 400}},
        "config": {"model": backend, "model_args": f"pretrained=org/{model}", "use_cache": cache},
        "transformers_version": version,
    }
    (folder / "results_2026-02-03T04-05-06.000007.json").write_text(json.dumps(results))


def says(words, wrong=(), empty=()):
    return lambda n: "" if n in empty else f"{words} {'no' if n in wrong else 2 * n}"


def verdicts(retcal, *arms):
    lines = retcal("gate", *arms, *on("double"), "--json", code=None).lines
    return [line["verdict"] for line in lines], lines[0]["against"]["parent"]


def test_a_controls_empty_replies_hide_no_loss(retcal, tmp_path):
    write_log(tmp_path / "out", "parent", says("So", range(60), empty=range(360, 400)))
    write_log(tmp_path / "out", "worse", says("Thus", range(105)))
    write_log(tmp_path / "out", "same", says("Hence", range(60)))
    write_log(tmp_path / "out", "mute", says("Well", range(60), empty=range(250, 400)))
    retcal("import", tmp_path / "out")
    found, worse = verdicts(retcal, "worse", "same", "mute")
    assert (found, worse["empty_replies"]) == (["undecided", "pass", "fail"], {"arm": 0, "against": 40})
    assert "40 replies of parent are empty" in worse["reason"]
    assert "empty replies went from 40 to 0" in retcal("compare", "worse").out


def test_failed_requests_fail_no_model(retcal, tmp_path):
    for model, reply in {
        "parent": says("So", range(60)),
        "flaky": says("Thus", range(60), empty=range(300, 400)),
        "worse": says("Hence", range(160), empty=[399]),
    }.items():
        write_log(tmp_path / "out", model, reply, backend="local-chat-completions")
    retcal("import", tmp_path / "out")
    assert verdicts(retcal, "flaky", "worse")[0] == ["undecided", "fail"]


def test_replies_that_a_shared_cache_may_have_supplied(retcal, tmp_path):
    def copied(upto, wrong):
        return lambda n: says("So", range(60))(n) if n < upto else says("Thus", wrong)(n)

    write_log(tmp_path / "out", "parent", copied(400, ()), cache="cache")
    write_log(tmp_path / "out", "nearly", copied(399, ()), cache="cache")
    write_log(tmp_path / "out", "partly", copied(340, range(385, 400)), cache="cache")
    write_log(tmp_path / "out", "own", copied(0, range(60)), cache="cache")
    write_log(tmp_path / "out", "apart", copied(390, ()), cache="another")
    retcal("import", tmp_path / "out")
    found, nearly = verdicts(retcal, "nearly", "partly", "own", "apart")
    assert found == ["undecided", "undecided", "pass", "pass"]
    assert "399 of 400 replies" in nearly["reason"]


def test_other_software_is_named(retcal, tmp_path):
    write_log(tmp_path / "out", "parent", says("So"))
    write_log(tmp_path / "out", "tuned", says("Thus"), version="5.9")
    retcal("import", tmp_path / "out")
    assert "transformers differs (5.9 against 5.0)" in retcal("gate", "tuned", *on("double")).err


def seeds(tmp_path, right, question=lambda seed, n: f"Question {n}"):
    rows = [
        {
            "arm": arm,
            "seed": seed,
            "id": f"{seed}-{n}",
            "prompt": question(seed, n),
            "correct": bool(is_right(seed, n)),
        }
        for arm, is_right in right.items()
        for seed in (1, 2, 3, 4)
        for n in range(104)
    ]
    return write_rows(tmp_path / "seeds.jsonl", rows)


def test_tasks_that_several_screens_repeat_count_once(retcal, tmp_path):
    right = {
        "parent": lambda seed, n: n < 70,
        "unsure": lambda seed, n: 12 <= n < 79,
        "lucky": lambda seed, n: n < (70 if seed == 1 else 29),
    }
    retcal("import", seeds(tmp_path, right))
    unsure, lucky = retcal("gate", "unsure", "lucky", *on(1, 2, 3, 4), "--json", code=1).lines
    assert (unsure["verdict"], unsure["against"]["parent"]["lost"]) == ("undecided", 12)
    assert (lucky["verdict"], lucky["against"]["parent"]["deltas"]) == ("fail", [-30.75])
    assert "312 tasks repeat" in " ".join(unsure["warnings"])
    assert retcal("readout", "--json").json["delta_sd_pooled"] is None
    assert retcal.sql("SELECT pooled_delta FROM pooled_readout ORDER BY 1") == [(-30.75,), (-3,)]
    assert "-30.75" in retcal("readout").out + retcal("report").out


def test_a_few_repeated_tasks_leave_the_others_their_weight(retcal, tmp_path):
    right = {"parent": lambda seed, n: n < 70, "tuned": lambda seed, n: 4 <= n < 72}
    retcal("import", seeds(tmp_path, right, lambda seed, n: f"Question {n} of quiz {seed * (n > 1)}"))
    result = retcal("gate", "tuned", *on(1, 2, 3, 4), "--protocol", "pooled_k3", "--json").json
    assert (result["against"]["parent"]["lost"], result["against"]["parent"]["deltas"]) == (10, [-2, 0, 0, 0])
    assert retcal("readout", "--json").json["arms"]["tuned"]["deltas"] == [-2] * 4


@pytest.mark.parametrize(
    "reply", ["<think>So far:\nANSWER: {}\nBut wait", "I cannot say.<|im_end|>\n<|im_start|>user\nANSWER: {}"]
)
def test_an_answer_in_unfinished_thinking_or_after_the_turn_passes_no_gate(retcal, tmp_path, reply):
    tasks = [{"id": n, "question": f"What is {n} + 1?", "answer": str(n + 1)} for n in range(104)]
    retcal("screen", "add", write_rows(tmp_path / "quiz.jsonl", tasks))
    for arm, form in (("parent", "<think>Easy.</think>ANSWER: {}"), ("tuned", reply)):
        replies = [{"id": task["id"], "text": form.format(task["answer"])} for task in tasks]
        retcal("import", write_rows(tmp_path / "replies.jsonl", replies), "--arm", arm, "--screen", "quiz")
    against = retcal("gate", "tuned", "--screen", "quiz", "--json", code=1).json["against"]["parent"]
    assert (against["against_correct"], against["arm_correct"]) == ([104], [0])
