"""The real Dagster UI and daemon."""

import re
import shutil

import duckdb
import psutil

from retcal_assets.defs.instance import open_instance
from retcal_assets.store.study import Study
from retcal_assets_tests.defs.browsing import browsing
from retcal_assets_tests.driver import free_port, wait_for
from retcal_assets_tests.faults.outcome import stored
from retcal_assets_tests.scripted import SETTINGS, events, make_study, write_arm


def rows(home, query):
    """From the warehouse itself, since `retcal sql` would bring it up to date."""
    try:
        with duckdb.connect(home / "warehouse.duckdb", read_only=True) as warehouse:
            return warehouse.sql(query).fetchall()
    except duckdb.IOException:
        return None


def test_a_new_user_goes_from_an_empty_study_to_a_reason(retcal, home, browser, tmp_path):
    retcal("init")
    retcal.configure(SETTINGS.format(size=24) + '[gate]\nprotocol = "pooled_k2"\n')
    arms = {"parent": {}, "tuned": {"ability": 0.2, "noise": 0.2}}
    with browsing(retcal, browser, tmp_path) as (_, tab):
        for name, script in arms.items():
            write_arm(home / "models" / name, **script)
            tab.launch("add_arm", name, f"models/{name}")
            tab.ends("Success")
        tab.launch("draw_screens")
        tab.ends("Success")

        (hold := home / "models/hold-parent-3").touch()
        tab.launch("fill_grid")
        wait_for(lambda: len(events(home, "generate")) == 3)
        tab.click("Terminate")
        tab.click("Terminate 1 run")
        tab.ends("Canceled", "cancelled")
        hold.unlink()
        assert len(stored(home)) == 2
        tab.open("assets/completions?view=partitions")
        tab.shows("Materialized (2)", "Missing (6)", picture="grid")

        tab.open("locations/retcal/jobs/fill_grid")
        tab.click(re.compile("Materialize all"))
        for dimension in range(2):
            tab.page.get_by_role("button", name="All", exact=True).nth(dimension).click()
        tab.click("Launch backfill")
        wait_for(lambda: rows(home, "SELECT n_screens FROM pooled_readout") == [(4,)], pause=1)
        assert sorted(event["arm"] for event in events(home, "load")) == ["parent", "parent", "tuned"]

        tab.launch("gate", "tuned")
        tab.ends("Success", "gated")
        tab.open("assets/gate_verdicts")
        ((reason,),) = rows(home, "SELECT reason FROM gate_verdicts")
        tab.shows(f"tuned against parent: fail. {reason}", str(home / "report.html"), picture="verdict")
        assert (home / "report.html").exists()

        tab.open("assets/pooled_readout?view=lineage&lineageScope=upstream&lineageDepth=5")
        tab.shows("frozen_screens", "authenticated_composites", "completions", "grades", picture="lineage")
        tab.open("assets/pooled_readout")
        tab.page.get_by_text("Show Markdown").first.click()
        tab.page.locator("img[src^='data:image/png']").wait_for()
        tab.shows(picture="readout")


def test_a_cell_from_the_grid_runs_beside_two_commands(retcal, home, browser, tmp_path):
    make_study(
        retcal, {"parent": {"seconds": 0.5}, "tuned": {"noise": 0.3, "seconds": 0.5}}, screens=0, size=24
    )
    retcal("arm", "add", "tuned", home / "models/tuned")
    retcal("screen", "new", "--count", 2)
    retcal("run", "--screen", "1")
    with browsing(retcal, browser, tmp_path) as (server, tab):
        family = psutil.Process(server.pid).children(recursive=True)
        addresses = {
            c.laddr.ip for p in family if p.is_running() for c in p.net_connections() if c.status == "LISTEN"
        }
        assert addresses <= {"127.0.0.1", "::1", "::ffff:127.0.0.1"}
        assert "--port" in retcal("ui", "--port", tab.port, code=2).err

        tab.open("assets/completions?view=partitions&partition=tuned%7C2")
        tab.shows("Materialized (2)", "Missing (2)")
        (hold := home / "models/hold-tuned-1").touch()
        tab.click(re.compile("Materialize"))
        tab.click("Launch 1 run")
        wait_for(lambda: len(events(home, "generate")) == 3)
        tab.page.close()
        retcal("screen", "new")
        commands = [retcal.start("run"), retcal.start("run")]
        assert all(any("Waiting" in line for line in command.stderr) for command in commands)
        hold.unlink()
        for command in commands:
            _, errors = command.communicate()
            assert command.returncode == 0, errors
        instance = open_instance(Study(home))
        wait_for(lambda: all(run.is_finished for run in instance.get_runs()), pause=1)
        assert all(run.is_success for run in instance.get_runs())
    assert rows(home, "SELECT count(*) FROM grades") == [(6 * 24,)]
    assert len(stored(home)) == 6
    work = [event["kind"] for event in events(home) if event["kind"] != "load"]
    assert work == ["generate", "generated"] * 6


def test_the_schedule_and_the_sensor_add_rows_and_repeat_nothing(retcal, home, tmp_path):
    make_study(retcal, {"parent": {}, "tuned": {"noise": 0.3}}, screens=0, size=24)
    watch = (
        SETTINGS.format(size=24)
        + '[gate]\nprotocol = "single_screen"\n[watch]\nfolder = "out"\nsettle_seconds = 1\npoll_seconds = 3\n'
    )
    retcal.configure(watch + '[schedule]\ncron = "* * * * *"\narms = ["tuned"]\n')
    write_arm(home / "out/checkpoint-1", ability=0.1)
    partial = shutil.copytree(home / "out/checkpoint-1", home / "out/checkpoint-2") / "model.safetensors"
    partial.write_bytes(partial.read_bytes()[:-1])
    instance = open_instance(Study(home))

    with retcal.serving("ui", "--port", free_port(), log=tmp_path / "ui.log"):
        wait_for(
            lambda: rows(home, "SELECT arm, verdict FROM gate_verdicts") == [("checkpoint-1", "fail")], 300, 2
        )
        wait_for(lambda: rows(home, "SELECT arm FROM pooled_readout") == [("tuned",)], 300, 2)
        wait_for(lambda: all(run.is_finished for run in instance.get_runs()), pause=0.5)
    assert all(
        origin.startswith("schedule ")
        for (origin,) in retcal.sql("SELECT origin FROM screens WHERE role = 'calibration'")
    )

    def sensor_ticks():
        states = [state for state in instance.all_instigator_state() if state.name == "checkpoint_sensor"]
        return sum(len(instance.get_ticks(state.instigator_origin_id, state.selector_id)) for state in states)

    retcal.configure(watch)
    ticks = sensor_ticks()
    with retcal.serving("ui", "--port", free_port(), log=tmp_path / "ui.log"):
        wait_for(lambda: sensor_ticks() >= ticks + 3, pause=1)
    assert [run.job_name for run in instance.get_runs()].count("gate_checkpoint") == 1
    assert "checkpoint-2" not in retcal("status", "--json").json["arms"]
