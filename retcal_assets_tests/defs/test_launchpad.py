"""The code location's jobs, schedule and sensors, given what the UI gives them. `test_ui.py` has the real UI."""

import shutil
from dataclasses import fields
from datetime import UTC, datetime

import dagster as dg
import pytest
from dagster._core.definitions.data_version import CachingStaleStatusResolver, StaleStatus
from dagster._core.loader import LoadingContextForTest

from retcal_assets.config import Config, load_config
from retcal_assets.definitions import build
from retcal_assets.defs import automation, checking, grid, jobs, showing
from retcal_assets.defs.instance import instance_at, open_instance
from retcal_assets.defs.launchpad import markdown_with_field_names, with_field_names
from retcal_assets.defs.metadata import last_reported
from retcal_assets.errors import RetcalError
from retcal_assets.evaluation.request import CheckRequest
from retcal_assets.report.publishing import is_published
from retcal_assets.store.study import Study
from retcal_assets_tests import chatty
from retcal_assets_tests.driver import Retcal
from retcal_assets_tests.evaluation.tables import write_totals
from retcal_assets_tests.scripted import SETTINGS, events, make_study, write_arm
from retcal_assets_tests.short_cuts import BLANK_CHART

pytestmark = pytest.mark.usefixtures("pictureless")

DEFINITIONS = build(Config())


class Launchpad:
    def __init__(self, home, instance=None):
        self.home = home
        self.instance = instance or open_instance(Study(home))

    def __call__(self, job, run_config=None, tags=None, **configs):
        return DEFINITIONS.resolve_job_def(job).execute_in_process(
            run_config or jobs.ops(**configs), self.instance, raise_on_error=False, tags=tags
        )

    def check(self, base, *candidates, **options):
        folder = {"working_folder": str(self.home)}
        return self("check", {"base": base, "candidates": list(candidates), **folder, **options})

    def metadata(self, asset, cell=None):
        wanted = dg.AssetRecordsFilter(dg.AssetKey(asset), asset_partitions=[cell] if cell else None)
        (record,) = self.instance.fetch_materializations(wanted, limit=1).records
        return record.asset_materialization.metadata

    def problems(self, asset, check):
        return last_reported(self.instance, asset, check, "problems")

    def cells(self, asset):
        return self.instance.get_materialized_partitions(dg.AssetKey(asset))

    def stale(self, asset, cell=None):
        resolver = CachingStaleStatusResolver(
            self.instance, DEFINITIONS.resolve_asset_graph(), LoadingContextForTest(self.instance)
        )
        return (
            resolver.get_status(dg.AssetKey(asset), cell and grid.Place(*cell).partition_key)
            != StaleStatus.FRESH
        )

    def catch_up(self):
        with dg.build_sensor_context(self.instance) as context:
            return automation.catch_up(context)

    def tick(self):
        with dg.build_schedule_context(self.instance, datetime(2026, 1, 1, tzinfo=UTC)) as context:
            return DEFINITIONS.resolve_schedule_def("rescreen_schedule")(context)


def failure_of(result):
    (event,) = result.get_step_failure_events()
    return event.step_failure_data.error.to_string()


def stored_cells(retcal):
    return {f"{arm}|{screen}" for arm, screen in retcal.sql("SELECT arm, screen FROM cells")}


@pytest.fixture
def pictureless(monkeypatch):
    """The report's pictures take seconds, and `test_ui.py` looks at the UI's."""
    monkeypatch.setattr("retcal_assets.report.page.rate_figures", lambda evidence: [])
    monkeypatch.setattr("vl_convert.vegalite_to_svg", lambda spec, **options: BLANK_CHART)
    monkeypatch.setattr("vl_convert.vegalite_to_png", lambda spec, **options: b"")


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
        for op in () if isinstance(assets, dg.AssetSpec) else assets.node_def.iterate_op_defs():
            fields = getattr(op.config_schema.as_field().config_type, "fields", {})
            assert all(field.description for field in fields.values()), op.name
    steps = [f"/jobs/{name}/playground" for name in (*jobs.JOBS, "fix")] + [
        "go on to",
        "Gate an arm",
        "Materialize",
    ]
    for spec in DEFINITIONS.resolve_all_asset_specs():
        assert any(step in spec.description for step in steps), spec.key


