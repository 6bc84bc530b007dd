"""The code location's jobs, schedule and sensors, given what the UI gives them. `test_ui.py` has the real UI."""

import shutil
from datetime import UTC, datetime

import dagster as dg
import pytest
from dagster._core.definitions.data_version import CachingStaleStatusResolver, StaleStatus
from dagster._core.loader import LoadingContextForTest

from retcal_assets.config import Config
from retcal_assets.definitions import build
from retcal_assets.defs import automation, grid, jobs
from retcal_assets.defs.instance import open_instance
from retcal_assets.defs.metadata import last_reported
from retcal_assets.report.publishing import is_published
from retcal_assets.store.study import Study
from retcal_assets_tests.driver import Retcal
from retcal_assets_tests.evaluation.tables import write_totals
from retcal_assets_tests.scripted import SETTINGS, events, make_study, write_arm

DEFINITIONS = build(Config())


class Launchpad:
    def __init__(self, home):
        self.instance = open_instance(Study(home))

    def __call__(self, job, run_config=None, tags=None, **configs):
        return DEFINITIONS.resolve_job_def(job).execute_in_process(
            run_config or jobs.ops(**configs), self.instance, raise_on_error=False, tags=tags
        )

    def problems(self, asset, check):
        return last_reported(self.instance, asset, check, "problems")

    def cells(self, asset):
        return self.instance.get_materialized_partitions(dg.AssetKey(asset))

    def stale(self, asset, cell=None):
        resolver = CachingStaleStatusResolver(
            self.instance, DEFINITIONS.resolve_asset_graph(), LoadingContextForTest(self.instance)
        )
        return resolver.get_status(dg.AssetKey(asset), cell and grid.cell_key(*cell)) != StaleStatus.FRESH

    def catch_up(self):
        with dg.build_sensor_context(self.instance) as context:
            return automation.catch_up(context)

    def tick(self):
        with dg.build_schedule_context(self.instance, datetime(2026, 1, 1, tzinfo=UTC)) as context:
            return DEFINITIONS.resolve_schedule_def("rescreen_schedule")(context)


@pytest.fixture(scope="module")
def prepared(tmp_path_factory):
    retcal = Retcal(tmp_path_factory.mktemp("prepared") / "study")
    make_study(retcal, {"parent": {}, "tuned": {"noise": 0.3}}, screens=0, size=24)
    retcal("arm", "add", "tuned", retcal.home / "models/tuned")
    retcal("screen", "new", "--count", 2)
    return retcal.home


@pytest.fixture
def launch(prepared, home, monkeypatch):
    monkeypatch.setenv("RETCAL_HOME", str(shutil.copytree(prepared, home)))
    return Launchpad(home)


def test_every_field_is_described_and_every_asset_says_what_to_do():
    for assets in DEFINITIONS.assets:
        for op in assets.node_def.iterate_op_defs():
            fields = getattr(op.config_schema.as_field().config_type, "fields", {})
            assert all(field.description for field in fields.values()), op.name
    steps = [f"/jobs/{name}/playground" for name in jobs.JOBS] + ["go on to", "Gate an arm", "Materialize"]
    for spec in DEFINITIONS.resolve_all_asset_specs():
        assert any(step in spec.description for step in steps), spec.key


def test_changed_weights_fail_the_run_and_the_check_stays_red_until_they_are_mended(launch, home):
    original = (config := home / "models/tuned/config.json").read_text()
    config.write_text("{}")
    assert not launch("add_arm", authenticated_composites={}).success
    assert "config.json" in launch.problems("authenticated_composites", "weights_unchanged")
    write_arm(home / "models/third")
    assert not launch("add_arm", authenticated_composites={"name": "third", "source": "models/third"}).success
    assert "Arm tuned" in launch.problems("authenticated_composites", "weights_unchanged")
    config.write_text(original)
    assert launch("add_arm", authenticated_composites={"name": "tuned"}).success
    assert launch.problems("authenticated_composites", "weights_unchanged") == ""


def test_a_damaged_screen_blocks_what_follows(launch, home):
    (tasks,) = home.glob("data/lake/*/tasks.parquet")
    tasks.write_bytes(tasks.read_bytes()[:-1])
    result = launch("refresh")
    assert not result.success
    assert "tasks.parquet" in launch.problems("pooled_readout", "lake_intact")
    assert not result.asset_materializations_for_node("stability_flags")


