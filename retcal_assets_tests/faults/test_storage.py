"""Things that happen to a study's files."""

import ctypes
import shutil
import subprocess
import sys
from contextlib import contextmanager

import duckdb
import pytest

from retcal_assets.store.study import Study
from retcal_assets_tests.driver import Retcal
from retcal_assets_tests.evaluation.tables import on, write_totals
from retcal_assets_tests.faults.outcome import outcome
from retcal_assets_tests.scripted import events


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
    shutil.copy(next(home.glob("data/lake/*/screens.parquet")), victim)
    readout = retcal("readout", "--json")
    assert str(victim) in readout.err
    assert {"arm": "tuned", "screen": "2"} in readout.json["missing_cells"]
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


@pytest.mark.parametrize("name", ["a%2Fb", "what?mode=ro", "100% [sure]*#"])
def test_a_path_that_would_mean_something_in_a_url(unrun, tmp_path, name, finished, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    moved = Retcal(
        shutil.copytree(unrun, tmp_path / "in" / name, ignore=shutil.ignore_patterns(".retcal", "w*db"))
    )
    moved("run")
    assert moved.sql("FROM grades ORDER BY ALL") == finished.sql("FROM grades ORDER BY ALL")
    assert (moved.home / "warehouse.duckdb").exists()
    assert [path.name for path in moved.home.parent.iterdir()] == [name]


@pytest.mark.parametrize("position", [0, 4, -1])
def test_a_lost_batch_is_named(retcal, home, tmp_path, position):
    victim = sorted(home.glob("data/lake/0*"))[position]
    victim.rename(tmp_path / "kept")
    message = f"Batch {victim.name[:8]} is missing"
    assert message in retcal("status").err
    assert message in retcal.refuses("gate", "tuned", *on(1, 2))
    (tmp_path / "kept").rename(victim)
    assert "warning" not in retcal("status").err


def test_two_copies_merged_into_one_folder_are_refused(retcal, home, tmp_path):
    other = Retcal(shutil.copytree(home, tmp_path / "other"))
    for copy, correct in ((retcal, 20), (other, 2)):
        copy("import", write_totals(tmp_path / "t.csv", {"x": [correct] * 2}, total=24))
    shutil.copytree(other.home / "data", home / "data", dirs_exist_ok=True)
    for command in (["status"], ["sql", "FROM cells"], ["gate", "x", *on(1, 2)], ["screen", "new"]):
        assert "two copies of the study" in retcal.refuses(*command)


@pytest.mark.parametrize("lacking", [(), (".retcal", "warehouse.duckdb")])
def test_a_read_only_study_answers(finished, tmp_path, lacking):
    retcal = Retcal(shutil.copytree(finished.home, tmp_path / "ro", ignore=shutil.ignore_patterns(*lacking)))
    # The warehouse is now behind the settings.
    retcal.configure((retcal.home / "study.toml").read_text() + '[grading]\nrule = "lenient"')
    subprocess.run(["chmod", "-R", "a-w", retcal.home], check=True)

    def heed_permissions():
        ctypes.CDLL(None).prctl(24, 1, 0, 0, 0)  # Root drops CAP_DAC_OVERRIDE.

    for arguments, answer in ((["readout"], "tuned"), (["sql", "SELECT count(*) FROM grades"], "96")):
        process = retcal.start(*arguments, preexec_fn=heed_permissions)
        out, errors = process.communicate()
        assert (process.returncode, answer in out, "could not" in errors) == (0, True, False), errors
    assert (retcal.home / "warehouse.duckdb").exists() != bool(lacking)


def test_the_warehouse_is_in_a_format_that_duckdb_1_opens(retcal, home):
    def storage():
        return execute(home, "SELECT tags['storage_version'] FROM duckdb_databases() WHERE path IS NOT NULL")

    assert storage() == [("v1.0.0+",)]
    (home / "warehouse.duckdb").unlink()
    execute(home, "CREATE TABLE notes AS SELECT 'mine' AS note")
    assert storage() != [("v1.0.0+",)]
    retcal("regrade")
    assert (storage(), execute(home, "SELECT count(*), min(note) FROM grades, notes")) == (
        [("v1.0.0+",)],
        [(96, "mine")],
    )


@pytest.mark.parametrize("column", ["note TEXT", "note VARIANT"])
def test_a_linked_warehouse_of_a_newer_format_keeps_its_tables_and_its_mode(retcal, home, tmp_path, column):
    (home / "warehouse.duckdb").unlink()
    (home / "warehouse.duckdb").symlink_to(real := tmp_path / "shared.duckdb")
    with duckdb.connect(real) as warehouse:
        warehouse.execute(f"CREATE TABLE notes ({column}); INSERT INTO notes VALUES ('mine')")
    real.chmod(0o600)
    retcal("regrade")
    assert execute(home, "SELECT count(*), min(note::TEXT) FROM grades, notes") == [(96, "mine")]
    assert (real.stat().st_mode & 0o777, list(tmp_path.glob("shared.*"))) == (0o600, [real])


def test_a_warehouse_that_fails_in_an_unforeseen_way_is_warned_of(retcal, monkeypatch, capsys):
    from retcal_assets.cli import invoke
    from retcal_assets.defs import runs

    monkeypatch.setattr(runs, "publish", lambda _: 1 / 0)
    assert invoke(["--home", str(retcal.home), "regrade"]) == 0
    assert "could not be updated: division by zero" in capsys.readouterr().err
