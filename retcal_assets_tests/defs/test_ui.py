"""The real Dagster UI and daemon. They take long to start, so one visit does it all, a step to a function."""

import os
import re
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

import dagster as dg
import duckdb
import psutil

from retcal_assets.defs.instance import open_instance
from retcal_assets.store.study import Study
from retcal_assets_tests.conftest import ROOT
from retcal_assets_tests.defs.browsing import Tab, browsing
from retcal_assets_tests.driver import Retcal, wait_for
from retcal_assets_tests.faults.outcome import stored
from retcal_assets_tests.plugins.conftest import site  # noqa: F401
from retcal_assets_tests.scripted import SKILLS, events, write_arm

CHECK = """
base: models/parent
candidates: [models/tuned]
suites: [quiz.csv]
engine: scripted
"""
CALIBRATION = """
parent = "parent"
[suite]
generator = "retcal_assets_tests.scripted:task"
prefill = "ANSWER:"
size = 24
[engine]
name = "scripted"
max_new_tokens = 1024
[gate]
protocol = "pooled_k2"
"""


@dataclass
class Visit:
    folder: Path
    retcal: Retcal
    tab: Tab

    @property
    def home(self):
        return self.retcal.home

    def count(self, kind):
        return len(events(self.folder, kind))

    def hold(self, arm, screen):
        """The arm's engine stops at its n-th screen until this file is removed."""
        path = self.folder / f"models/hold-{arm}-{screen}"
        path.touch()
        return path

    def launch_to_success(self):
        self.tab.launch()
        run_id = urlsplit(self.tab.page.url).path.rpartition("/")[2]
        self.tab.look_away()
        instance = open_instance(Study(self.home))
        wait_for(lambda: instance.get_run_by_id(run_id).is_finished, pause=0.3)
        run = instance.get_run_by_id(run_id)
        assert run.is_success
        return run

    def rows(self, query):
        """From the warehouse itself, since `retcal sql` would bring it up to date."""
        try:
            with duckdb.connect(self.home / "warehouse.duckdb", read_only=True) as warehouse:
                return warehouse.sql(query).fetchall()
        except duckdb.IOException:
            return None


def test_a_new_user_goes_from_an_empty_folder_to_a_verdict_and_a_calibration(
    browser,
    site,  # noqa: F811
    tmp_path,
    monkeypatch,
):
    site.install("scripted_engine", {"retcal.engines": {"scripted": "retcal_assets_tests.scripted:Engine"}})
    # Each of Dagster's many processes would search its libraries' objects for garbage while it starts.
    (site.folder / "sitecustomize.py").write_text("import gc; gc.set_threshold(1_000_000)")
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join([str(ROOT), str(site.folder)]))
    folder = tmp_path / "empty"
    folder.mkdir()
    with browsing(browser, folder, tmp_path / "ui.log") as (server, tab):
        visit = Visit(folder, Retcal(folder / "retcal-study"), tab)
        the_launchpad_launches_neither_a_blank_nor_a_secret(visit)
        a_check_gives_a_verdict_and_each_cells_score(visit)
        the_same_check_gives_the_same_verdict_and_generates_nothing(visit)
        the_ui_listens_on_loopback_alone(visit, server)
        the_daemon_catches_up_with_new_settings(visit)
        a_calibration_is_set_up(visit)
        a_cancelled_run_keeps_its_cells(visit)
        with a_backfill_runs_the_rest(visit):
            a_gate_gives_its_reason(visit)
        the_lineage_and_the_chart_show(visit)
        a_cell_from_the_grid_runs_beside_two_commands(visit)


