"""Things that happen to a study's files."""

import shutil
import subprocess
import sys
from contextlib import contextmanager

import duckdb
import pytest

from retcal_assets.study.folder import Study
from retcal_assets_tests.conftest import ROOT
from retcal_assets_tests.driver import Retcal
from retcal_assets_tests.faults.outcome import outcome
from retcal_assets_tests.scripted import events
from retcal_assets_tests.study.tables import on


@pytest.fixture(autouse=True)
def study(finished, home):
    shutil.copytree(finished.home, home)


def execute(home, statement):
    with duckdb.connect(home / "warehouse.duckdb") as warehouse:
        return warehouse.execute(statement).fetchall()


@contextmanager
def notebook(home, read_only):
    program = f"import duckdb, sys; c = duckdb.connect(sys.argv[1], read_only={read_only}); print(flush=True); input()"
    process = subprocess.Popen(
        [sys.executable, "-c", program, home / "warehouse.duckdb"], stdin=-1, stdout=-1
    )
    process.stdout.readline()
    try:
        yield process
    finally:
        process.communicate(b"\n")


@pytest.mark.parametrize("read_only", [True, False])
def test_work_goes_on_while_the_warehouse_is_held(retcal, home, read_only):
    execute(home, "CREATE TABLE notes AS SELECT 'mine' AS note")
    with notebook(home, read_only) as holder:
        retcal("screen", "new")
        assert f"PID {holder.pid}" in retcal("run").err
        assert retcal.sql("SELECT count(*) FROM grades") == [(144,)]
        flips = retcal("compare", "tuned", "--json").json
        assert retcal.sql("SELECT count(*) FROM flipped_from_parent") == [(flips["lost"] + flips["gained"],)]
        assert not read_only or retcal.sql("FROM notes") == [("mine",)]
        assert len(retcal("readout", "--json").json["screens"]) == 3
    retcal("run")
    assert execute(home, "SELECT count(*), min(note) FROM grades, notes") == [(144, "mine")]


@pytest.mark.parametrize("damage", ["deleted", "garbage", "cut short", "a bad block"])
def test_the_warehouse_is_rebuilt(retcal, home, finished, damage):
    path = home / "warehouse.duckdb"
    data = path.read_bytes()
    path.unlink()
    ruins = {
        "garbage": b"x" * 50_000,
        "cut short": data[:20_000],
        "a bad block": data[:12_288] + bytes([7]) * (len(data) - 12_288),
    }
    if damage in ruins:
        path.write_bytes(ruins[damage])
    assert retcal.sql("SELECT count(*) FROM grades") == [(96,)]
    assert outcome(home) == outcome(finished.home)
    assert [file.read_bytes() for file in home.glob("warehouse.duckdb.corrupt-*")] == (
        [ruins[damage]] if damage in ruins else []
    )


def test_a_failing_query_is_not_taken_for_a_corrupt_warehouse(retcal, home):
    retcal.refuses("sql", "SELECT error('Corrupt database file')")
    assert not list(home.glob("*.corrupt-*"))


def test_edits_to_our_tables_sway_no_result(retcal, home, finished):
    execute(home, "UPDATE grades SET correct = false; DROP TABLE pooled_readout; DELETE FROM completions")
    assert retcal("readout", "--json").json == finished("readout", "--json").json
    retcal("regrade")
    assert outcome(home) == outcome(finished.home)


def test_a_table_of_the_users_with_one_of_our_names_is_kept(retcal, home):
    (home / "warehouse.duckdb").unlink()
    execute(home, "CREATE TABLE cells AS SELECT 'mine' AS note")
    kept = retcal("regrade").err.split("now called ")[1].split(".")[0]
    assert retcal.sql(f"SELECT count(*), min(note) FROM cells, {kept}") == [(4, "mine")]


@pytest.mark.parametrize("file", ["completions.parquet", "grades.parquet", "cells.parquet"])
def test_a_damaged_lake_file_is_named_and_never_used(retcal, home, finished, file):
    victim = sorted(home.glob(f"data/lake/*/{file}"))[-1]
    shutil.copy(sorted(home.glob(f"data/lake/*/{file}"))[0], victim)
    readout = retcal("readout", "--json")
    assert str(victim) in readout.err
    assert {cell["arm"] for cell in readout.json["missing_cells"]} == {"tuned"}
    assert retcal.sql("SELECT count(*) < 96 FROM grades") == [(True,)]
    retcal("run")
    assert outcome(home) == outcome(finished.home)
    assert all(cell.grading.batch > cell.batch for cell in Study(home).catalog().stored_cells)


def test_the_study_moves(home, tmp_path):
    moved = Retcal(home.rename(tmp_path / "it's elsewhere é"))
    moved("arm", "verify")
    moved("screen", "new")
    moved("run")
    assert len(events(moved.home, "generate")) == 6
    assert moved.sql("SELECT count(*) FROM grades") == [(144,)]


def test_a_study_in_format_1_opens_whole(tmp_path):
    retcal = Retcal(shutil.copytree(ROOT / "retcal_assets_tests/fixtures/study_format_1", tmp_path / "old"))
    before = retcal.files()
    readout = retcal("readout", "--json")
    assert "damaged" not in readout.err
    assert {arm: result["correct"] for arm, result in readout.json["arms"].items()} == {
        "parent": [15, 18],
        "elsewhere": [9, 11],
        "tuned": [16, 18],
    }
    counts = ", ".join(
        f"(SELECT count(*) FROM {t}) AS {t}"
        for t in ("grades", "completions", "frozen_screens", "stability_flags")
    )
    assert retcal.sql(f"SELECT {counts}") == [(144, 144, 72, 1)]
    fresh = retcal("gate", "tuned", "--protocol", "single_screen", "--json", code=None).json
    retrospective = retcal(
        "gate", "elsewhere", *on(1, 2), "--protocol", "pooled_k2", "--json", code=None
    ).json
    assert [(result["verdict"], result["attempt"]) for result in (fresh, retrospective)] == [
        ("pass", 1),
        ("fail", 1),
    ]
    retcal("run")
    assert (retcal.files(), events(retcal.home)) == (before, [])