def test_changed_weights_fail_the_run_and_the_check_stays_red_until_they_are_mended(launch, home):
    original = (config := home / "models/tuned/config.json").read_text()
    config.write_text("{}")
    assert not launch("add_arm", authenticated_composites={}).success
    assert "config.json" in launch.problems("authenticated_composites", "weights_unchanged")
    write_arm(home / "models/third")
    assert launch("add_arm", authenticated_composites={"name": "third", "source": "models/third"}).success
    assert not launch("add_arm", authenticated_composites={"name": "tuned"}).success
    assert "tuned: " in launch.problems("authenticated_composites", "weights_unchanged")
    config.write_text(original)
    assert launch("add_arm", authenticated_composites={"name": "tuned"}).success
    assert launch.problems("authenticated_composites", "weights_unchanged") == ""


def test_a_job_that_needs_a_study_says_how_to_start_one(home, monkeypatch):
    monkeypatch.setenv("RETCAL_HOME", str(home))
    result = Launchpad(home, instance_at(home, slots=1))("draw_screens")
    (event,) = [event for event in result.all_events if event.is_resource_init_failure]
    assert "The job check starts one" in event.engine_event_data.error.to_string()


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
    assert not launch.stale("gate_verdicts")
    launch("draw_screens", frozen_screens={"count": 1})
    assert "4 cells done, 0 ungraded, 2 missing" in retcal("status").out
    calibration = {f"{arm}|{screen}" for arm in ("parent", "tuned") for screen in "123"}
    assert calibration - launch.cells("grades") == {"parent|3", "tuned|3"}
    assert launch.cells("grades") == launch.cells("completions") == stored_cells(retcal)
    assert len(stored_cells(retcal)) == 8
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


def test_the_sensor_comes_to_rest(launch):
    launch("fill_grid")
    launch("refresh")  # To Dagster, the first event of imported_results changes an input of every grade.
    assert isinstance(launch.catch_up(), dg.RunRequest)
    launch("refresh")
    assert "up to date" in launch.catch_up().skip_message
    assert not launch.stale("pooled_readout")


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


def test_the_schedule_and_the_sensor_add_rows_and_repeat_nothing(launch, retcal, home):
    retcal.configure(
        SETTINGS.format(size=24)
        + '[gate]\nprotocol = "single_screen"\n[watch]\nfolder = "out"\nsettle_seconds = 0.001\n'
        + '[schedule]\ncron = "* * * * *"\narms = ["tuned"]\n'
    )
    write_arm(home / "out/checkpoint-1", ability=0.1)
    partial = shutil.copytree(home / "out/checkpoint-1", home / "out/checkpoint-2") / "model.safetensors"
    partial.write_bytes(partial.read_bytes()[:-1])

    # As the daemon evaluates them, which checks each request against its job.
    definitions = build(load_config(home / "study.toml"))
    schedule = definitions.resolve_schedule_def("rescreen_schedule")
    sensor = definitions.resolve_sensor_def("checkpoint_sensor")
    assert schedule.default_status == dg.DefaultScheduleStatus.RUNNING
    assert sensor.default_status == dg.DefaultSensorStatus.RUNNING

    def sensor_requests():
        with dg.build_sensor_context(launch.instance, definitions=definitions) as context:
            return sensor.evaluate_tick(context).run_requests

    (request,) = sensor_requests()
    assert launch(sensor.job_name, request.run_config, request.tags).success
    assert retcal.sql("SELECT arm, verdict FROM gate_verdicts") == [("checkpoint-1", "fail")]
    assert launch.metadata("gate_verdicts")["arms"].value == "checkpoint-1"
    assert launch.cells("grades") == stored_cells(retcal)
    assert sensor_requests() == []
    assert "checkpoint-2" not in retcal("status", "--json").json["arms"]

    now, repository = datetime(2026, 1, 1, tzinfo=UTC), definitions.get_repository_def()
    with dg.build_schedule_context(launch.instance, now, repository_def=repository) as context:
        (request,) = schedule.evaluate_tick(context).run_requests
    assert launch(schedule.job_name, request.run_config, {"dagster/run_key": request.run_key}).success
    assert retcal.sql("SELECT arm FROM pooled_readout") == [("tuned",)]
    assert retcal.sql("SELECT origin FROM screens WHERE screen = '3'") == [(f"schedule {now.isoformat()}",)]


