import json

import pytest

from retcal_assets.errors import RetcalError
from retcal_assets.importers.naming import arm_for
from retcal_assets_tests.importers.helpers import PEER_LOGS, grades, read, score, write

STAMP = "2026-01-02T03-04-05.678"


def rows(*scores, topic="q"):
    return [
        {"doc_id": n, "doc": {topic: n}, "resps": [["x"]], "filter": "none", "metrics": ["em"], "em": value}
        for n, value in enumerate(scores)
    ]


def run(folder, tasks, model="pretrained=org/base", config=None, backend="hf", **results):
    for task, samples in tasks.items():
        write(folder / f"samples_{task}_{STAMP}.jsonl", samples)
    configs = {task: {"description": f"About {task}.", **(config or {})} for task in tasks}
    document = {"results": {}, "configs": configs, "config": {"model": backend, "model_args": model}}
    write(folder / f"results_{STAMP}.json", document | results)
    return folder


def summary(folder, means, size, model="pretrained=org/base", config=None, stamp=STAMP, **more):
    """A results file with no samples."""
    document = {
        "results": {task: {"em,none": mean, **more} for task, mean in means.items()},
        "configs": {task: {"description": f"About {task}.", **(config or {})} for task in means},
        "config": {"model": "hf", "model_args": model},
        "n-samples": {task: {"effective": size} for task in means},
    }
    return write(folder / f"results_{stamp}.json", document)


def test_a_large_benchmark(tmp_path):
    (cell,) = read(run(tmp_path, {"big": rows(*[1.0] * 1000, *[False] * 319)})).cells
    assert (cell.arm, cell.screen, cell.suite, cell.size, score(cell)) == (
        "base",
        "big",
        "lm-eval",
        1319,
        1000,
    )


def test_unrelated_documents_share_no_id(tmp_path):
    left, right = read(run(tmp_path, {"a": rows(1, 0), "b": rows(1, 0, topic="other")})).cells
    assert not grades(left).keys() & grades(right).keys()


def test_nested_groups_form_one_screen_and_a_subtask_alone_its_own(tmp_path):
    groups = {"all": ["stem", "art"], "stem": ["math"], "art": []}
    run(tmp_path, {"math": rows(1, 0), "art": rows(1, topic="art")}, group_subtasks=groups)
    (cell,) = read(tmp_path).cells
    assert (cell.screen, sorted(task.skill for task in cell.tasks)) == ("all", ["art", "math", "math"])
    assert cell.conditions["description"].startswith("varies by subtask")
    assert read(tmp_path / f"samples_math_{STAMP}.jsonl").cells[0].screen == "math"
    (tmp_path / f"samples_art_{STAMP}.jsonl").unlink()
    with pytest.raises(RetcalError, match=r"no samples file for art .*--log_samples"):
        read(tmp_path)


def test_copies_of_a_document_pair_by_prompt_in_any_order(tmp_path):
    copies = [row | {"doc": {}, "arguments": {"g": {"arg_0": f"p{row['em']}"}}} for row in rows(1, 0)]
    bundle = read(run(tmp_path, {"a": copies, "b": copies[::-1]}))
    assert grades(bundle.cells[0]) == grades(bundle.cells[1])
    assert bundle.cells[0].size == 2
    assert "1 of 2 tasks repeat" in bundle.warnings[0]


def test_a_samples_file_alone_needs_an_arm_and_warns(tmp_path):
    path = write(tmp_path / f"samples_task_2_{STAMP}.jsonl", rows(1))
    with pytest.raises(RetcalError, match="Pass --arm"):
        read(path)
    bundle = read(path, arm="x")
    assert (bundle.cells[0].screen, "no results file" in bundle.warnings[0]) == ("task_2", True)


@pytest.mark.parametrize(
    "change",
    [
        {"config": {"num_fewshot": 5}},
        {"config": {"generation_kwargs": {"max_gen_toks": 9}}},
        {"config": {"generation_kwargs": {"repetition_penalty": 1.1}}},
        {"config": {"doc_to_text": "Q: {{q}}"}},
        {"config": {"metric_list": [{"metric": "em", "ignore_case": True}]}},
        {"config": {"filter_list": [{"name": "none", "filter": [{"function": "lowercase"}]}]}},
        {"chat_template": "{{ messages }}"},
        {"system_instruction": "Be brief."},
        {"model": "pretrained=org/base,enable_thinking=False"},
    ],
)
def test_a_setting_differs_from_its_default_rather_than_being_unknown(tmp_path, change):
    plain = read(run(tmp_path / "a", {"t": rows(1)})).cells[0].conditions
    changed = read(run(tmp_path / "b", {"t": rows(1)}, **change)).cells[0].conditions
    assert plain.keys() == changed.keys()
    assert plain != changed


def test_results_without_samples_are_totals(tmp_path):
    path = summary(tmp_path, {"a": 10 / 30, "b": 1.0}, 30, **{"em_stderr,none": 0.0875})
    assert [(cell.screen, cell.correct, cell.size) for cell in read(path).cells] == [
        ("a", 10, 30),
        ("b", 30, 30),
    ]
    write(path, json.loads(path.read_text()) | {"group_subtasks": {"all": ["a", "b"]}})
    assert [(cell.screen, cell.correct, cell.size) for cell in read(path).cells] == [("all", 40, 60)]


