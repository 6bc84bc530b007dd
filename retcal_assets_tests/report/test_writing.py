"""Where a report may be written, and the chart for the Dagster UI."""

import base64
import re

import pytest

from retcal_assets.calibration.readout import study_readout
from retcal_assets.errors import RetcalError
from retcal_assets.report.charts import main_chart_markdown
from retcal_assets.report.drawing import labels
from retcal_assets.report.page import write_report
from retcal_assets.sharing import without_folders
from retcal_assets.store.study import Study, create_study
from retcal_assets_tests.report.helpers import import_totals


@pytest.fixture
def study(home):
    return create_study(home, "base", "core13")


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.mark.parametrize(
    "name",
    ["study.toml", "warehouse.duckdb", "warehouse.duckdb.wal", "data/a.html", "x/../study.toml", "link.html"],
)
def test_the_studys_own_files_are_refused(study, home, name):
    (home / "link.html").symlink_to("study.toml")
    before = contents(home)
    with pytest.raises(RetcalError, match="the study's own files"):
        write_report(study, home / name)
    assert contents(home) == before


@pytest.mark.parametrize("name", [".", "notes.txt/report.html", "n" * 300])
def test_an_unwritable_path_is_an_error_that_leaves_nothing(study, tmp_path, name):
    (tmp_path / "notes.txt").write_text("mine")
    before = contents(tmp_path)
    with pytest.raises(RetcalError, match="Cannot write the report"):
        write_report(study, tmp_path / name)
    assert contents(tmp_path) == before


def test_the_command_makes_folders_and_replaces_an_earlier_report(study, retcal, tmp_path):
    path = tmp_path / "out" / "page.html"
    assert str(path) in retcal("report", "--out", path).out
    assert "no results yet" in path.read_text()
    import_totals(retcal, {"base": [70, 72, 68], "hurt": [50, 53, 47]})
    retcal("report", "--out", path)
    assert "hurt shows a real loss" in path.read_text()
    assert list(path.parent.iterdir()) == [path]


def test_the_ui_chart_is_one_image_with_no_name_outside_it(study, retcal, home):
    import_totals(retcal, {"base": [70, 72], "_secret_": [70, 72]})
    markdown = main_chart_markdown(study_readout(Study(home).catalog()))
    image = re.fullmatch(r"!\[[\w ,']+\]\(data:image/png;base64,([\w+/=]+)\)", markdown)
    assert base64.b64decode(image[1]).startswith(b"\x89PNG")
    assert "secret" not in markdown


def test_labels_that_are_cut_stay_distinct():
    names = [f"{'x' * 40}{n}{'y' * 40}" for n in range(3)]
    assert len(set(labels(names, 12).values())) == 3
    assert labels(["long_run_name_step_1000"], 10) == {"long_run_name_step_1000": "long_run_\n…step_1000"}


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("/home/me/My Models (old)/tuned", "tuned"),
        ("~/runs/tuned/", "tuned/"),
        ("hf//home/me/tuned", "hf/tuned"),
        ("C:\\Users\\me\\tuned", "tuned"),
        ('{"peft": "/home/me/lora", "a": "/x/y"}', '{"peft": "lora", "a": "y"}'),
        ("model differs (/home/me/a against /home/me/b)", "model differs (a against b)"),
        ("HuggingFaceTB/SmolLM2-135M-Instruct", "HuggingFaceTB/SmolLM2-135M-Instruct"),
        ('["\\n\\nQ:", "</s>", "/no_think"]', '["\\n\\nQ:", "</s>", "/no_think"]'),
    ],
)
def test_absolute_paths_lose_their_folders(text, shown):
    assert without_folders(text) == shown