def test_a_rescreen_by_hand_draws_a_screen_and_runs_the_schedules_arms(launch, retcal):
    retcal.configure(SETTINGS.format(size=24) + '[schedule]\ncron = "0 3 * * *"\narms = ["parent"]\n')
    assert launch("rescreen").success
    assert retcal.sql("SELECT arm, max(screen) FROM cells GROUP BY 1") == [("parent", "3")]


def test_the_check_job_takes_all_that_a_request_holds():
    assert set(checking.FIELDS) == {field.name for field in fields(CheckRequest)} | {"working_folder"}
    assert not any(field.default_provided for field in checking.FIELDS.values())


def test_a_check_is_one_run_and_its_work_shows_on_the_assets(launch, retcal, home):
    launch("fill_grid")
    launch.catch_up()
    runs = launch.instance.get_runs_count()
    weak = write_arm(home / "models/weak", ability=0.1)
    (result,) = retcal("check", home / "models/parent", weak, "--json", code=1).json["results"]
    assert launch.instance.get_runs_count() == runs + 1
    (run,) = launch.instance.get_runs(limit=1)
    assert (run.job_name, run.is_success, run.tags["retcal/verdict"]) == ("check", True, "fail")

    screen = result["screens"][0]
    assert launch.cells("completions") == launch.cells("grades") == stored_cells(retcal)
    assert screen in launch.metadata("frozen_screens")["names"].value
    ((correct,),) = retcal.sql(f"SELECT correct FROM cells WHERE arm = 'weak' AND screen = '{screen}'")
    assert launch.metadata("grades", f"weak|{screen}")["score"].value.startswith(f"{correct:g} of 24 (")
    shown = launch.metadata("gate_verdicts")
    assert (shown["arms"].value, shown["verdict"].value) == ("weak", "fail")
    assert "weak: **FAIL**" in shown["explanation"].md_str
    assert launch.metadata("report")["path"].value == str(home / "report.html")
    assert not any(map(launch.stale, ("gate_verdicts", "report")))
    assert launch.problems("authenticated_composites", "digests_distinct") == ""

    # The gaps that it leaves in the grid are no work, even where every partition is chosen.
    generated = events(home)
    keys = grid.GRID.get_partition_keys(dynamic_partitions_store=launch.instance)
    assert set(keys) > launch.cells("grades")
    everything = {
        "dagster/asset_partition_range_start": keys[0],
        "dagster/asset_partition_range_end": keys[-1],
    }
    assert launch("fill_grid", tags=everything).success
    assert launch("fill_grid").success
    assert launch.problems("pooled_readout", "grid_complete") == ""
    assert launch.cells("completions") == launch.cells("grades") == stored_cells(retcal)

    again = launch("check", run.run_config)
    assert again.output_for_node("publish_answer").results[0].screens == result["screens"]
    assert events(home) == generated


def test_a_checks_results_are_a_table_with_its_health_checks(retcal, home):
    retcal("init")
    retcal.configure(chatty.SETTINGS.replace('"everyday"', '"everyday"\nskills = ["facts", "word_problems"]'))
    folders = [write_arm(home / "models/base"), write_arm(home / "models/endless", endless=True)]
    (result,) = retcal("check", *folders, "--json", code=1).json["results"]
    rows = retcal.sql("SELECT name, kind, verdict FROM checks WHERE arm = 'endless' ORDER BY position")
    assert rows == [(check["name"], check["kind"], check["verdict"]) for check in result["checks"]]
    assert ("stopping", "health", "fail") in rows


def test_the_sensor_shows_the_rest_of_a_large_check_and_launches_nothing(retcal, home, monkeypatch):
    monkeypatch.setenv("RETCAL_HOME", str(home))
    monkeypatch.setattr(showing, "MOST_CELLS", 1)
    make_study(retcal, {"parent": {}, "same": {}}, screens=0, size=24)
    launch = Launchpad(home)
    assert launch.check("parent", "same", protocol="pooled_k2").success
    assert len(launch.cells("grades")) == 1
    assert "up to date" in launch.catch_up().skip_message
    assert launch.cells("grades") == launch.cells("completions") == stored_cells(retcal)


