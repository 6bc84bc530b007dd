"""The real Dagster UI and daemon."""

import json
import os
import re
import shutil
import urllib.request
from pathlib import Path

import duckdb
import psutil

from retcal_assets.defs.grid import cell_key
from retcal_assets.defs.instance import open_instance
from retcal_assets.study.folder import Study
from retcal_assets_tests.driver import free_port, listens, wait_for
from retcal_assets_tests.faults.outcome import stored
from retcal_assets_tests.scripted import SETTINGS, events, make_study, write_arm


def rows(home, query):
    """From the warehouse itself, since `retcal sql` would bring it up to date."""
    try:
        with duckdb.connect(home / "warehouse.duckdb", read_only=True) as warehouse:
            return warehouse.sql(query).fetchall()
    except duckdb.IOException:
        return None


def graphql(port, query, **variables):
    body = json.dumps({"query": query, "variables": variables}).encode()
    request = urllib.request.Request(
        f"http://127.0.0.1:{port}/graphql", body, {"Content-Type": "application/json"}
    )
    with urllib.request.urlopen(request) as response:
        return json.load(response)["data"]


def launch_cell(port, arm, screen):
    parameters = {
        "selector": {
            "repositoryLocationName": "retcal",
            "repositoryName": "__repository__",
            "jobName": "__ASSET_JOB",
            "assetSelection": [{"path": ["completions"]}],
        },
        "executionMetadata": {"tags": [{"key": "dagster/partition", "value": cell_key(arm, screen)}]},
    }
    query = "mutation ($p: ExecutionParams!) { launchRun(executionParams: $p) { __typename } }"
    assert graphql(port, query, p=parameters)["launchRun"]["__typename"] == "LaunchRunSuccess"


def test_the_ui_shows_the_study_and_runs_cells_beside_two_commands(retcal, home, browser, tmp_path):
    make_study(retcal, {"parent": {"seconds": 0.5}, "tuned": {"noise": 0.3, "seconds": 0.5}}, size=24)
    retcal("run", "--screen", "1")
    pictures, port = Path(os.environ.get("RETCAL_SCREENSHOTS", tmp_path)), free_port()
    with retcal.serving("ui", "--port", port, log=tmp_path / "ui.log") as server:
        wait_for(lambda: listens(port))
        family = psutil.Process(server.pid).children(recursive=True)
        addresses = {
            c.laddr.ip for p in family if p.is_running() for c in p.net_connections() if c.status == "LISTEN"
        }
        assert addresses <= {"127.0.0.1", "::1", "::ffff:127.0.0.1"}
        assert "--port" in retcal("ui", "--port", port, code=2).err

        page = browser.new_page(viewport={"width": 1700, "height": 1000})
        page.route(re.compile(r"^https?://(?!127\.0\.0\.1)"), lambda route: route.abort())
        page.set_default_timeout(120_000)
        page.goto(
            f"http://127.0.0.1:{port}/assets/pooled_readout?view=lineage&lineageScope=upstream&lineageDepth=5"
        )
        for asset in ("frozen_screens", "authenticated_composites", "completions", "grades"):
            page.get_by_text(asset, exact=True).first.wait_for()
        page.screenshot(path=pictures / "lineage.png")
        page.goto(f"http://127.0.0.1:{port}/assets/pooled_readout")
        page.get_by_text("Show Markdown").first.click()
        page.locator("img[src^='data:image/png']").wait_for()
        page.screenshot(path=pictures / "readout.png")

        page.goto(f"http://127.0.0.1:{port}/assets/completions?view=partitions&partition=tuned%7C2")
        page.get_by_text("Materialized (2)").wait_for()
        page.get_by_text("Missing (2)").wait_for()
        page.screenshot(path=pictures / "grid.png")
        page.get_by_role("button", name=re.compile("Materialize")).first.click()
        page.get_by_role("button", name="Launch 1 run").click()
        wait_for(
            lambda: rows(home, "SELECT count(*) FROM grades WHERE arm = 'tuned' AND screen = '2'") == [(24,)],
            pause=2,
        )
        page.close()

        retcal("screen", "new")
        launch_cell(port, "parent", "3")
        commands = [retcal.start("run"), retcal.start("run")]
        for command in commands:
            _, errors = command.communicate()
            assert command.returncode == 0, errors
        instance = open_instance(Study(home))
        wait_for(lambda: all(run.is_finished for run in instance.get_runs()), pause=1)
        assert all(run.is_success for run in instance.get_runs())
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
