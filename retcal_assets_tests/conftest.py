import gc
import os
import shutil
from pathlib import Path

import pytest

from retcal_assets.engines import process
from retcal_assets_tests import warm
from retcal_assets_tests.driver import Retcal
from retcal_assets_tests.short_cuts import empty_history, few_gates, lean  # noqa: F401

ROOT = Path(__file__).parent.parent
FORMAT_1 = ROOT / "retcal_assets_tests/fixtures/study_format_1"
FORMAT_2 = ROOT / "retcal_assets_tests/fixtures/study_format_2"
SMALL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
SMALL_COMMIT = "12fd25f77366fa6b3b4b768ec3050bf629380bac"

# Each test worker has one core, and a process with torch and Dagster in it has millions of lasting objects.
if "PYTEST_XDIST_WORKER" in os.environ:
    os.environ |= {"OMP_NUM_THREADS": "1", "POLARS_MAX_THREADS": "1"}
gc.set_threshold(200_000)


def pytest_collection_modifyitems(items):
    """The UI's tests mostly wait for Dagster's daemon, so they start first, beside the others."""
    items.sort(key=lambda item: item.path.name != "test_ui.py")


def pytest_collection_finish():
    """What was imported stays, so a collection, as after each swap of a model, need not search it."""
    gc.freeze()


@pytest.fixture(scope="session")
def reference():
    """The published study's files, which are read in place."""
    path = Path(os.environ.get("RETCAL_REFERENCE", ROOT.parent / "shared" / "reference"))
    if not path.is_dir():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(
            f"the reference study is not at {path}; set RETCAL_REFERENCE"
        )
    return path.resolve()


@pytest.fixture(scope="session")
def small_model():
    from huggingface_hub import snapshot_download

    return Path(
        snapshot_download(
            SMALL_MODEL, revision=SMALL_COMMIT, allow_patterns=["*.json", "*.safetensors", "*.txt"]
        )
    )


@pytest.fixture(scope="session", autouse=True)
def own_environment(tmp_path_factory):
    """Tests neither see the user's study nor wait for a device that real work, or another test worker, holds."""
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("RETCAL_HOME", raising=False)
        patch.setenv("RETCAL_LOCK_DIR", str(tmp_path_factory.mktemp("device-locks")))
        patch.setenv("RETCAL_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("PYTHONPATH", str(ROOT))
        yield


@pytest.fixture(scope="session", autouse=True)
def warm_engines():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(process, "_spawn", warm.spawn)
        yield
    warm.stop_servers()


@pytest.fixture
def cold_engines(monkeypatch):
    """Each engine gets a new interpreter, as it does outside the tests."""
    monkeypatch.setattr(process, "_spawn", warm.spawn_anew)


@pytest.fixture
def home(tmp_path):
    return tmp_path / "study"


@pytest.fixture
def retcal(home):
    """The command line, in this process, on the study in `home`."""
    return Retcal(home)


@pytest.fixture(scope="session")
def reference_study(reference, tmp_path_factory):
    """The reference's screens, raw runs, earlier readings and later gate. Copy it before changing it."""
    retcal = Retcal(tmp_path_factory.mktemp("reference") / "study")
    retcal("init", "--parent", "clean_parent")
    retcal("screen", "add", *sorted(reference.glob("calibration/screens/*")))
    retcal("import", reference / "calibration/runs", ROOT / "data/published/readings.csv")
    retcal("import", reference / "gate/grades.csv", "--role", "gate")
    return retcal.home


@pytest.fixture(scope="session")
def browser():
    from playwright.sync_api import sync_playwright

    executable = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if not executable:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Chromium is not on PATH")
    with sync_playwright() as playwright:
        launched = playwright.chromium.launch(executable_path=executable, args=["--disable-gpu"])
        yield launched
        launched.close()


@pytest.fixture
def open_report(browser, tmp_path):
    """Open a report, or write a study's and open that. A request, a console message or a dialog fails the test."""
    from retcal_assets.report.page import write_report
    from retcal_assets.store.study import Study

    context, events = browser.new_context(offline=True), []

    def opened(home, width=1280):
        path = home
        if home.is_dir():
            path = tmp_path / "shown.html"
            write_report(Study(home), path)
        page = context.new_page()
        page.set_viewport_size({"width": width, "height": 900})
        page.on(
            "request",
            lambda request: request.url.partition("?")[0] == path.as_uri() or events.append(request.url),
        )
        for event in ("console", "pageerror", "dialog"):
            page.on(event, lambda happened: events.append(str(happened)))
        page.goto(path.as_uri())
        return page

    yield opened
    context.close()
    assert events == []