def test_the_grid_agrees_with_status(launch, retcal, home):
    write_arm(home / "models/gated", noise=0.2)
    launch("add_arm", authenticated_composites={"name": "gated", "source": "models/gated", "for_gate": True})
    assert launch("fill_grid").success
    assert launch.problems("pooled_readout", "grid_complete") == ""
    runs = launch.instance.get_runs_count()
    assert launch("gate", gate_verdicts={"arms": ["gated"], "protocol": "pooled_k2"}).success
    assert launch.instance.get_runs_count() == runs + 1
    launch("draw_screens", frozen_screens={"count": 1})
    assert "4 cells done, 0 ungraded, 2 missing" in retcal("status").out
    everything = set(grid.GRID.get_partition_keys(dynamic_partitions_store=launch.instance))
    assert everything - launch.cells("grades") == {"parent|3", "tuned|3"}
    assert len(launch.cells("grades")) == len(launch.cells("completions")) == 4
    assert "on screen 3" in launch.problems("pooled_readout", "grid_complete")


def test_chosen_cells_run_alone_and_the_sensor_has_them_graded(launch, retcal, home):
    tags = {"dagster/asset_partition_range_start": "tuned|1", "dagster/asset_partition_range_end": "tuned|2"}
    job = DEFINITIONS.resolve_implicit_global_asset_job_def()
    job.execute_in_process(instance=launch.instance, tags=tags, asset_selection=[dg.AssetKey("completions")])
    assert (launch.cells("completions"), launch.cells("grades")) == ({"tuned|1", "tuned|2"}, set())
    assert len(events(home, "load")) == 1
    assert not launch("grade_cell", tags={"dagster/partition": "parent|1"}).success
    assert isinstance(launch.catch_up(), dg.RunRequest)
    assert launch("refresh").success
    assert launch.cells("grades") == {"tuned|1", "tuned|2"}
    assert "up to date" in launch.catch_up().skip_message


def test_a_tick_leaves_the_warehouse_to_a_run(launch, home):
    (home / "warehouse.duckdb").unlink()
    assert isinstance(launch.catch_up(), dg.RunRequest)
    assert not (home / "warehouse.duckdb").exists()
    launch("refresh")
    assert is_published(Study(home))


def test_stale_means_stale(launch, retcal, home, tmp_path):
    cell = ("tuned", "1")
    launch("fill_grid")
    assert not any(
        launch.stale(*one) for one in (["completions", cell], ["grades", cell], ["pooled_readout"])
    )
    launch("add_arm", authenticated_composites={})
    assert not launch.stale("completions", cell)
    launch("draw_screens", frozen_screens={"count": 1})
    launch.catch_up()
    assert not launch.stale("completions", cell)
    assert not launch.stale("grades", cell)
    launch("write_report")
    assert not launch.stale("report")
    retcal("import", write_totals(tmp_path / "t.csv", {"other": [12, 13]}, total=24))
    assert launch.stale("report")
    retcal.configure(SETTINGS.format(size=24).replace("max_new_tokens = 8", "max_new_tokens = 9"))
    launch.catch_up()
    assert launch.cells("completions") == {"other|1", "other|2"}


def test_the_schedule_runs_unconfigured_and_a_tick_that_is_tried_again_draws_no_second_screen(
    launch, retcal, home
):
    request = launch.tick()
    for _ in range(2):
        assert launch("rescreen", request.run_config, {"dagster/run_key": "tick"}).success
    assert retcal.sql("SELECT screen FROM screens WHERE origin = 'schedule tick'") == [("3",)]
    assert retcal.sql("SELECT arm, screen FROM cells ORDER BY 1") == [("parent", "3"), ("tuned", "3")]
    assert len(events(home, "load")) == 2
    retcal("arm", "remove", "parent")
    assert "no weights for the arm parent" in launch.tick().skip_message


def test_a_rescreen_by_hand_draws_a_screen_and_runs_the_schedules_arms(launch, retcal):
    retcal.configure(SETTINGS.format(size=24) + '[schedule]\ncron = "0 3 * * *"\narms = ["parent"]\n')
    assert launch("rescreen").success
    assert retcal.sql("SELECT arm, max(screen) FROM cells GROUP BY 1") == [("parent", "3")]