@pytest.mark.parametrize(
    ("mean", "size", "more"),
    [
        (0.51, 10, {}),
        (50.0, 10, {}),
        (0.5, None, {}),
        (0.5, 10, {"em_stderr,none": 0.04}),
        (0.5, 10, {"config": {"metric_list": [{"metric": "em", "aggregation": "f1"}]}}),
    ],
)
def test_a_mean_that_is_no_count_is_refused(tmp_path, mean, size, more):
    with pytest.raises(RetcalError, match=r"not known to be a count|nor their number"):
        read(summary(tmp_path, {"t": mean}, size, **more))


def test_stray_results_do_not_stop_a_folder(tmp_path):
    summary(run(tmp_path, {"t": rows(1, 0)}), {"t": 1.0, "u": 0.3}, 2, stamp="2025-01-01T00-00-00.1")
    bundle = read(tmp_path)
    assert [score(cell) for cell in bundle.cells] == [1]
    assert [warning.split()[0] for warning in bundle.warnings] == ["passed", "left"]


def test_samples_in_one_json_array_with_requests_as_lists(tmp_path):
    run(tmp_path, {"t": [], "u": []})
    for path in tmp_path.glob("samples_*"):
        path.unlink()
        samples = [row | {"arguments": [["Why?", {}]]} for row in rows(1, 0)]
        write(path.with_suffix(".json"), json.dumps(samples, indent=2))
    for path in (tmp_path, tmp_path / f"results_{STAMP}.json"):
        assert [(score(cell), cell.tasks[0].prompt) for cell in read(path).cells] == [(1, "Why?")] * 2


@pytest.mark.parametrize(
    ("backend", "model", "arguments", "temperature"),
    [
        ("hf", "m", {"do_sample": False, "temperature": 0.7}, 0),
        ("local-completions", "m", {"do_sample": False, "temperature": 0.7}, 0.7),
        ("sglang", "m", {"do_sample": False, "temperature": 0.7}, 0.7),
        ("local-chat-completions", "m", {"do_sample": True}, 0),
        ("openai-chat-completions", "tuned-x5", {"do_sample": False}, 1),
    ],
)
def test_the_temperature_is_the_one_that_was_sent(tmp_path, backend, model, arguments, temperature):
    run(tmp_path, {"t": rows(1)}, f"model={model}", {"generation_kwargs": arguments}, backend)
    (cell,) = read(tmp_path).cells
    assert (cell.conditions["temperature"], cell.conditions["sampling"]) == (temperature, temperature > 0)
    assert cell.provenance.get("api", False) == backend.endswith("completions")


def test_a_cache_and_the_versions_are_recorded():
    cell = read(PEER_LOGS / "lm_eval/shared_cache").cells[0]
    assert "cache" in cell.provenance["cached"]
    assert cell.provenance["versions"] == {"lm_eval": "0.4.13", "transformers": "5.27.1"}


def test_a_real_valued_metric_is_kept(tmp_path):
    (cell,) = read(run(tmp_path, {"t": rows(1, 0.25, 0)})).cells
    assert sorted(grades(cell).values()) == [0, 0.25, 1]


def test_sampling_warns(tmp_path):
    run(tmp_path, {"t": rows(1)}, config={"generation_kwargs": {"temperature": 0.7}})
    assert "sampled" in read(tmp_path).warnings[0]


@pytest.mark.parametrize(
    ("samples", "results", "message"),
    [
        (rows(1, 7), {}, "jsonl:2: em is 7.*--range"),
        (rows(1, None), {}, "em is missing"),
        (rows([1, 0]), {}, "no score"),
        (rows(1) * 2, {}, "jsonl:2: document 0 .* is repeated"),
        (rows(1), {"n-samples": {"t": {"effective": 2}}}, "1 of the 2 samples"),
        (rows(1), {"results": {"t": {"em,none": 1, "em,loose": 1}}}, "filter loose"),
        (rows(1), {"higher_is_better": {"t": {"em": False}}}, "lower is better"),
    ],
)
def test_refusals(tmp_path, samples, results, message):
    with pytest.raises(RetcalError, match=message):
        read(run(tmp_path, {"t": samples}, **results))


@pytest.mark.parametrize(
    ("model", "arm"),
    [
        ("pretrained=org/base,peft=runs/sft/checkpoint-50/", "sft-checkpoint-50"),
        ("pretrained=org/base,peft=org/my-lora", "my-lora"),
        ("pretrained=org/base,revision=step3", "base@step3"),
        ("pretrained=org/base,load_in_4bit=True", "base-4bit"),
        ("pretrained=hub/models--org--base/snapshots/" + "a" * 40, "base@aaaaaaaa"),
    ],
)
def test_relatives_of_a_model_get_their_own_names(tmp_path, model, arm):
    assert read(run(tmp_path, {"t": rows(1)}, model)).cells[0].arm == arm


def test_a_windows_path_names_an_arm():
    assert arm_for("C:\\runs\\dpo\\final") == "dpo-final"


@pytest.mark.parametrize("other", ["pretrained=fork/base", "pretrained=org/base,dtype=float16"])
def test_two_models_never_become_one_arm(tmp_path, other):
    run(tmp_path / "a", {"t": rows(1)}, "pretrained=org/base,dtype=float32")
    run(tmp_path / "b", {"u": rows(1)}, other)
    with pytest.raises(RetcalError, match="would both be the arm base"):
        read(tmp_path)
