"""Folders, and the promise that any input gives a result or a named error."""

import copy
import json
import random
import shutil
import subprocess
import sys

import polars as pl
import pytest

from retcal_assets.errors import RetcalError
from retcal_assets.names import check_name
from retcal_assets_tests.importers.helpers import PEER_LOGS, read, write
from retcal_assets_tests.importers.test_openai_batch import answer

TOTALS = "arm,screen,correct,total\na,1,3,4\n"
ODD_VALUES = [
    None,
    True,
    -1,
    0.5,
    1e308,
    10**30,
    float("nan"),
    "",
    "x",
    "\ud800",
    "../|",
    [],
    [[]],
    {},
    {"a": 1},
]
ROUNDS = 120


def test_a_folder_is_searched_and_its_other_files_passed_over(tmp_path):
    path = write(tmp_path / "deep" / "er" / "totals.csv", TOTALS)
    for name in ("README.md", ".hidden.csv", ".git/x.json", "~$open.xlsx"):
        write(tmp_path / name, "{ broken")
    write(tmp_path / "digests.json", {"a": "0f"})
    write(tmp_path / "tasks.jsonl", [{"id": 1, "question": "?"}])
    (tmp_path / "deep" / "loop").symlink_to(tmp_path)
    bundle = read(tmp_path, path)
    assert [cell.correct for cell in bundle.cells] == [3]
    assert ["tasks.jsonl" in warning for warning in bundle.warnings] == [True]


def test_nothing_found_and_broken_files_are_errors(tmp_path):
    with pytest.raises(RetcalError, match="found no results"):
        read(tmp_path)
    with pytest.raises(RetcalError, match="No such file"):
        read(tmp_path / "absent")
    write(tmp_path / "totals.csv", TOTALS)
    write(tmp_path / "log.json", '{\n "status": "success",\n "eval": {')
    with pytest.raises(RetcalError, match=r"log\.json:3: broken JSON"):
        read(tmp_path)


def check(path, **options):
    """Import, and return whether that gave a result, which must then be sound."""
    try:
        bundle = read(path, **options)
    except RetcalError as error:
        assert str(error).encode()
        return False
    assert bundle.cells or bundle.readings
    for cell in bundle.cells:
        assert check_name(cell.arm, "arm") and check_name(cell.screen, "screen")
        assert json.dumps([cell.conditions, cell.provenance], ensure_ascii=False).encode()
        if cell.tasks is None:
            assert 0 <= cell.correct <= cell.size
        else:
            assert len({task.task_id for task in cell.tasks}) == cell.size > 0
            assert json.dumps([vars(task) for task in cell.tasks], ensure_ascii=False).encode()
    return True


def with_an_odd_value(document, rng):
    node = document = copy.deepcopy(document)
    while True:
        key = rng.choice(list(node) if isinstance(node, dict) else range(len(node)))
        child = node[key]
        if isinstance(child, dict | list) and child and rng.random() < 0.85:
            node = child
        elif rng.random() < 0.2:
            del node[key]
            return document
        else:
            node[key] = rng.choice(ODD_VALUES)
            return document


def with_damaged_bytes(data, rng):
    start = rng.randrange(len(data))
    length = rng.choice([0, 1, 1, 4, len(data)])
    return data[:start] + rng.randbytes(rng.choice([0, min(length, 4), 1])) + data[start + length :]


@pytest.fixture(
    params=["results", "generated", "ranked", "inspect", "batch", "completions", "records"],
)
def json_input(request, tmp_path):
    """A file, its parsed content, what to import and with which options."""
    if request.param in ("results", "generated", "ranked"):
        shutil.copytree(min((PEER_LOGS / "lm_eval/multi").iterdir()), tmp_path, dirs_exist_ok=True)
        pattern = {"results": "results*", "generated": "*gen_2f*", "ranked": "*_mc_*"}[request.param]
        path = next(tmp_path.glob(pattern))
        text = path.read_text(encoding="utf-8")
        content = json.loads(text) if path.suffix == ".json" else list(map(json.loads, text.splitlines()))
        return path, content, {"metrics": ("acc",), "filters": ("strict-match",)}
    if request.param == "inspect":
        log = json.loads(min((PEER_LOGS / "inspect/json").iterdir()).read_text(encoding="utf-8"))
        log["samples"], log["results"]["total_samples"], log["reductions"] = log["samples"][:2], 2, None
        return tmp_path / "log.json", log, {"metrics": ("match",)}
    content = {
        "batch": [answer("1|a"), answer("1|b", reasoning="Hm.")],
        "completions": [{"id": n, "outputs": [{"text": "5", "n_sampled_tokens": 2}]} for n in "ab"],
        "records": [{"screen": 1, "task_id": n, "correct": True, "n_tokens": 2} for n in "ab"],
    }[request.param]
    return tmp_path / "seed1_a.jsonl", content, {"arm": "a"}


def test_any_odd_value_gives_a_result_or_a_named_error(json_input):
    path, content, options = json_input
    rng = random.Random(1)
    outcomes = {check(write(path, with_an_odd_value(content, rng)).parent, **options) for _ in range(ROUNDS)}
    assert outcomes == {True, False}


@pytest.mark.parametrize("kind", ["csv", "wide", "jsonl", "xlsx", "parquet", "eval"])
def test_any_damage_gives_a_result_or_a_named_error(tmp_path, kind):
    path, options = tmp_path / f"results.{kind}", {}
    frame = pl.DataFrame({"arm": ["a", "b"], "screen": ["1", "1"], "task_id": ["t", "t"], "correct": [1, 0]})
    if kind == "eval":
        path.write_bytes(min((PEER_LOGS / "inspect/eval").iterdir()).read_bytes())
        options = {"metrics": ("match",)}
    elif kind == "wide":
        write(path, "Arm;s1;s2\nbase;60;61\ntuned;50;51\n")
        options = {"total": 104}
    else:
        getattr(frame, "write_" + {"jsonl": "ndjson", "xlsx": "excel"}.get(kind, kind))(path)
    assert check(path, **options)
    data, rng, outcomes = path.read_bytes(), random.Random(2), set()
    for _ in range(ROUNDS):
        path.write_bytes(with_damaged_bytes(data, rng))
        outcomes.add(check(path, **options))
    assert False in outcomes


LOADED = """
import pathlib, sys
import retcal_assets.evaluation.imports.fitting
from retcal_assets.importers import ImportOptions, read_results

read_results([pathlib.Path(sys.argv[1])], ImportOptions())
print(*(name.rpartition(".")[2] for name in sys.modules))
"""


def test_a_csv_file_loads_no_other_reader(tmp_path):
    path = write(tmp_path / "t.csv", "arm,screen,correct,total\na,1,5,9\n")
    loaded = subprocess.check_output([sys.executable, "-c", LOADED, path], text=True).split()
    unused = {
        "openpyxl",
        "pyarrow",
        "scipy",
        "inspect_ai",
        "lm_eval",
        "openai_batch",
        "completions",
        "core13",
    }
    assert not unused.intersection(loaded)
