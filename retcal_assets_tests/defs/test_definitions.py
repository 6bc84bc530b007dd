import dagster as dg
import yaml

from retcal_assets.config import Config
from retcal_assets.definitions import build
from retcal_assets.defs.instance import open_instance
from retcal_assets.store.study import Study
from retcal_assets_tests.conftest import ROOT
from retcal_assets_tests.evaluation.tables import write_totals
from retcal_assets_tests.scripted import make_study


def check_passed(home, asset, name):
    key = dg.AssetCheckKey(dg.AssetKey(asset), name)
    return open_instance(Study(home)).get_latest_asset_check_evaluation_record(key).evaluation.passed


def test_the_definitions_load_with_automation_off():
    definitions = build(Config())
    dg.Definitions.validate_loadable(definitions)
    assert (
        definitions.resolve_schedule_def("rescreen_schedule").default_status
        == dg.DefaultScheduleStatus.STOPPED
    )
    assert (
        definitions.resolve_sensor_def("checkpoint_sensor").default_status == dg.DefaultSensorStatus.STOPPED
    )
    (location,) = yaml.safe_load((ROOT / "workspace.yaml").read_text())["load_from"]
    assert location["python_module"]["module_name"] == build.__module__


def test_a_check_warns_when_the_protocol_changes(retcal, home, tmp_path):
    retcal("init")
    retcal("import", write_totals(tmp_path / "t.csv", {"parent": [70, 70], "a": [70, 69]}))
    assert check_passed(home, "pooled_readout", "protocol_unchanged")
    assert not open_instance(Study(home)).telemetry_enabled
    retcal("import", write_totals(tmp_path / "t.csv", {"parent": [70, 70, 70], "a": [70, 69, 55]}))
    assert not check_passed(home, "pooled_readout", "protocol_unchanged")
    assert retcal.sql("SELECT adjudication_protocol FROM readout_history") == [
        ("single_screen",),
        ("pooled_k3",),
    ]


def test_a_check_warns_when_most_answers_are_unparsed(retcal, home):
    make_study(retcal, {"parent": {"format": ""}}, screens=1, size=8)
    assert "8 replies without an answer" in retcal("run").err
    assert not check_passed(home, "grades", "answers_found")


def test_a_bad_schedule_is_named_before_the_ui_starts(retcal):
    retcal("init")
    retcal.configure('[schedule]\ncron = "daily"\n')
    assert "schedule.cron" in retcal.refuses("ui")
