import json

import polars as pl
import pytest

from retcal_assets.errors import RetcalError
from retcal_assets_tests.importers.helpers import grades, read

DATE = "2026-01-02T03-04-05.678901"


def nested(number, score):
    return {
        "doc": {"query": f"What is {number} + 1?", "choices": [str(number + 1)], "gold_index": 0},
        "model_response": {"text": [f"It is {number + score}."]},
        "metric": {"em": score},
    }


def flat(number, score):
    row = {"example": f"What is {number} + 1?", "gold": f"['{number + 1}']", "metrics": f"{{'em': {score}}}"}
    return row | {"predictions": f"['It is {number + score}.']"}


def write_run(root, rows, task="sums|0", **decoding):
    (details := root / "details/org/base" / DATE).mkdir(parents=True)
    pl.DataFrame(rows).write_parquet(details / f"details_{task}_{DATE}.parquet")
    (results := root / "results/org/base").mkdir(parents=True)
    general = {"model_name": "org/base", "model_config": {"generation_parameters": decoding}}
    (results / f"results_{DATE}.json").write_text(json.dumps({"config_general": general, "results": {}}))
    return root


def test_old_and_new_layouts_give_the_same_cell(tmp_path):
    runs = [
        write_run(
            tmp_path / layout.__name__, [layout(n, int(n < 3)) for n in range(5)], task, max_new_tokens=9
        )
        for layout, task in ((nested, "sums|0"), (flat, "lighteval|sums|0"))
    ]
    (new,), (old,) = (read(run).cells for run in runs)
    for cell in (new, old):
        assert (cell.arm, cell.screen, cell.conditions["max_tokens"]) == ("base", "sums", 9)
        assert sorted(grades(cell).values()) == [0, 0, 1, 1, 1]
        assert {task.completion for task in cell.tasks} == {"It is 1.", "It is 2.", "It is 3.", "It is 4."}


def test_a_row_without_a_score_is_refused(tmp_path):
    with pytest.raises(RetcalError, match="no score"):
        read(write_run(tmp_path, [flat(0, 1), flat(1, 1) | {"metrics": "{}"}]))