def test_a_check_of_logs_starts_a_study_and_takes_no_device(retcal, home, tmp_path, monkeypatch):
    monkeypatch.setenv("RETCAL_HOME", str(home))
    monkeypatch.setenv(checking.WORKING_FOLDER_VARIABLE, str(tmp_path))
    launch = Launchpad(home, instance_at(home, slots=1))
    assert "no study" in launch.catch_up().skip_message
    for name, right in (("base", 90), ("tuned", 40)):
        rows = [f"quiz,{task},{int(task < right)}" for task in range(100)]
        (tmp_path / f"{name}.csv").write_text("\n".join(["screen,task_id,correct", *rows]))

    result = launch("check", {"base": "base.csv", "candidates": ["tuned.csv"]})
    assert result.output_for_node("publish_answer").verdict == "fail"
    assert result.is_node_skipped("check_models")
    assert launch.metadata("grades", "tuned|quiz")["score"].value == "40 of 100 (40.0%)"
    assert launch.problems("pooled_readout", "lake_intact") == ""
    assert retcal.sql("SELECT count(*) FROM readout_history") == [(1,)]
    assert "up to date" in launch.catch_up().skip_message


@pytest.mark.parametrize(
    ("sources", "message"),
    [
        (["a", "http://me:hunter2@127.0.0.1:1/v1"], "no password"),
        (["", "b"], "Name the base"),
        (["a"], "Name"),
    ],
)
def test_a_secret_or_a_blank_source_is_refused_before_there_is_a_run(launch, sources, message):
    runs = launch.instance.get_runs_count()
    with pytest.raises(dg.DagsterConfigMappingFunctionError) as refused:
        launch.check(*sources)
    assert isinstance(refused.value.user_exception, RetcalError)
    assert message in str(refused.value.user_exception)
    assert launch.instance.get_runs_count() == runs


def test_any_run_that_finds_changed_weights_turns_the_check_red(launch, home):
    original = (config := home / "models/tuned/config.json").read_text()
    for run in (lambda: launch("fill_grid"), lambda: launch.check("parent", "tuned")):
        config.write_text("{}")
        assert not run().success
        assert "tuned: " in launch.problems("authenticated_composites", "weights_unchanged")
        config.write_text(original)
        assert run().success
        assert launch.problems("authenticated_composites", "weights_unchanged") == ""


def test_a_job_that_is_launched_as_it_opens_succeeds_and_shows_no_verdict_as_its_own(launch):
    launch.check("parent", "tuned", protocol="single_screen")
    assert "verdict" in launch.metadata("gate_verdicts")
    for job, config in jobs.DEFAULT_CONFIGS.items():
        assert launch(job, config).success, job
    assert {"verdict", "reason", "explanation"}.isdisjoint(launch.metadata("gate_verdicts"))


def test_errors_and_logs_name_the_launchpads_fields(launch):
    failure = failure_of(launch.check("parent", "tuned", suites=["nowhere.csv"]))
    assert ("`suites` nowhere.csv is no file" in failure, "--suite" in failure) == (True, False)
    assert "`band`: " in failure_of(launch("gate", gate_verdicts={"arms": ["tuned"], "band": -1.0}))
    for _ in range(2):
        result = launch.check("parent", "tuned", protocol="single_screen")
    messages = [entry.user_message for entry in launch.instance.all_logs(result.run_id)]
    assert any("`redraw` makes a new attempt" in message for message in messages)


def test_commands_other_programs_options_and_quoted_replies_keep_their_dashes():
    text = "Use --range or --last-turn (--scorer), `retcal show a --scorer x`, --log_samples or --scorer_x."
    assert with_field_names(text, checking.FIELDS) == (
        "Use `score_range` or `last_turn` (`scorer`), `retcal show a --scorer x`, --log_samples or --scorer_x."
    )
    example = "- Asked: what is --band for?\n  - tuned: use --band\n"
    assert markdown_with_field_names(f"{example}- Try --band", checking.FIELDS) == f"{example}- Try `band`"