def the_launchpad_launches_neither_a_blank_nor_a_secret(visit):
    tab = visit.tab
    tab.open_launchpad("check")
    tab.shows("Missing required config", picture="check_launchpad")
    tab.type_config("base: a\ncandidates: ['http://me:hunter2@127.0.0.1:1/v1']")
    tab.click("Launch Run")
    tab.shows("may hold no password", picture="secret")
    tab.page.keyboard.press("Escape")
    assert not (visit.home / "study.toml").exists()
    assert not [path for path in visit.home.rglob("*.db*") if b"hunter2" in path.read_bytes()]


def a_check_gives_a_verdict_and_each_cells_score(visit):
    tab = visit.tab
    write_arm(visit.folder / "models/parent")
    write_arm(visit.folder / "models/tuned", ability=0.2, noise=0.2)
    tasks = [f"Say the {SKILLS[number % 4]} number {number}.,{number}" for number in range(60)]
    (visit.folder / "quiz.csv").write_text("\n".join(["question,answer", *tasks]))
    tab.type_config(CHECK)
    tab.launch()
    tab.ends("Success")
    tab.shows("Verdict: fail.", picture="checked")

    tab.open("assets/gate_verdicts")
    tab.shows("tuned against parent: fail.", picture="check_verdict")
    tab.page.get_by_text("Show Markdown").first.click()
    tab.shows("retcal: tuned: FAIL", picture="check_markdown")
    tab.click("Close")
    tab.open("assets/frozen_screens")
    tab.shows("quiz", picture="check_screens")

    ((correct,),) = visit.retcal.sql("SELECT correct FROM cells WHERE arm = 'tuned'")
    tab.open("assets/grades?view=partitions")
    tab.shows("Materialized (2)")
    tab.page.get_by_text("tuned", exact=True).first.click()
    tab.page.get_by_text("quiz", exact=True).first.click()
    tab.shows(f"{correct:g} of 60 (", picture="check_score")


def the_same_check_gives_the_same_verdict_and_generates_nothing(visit):
    tab, before = visit.tab, events(visit.folder)
    assert "models/tuned" in tab.open_launchpad("check")
    assert visit.launch_to_success().tags["retcal/verdict"] == "fail"
    assert events(visit.folder) == before
    assert visit.rows("SELECT arm, attempt, verdict FROM gate_verdicts") == [("tuned", 1, "fail")]
    assert [run.job_name for run in open_instance(Study(visit.home)).get_runs()] == ["check", "check"]


def the_ui_listens_on_loopback_alone(visit, server):
    addresses = set()
    for process in psutil.Process(server.pid).children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            addresses |= {link.laddr.ip for link in process.net_connections() if link.status == "LISTEN"}
    assert "127.0.0.1" in addresses
    assert addresses <= {"127.0.0.1", "::1", "::ffff:127.0.0.1"}
    assert "--port" in visit.retcal("ui", "--port", visit.tab.port, code=2).err


def the_daemon_catches_up_with_new_settings(visit):
    visit.retcal.configure(CALIBRATION)
    instance = open_instance(Study(visit.home))
    wait_for(lambda: instance.get_runs(dg.RunsFilter(job_name="refresh")), pause=0.5)
    # Each further run of it would cost seconds, and `test_launchpad.py` has its other cases.
    (sensor,) = [state for state in instance.all_instigator_state() if state.name == "catch_up"]
    instance.stop_sensor(sensor.instigator_origin_id, sensor.selector_id, None)


def a_calibration_is_set_up(visit):
    tab = visit.tab
    config = tab.open_launchpad("add_arm")
    tab.shows(picture="add_arm")
    # The check pinned it only to gate it.
    tab.type_config(
        config.replace("name: null", "name: tuned").replace("source: null", "source: ../models/tuned")
    )
    visit.launch_to_success()
    tab.open_launchpad("draw_screens")
    visit.launch_to_success()


