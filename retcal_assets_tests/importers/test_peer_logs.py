"""Real logs give the scores that their tools reported."""

import pytest

from retcal_assets.errors import RetcalError
from retcal_assets_tests.importers.helpers import PEER_LOGS, grades, read, score

ARMS = ["SmolLM2-135M-Instruct", "SmolLM2-360M-Instruct"]
FLEXIBLE = {"filters": ("flexible-extract",)}


def cells(folder, **options):
    return sorted(read(PEER_LOGS / folder, **options).cells, key=lambda cell: cell.arm)


@pytest.mark.parametrize(
    ("folder", "options", "screen", "size", "scores"),
    [
        ("lm_eval/gen", {}, "tiny_gen", 24, [0, 2]),
        ("lm_eval/multi", {"filters": ("strict-match",)}, "tiny_gen_2f", 24, [0, 2]),
        ("lm_eval/multi", FLEXIBLE, "tiny_gen_2f", 24, [12, 10]),
        ("lm_eval/multi", {"metrics": ("acc",)}, "tiny_mc", 12, [4, 6]),
        ("lm_eval/multi", {"metrics": ("acc_norm",)}, "tiny_mc", 12, [6, 7]),
        ("lm_eval/shared_cache", {}, "tiny_gen_rev", 24, [12, 12]),
        *(
            (f"inspect/{folder}", {"metrics": (metric,)}, "tiny_gen", 24, scores)
            for folder in ("eval", "json", "epochs2")
            for metric, scores in (("exact", [0, 3]), ("match", [12, 10]))
        ),
    ],
)
def test_scores(folder, options, screen, size, scores):
    small, large = found = cells(folder, **options)
    assert [(c.arm, c.screen, c.size) for c in found] == [(arm, screen, size) for arm in ARMS]
    assert [score(cell) for cell in found] == scores
    assert grades(small).keys() == grades(large).keys()
    assert small.conditions == large.conditions


def test_a_reordered_task_pairs_with_its_original_without_a_flip():
    original, reordered = cells("lm_eval/multi", **FLEXIBLE)[0], cells("lm_eval/shared_cache")[0]
    assert grades(original) == grades(reordered)
    assert original.conditions == reordered.conditions


def test_filters_differ_in_name_and_definition():
    left, right = cells("lm_eval/gen")[0].conditions, cells("lm_eval/multi", **FLEXIBLE)[0].conditions
    assert left.keys() == right.keys()
    assert {key for key in left if left[key] != right[key]} == {"filter", "filter_definition"}


def test_inspect_formats_and_epochs_give_one_cell():
    first, *others = (cells(f"inspect/{name}", metrics=("match",))[0] for name in ("eval", "json", "epochs2"))
    assert [(grades(cell), cell.conditions) for cell in others] == [(grades(first), first.conditions)] * 2
    (cut,) = (task for task in first.tasks if task.completion.startswith("9 - 4"))
    assert (cut.cap_contact, cut.n_tokens, cut.skill, cut.expected) == (True, 24, "math", "5")


def test_lm_eval_tasks_carry_their_texts():
    (task,) = (t for t in cells("lm_eval/multi", **FLEXIBLE)[0].tasks if "What is 2 + 3?" in t.prompt)
    assert (task.completion, task.parsed, task.expected, task.skill) == ("2 + 3 = 5", "5", "5", "math")
    assert all(
        (t.parsed == t.expected) == t.correct for t in cells("lm_eval/multi", metrics=("acc",))[0].tasks
    )


def test_warnings():
    assert read(PEER_LOGS / "lm_eval/gen").warnings == []
    assert read(PEER_LOGS / "inspect/eval", metrics=("match",)).warnings == []
    assert "--use_cache" in read(PEER_LOGS / "lm_eval/shared_cache").warnings[0]
    assert "left out" in (warning := read(PEER_LOGS / "lm_eval/multi", **FLEXIBLE).warnings[0])
    assert "--metric acc or --metric acc_norm" in warning


def test_each_choice_applies_where_it_is_offered():
    assert len(cells("lm_eval", metrics=("acc",), **FLEXIBLE)) == 8


@pytest.mark.parametrize(
    ("folder", "options", "message"),
    [
        ("lm_eval/multi", {}, "--filter strict-match or --filter flexible-extract"),
        ("lm_eval", {}, "--metric acc or --metric acc_norm"),
        ("lm_eval/multi", {"metrics": ("acc", "acc_norm")}, "one metric only"),
        ("lm_eval/gen", FLEXIBLE, "matches nothing. The choices are none"),
        ("lm_eval/gen", {"arm": "x"}, "--arm names one arm, but the files hold 2"),
        ("lm_eval/gen", {"total": 24}, "--total applies"),
        ("lm_eval/multi", {"screen": "x", "metrics": ("acc",), **FLEXIBLE}, "--screen names one"),
        ("inspect/eval", {}, "--metric exact or --metric match"),
        ("inspect/eval", FLEXIBLE, "--filter applies to lm-eval"),
        ("inspect/unfinished", {"metrics": ("match",)}, "unfinished"),
    ],
)
def test_refusals(folder, options, message):
    with pytest.raises(RetcalError, match=message):
        read(PEER_LOGS / folder, **options)