def a_cancelled_run_keeps_its_cells(visit):
    tab, generated = visit.tab, visit.count("generate")
    hold = visit.hold("parent", 3)
    tab.open_launchpad("fill_grid")
    tab.launch(confirm=True)  # That no partition is chosen.
    wait_for(lambda: visit.count("generate") == generated + 3)
    tab.click("Terminate")
    tab.click("Terminate 1 run")
    tab.ends("Canceled", "cancelled")
    hold.unlink()
    assert len(stored(visit.home)) == 2 + 2  # With the check's.
    tab.open("assets/completions?view=partitions")
    tab.shows("Materialized (4)", "Missing (6)", picture="grid")


@contextmanager
def a_backfill_runs_the_rest(visit):
    """The daemon looks for backfills twice a minute, so a gate, which loads both arms too, runs meanwhile."""
    tab, loaded = visit.tab, visit.count("load")
    tab.open("locations/retcal/jobs/fill_grid")
    tab.click(re.compile("Materialize all"))
    for dimension in range(2):
        tab.page.get_by_role("button", name="All", exact=True).nth(dimension).click()
    tab.click("Launch backfill")
    tab.button("Launch backfill").wait_for(state="detached")
    yield
    tab.look_away()
    wait_for(lambda: visit.rows("SELECT n_screens FROM pooled_readout") == [(4,)], pause=1)
    loads = sorted(event["arm"] for event in events(visit.folder, "load")[loaded:])
    assert loads == ["parent", "parent", "tuned", "tuned"]


def a_gate_gives_its_reason(visit):
    tab = visit.tab
    (visit.home / "report.html").unlink()
    tab.type_config(tab.open_launchpad("gate").replace("arms: []", "arms: [tuned]"))
    visit.launch_to_success()
    tab.open("assets/gate_verdicts")
    ((reason,),) = visit.retcal.sql(
        "SELECT reason FROM gate_verdicts WHERE protocol = 'pooled_k2' AND NOT retrospective"
    )
    tab.shows(f"tuned against parent: fail. {reason}", str(visit.home / "report.html"), picture="verdict")
    assert (visit.home / "report.html").exists()


def the_lineage_and_the_chart_show(visit):
    tab = visit.tab
    tab.open("assets/pooled_readout?view=lineage&lineageScope=upstream&lineageDepth=5")
    tab.shows("frozen_screens", "authenticated_composites", "completions", "grades", picture="lineage")
    tab.open("assets/pooled_readout")
    tab.page.get_by_text("Show Markdown").first.click()
    tab.page.locator("img[src^='data:image/png']").wait_for()
    tab.shows(picture="readout")
    tab.click("Close")


def a_cell_from_the_grid_runs_beside_two_commands(visit):
    tab, retcal = visit.tab, visit.retcal
    cells, earlier = len(stored(visit.home)), len(events(visit.folder))
    generated = visit.count("generate")
    retcal("screen", "new", "--seed", 5)
    tab.open("assets/completions?view=partitions&partition=tuned%7C5")
    tab.shows(f"Materialized ({cells})", "Missing (2)")
    hold = visit.hold("tuned", 1)
    tab.click(re.compile("Materialize"))
    tab.click("Launch 1 run")
    wait_for(lambda: visit.count("generate") == generated + 1)
    tab.page.close()

    retcal("screen", "new", "--seed", 6)
    commands = [retcal.start("run"), retcal.start("run")]
    for command in commands:
        assert any("Waiting" in line for line in command.stderr)
    hold.unlink()
    for command in commands:
        _, errors = command.communicate()
        assert command.returncode == 0, errors

    instance = open_instance(Study(visit.home))
    wait_for(lambda: all(run.is_finished for run in instance.get_runs()), pause=0.5)
    assert [run.status.value for run in instance.get_runs() if not run.is_success] == ["CANCELED"]
    assert visit.rows("SELECT count(*) FROM grades WHERE screen IN ('5', '6')") == [(4 * 24,)]
    assert len(stored(visit.home)) == cells + 4
    work = [event["kind"] for event in events(visit.folder)[earlier:] if event["kind"] != "load"]
    assert work == ["generate", "generated"] * 4
