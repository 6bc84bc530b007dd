"""What a command does besides reaching its verdict, for tests that do not look at it to leave out."""

import shutil
from pathlib import Path

import pytest

BLANK_CHART = '<svg xmlns="http://www.w3.org/2000/svg"/>'


@pytest.fixture
def lean(request, monkeypatch, empty_history, few_gates):
    """The report is still written, but without pictures or simulated protocols.

    The warehouse is written only for `retcal sql`. Fixtures of a wider scope are made before this, and so whole.
    """
    monkeypatch.setattr("retcal_assets.defs.runs.publish", lambda study: True)
    if "open_report" not in request.fixturenames:
        monkeypatch.setattr("retcal_assets.report.page.rate_figures", lambda evidence: [])
        monkeypatch.setattr("vl_convert.vegalite_to_svg", lambda spec, **options: BLANK_CHART)
        monkeypatch.setattr("vl_convert.vegalite_to_png", lambda spec, **options: b"")


@pytest.fixture
def few_gates(monkeypatch):
    """Error rates come from fewer simulated gates. No verdict depends on them."""
    from retcal_assets.stats import planning, simulation

    def forget():
        simulation.simulate.cache_clear()
        planning._point.cache_clear()

    monkeypatch.setattr(simulation, "GATES", 500)
    monkeypatch.setattr(planning, "GATES", 500)
    forget()
    yield
    forget()


@pytest.fixture
def empty_history(monkeypatch, tmp_path_factory):
    """Dagster creates its databases for the first study. Later ones start with a copy."""
    from dagster import DagsterInstance

    template = tmp_path_factory.getbasetemp() / "empty-history"
    from_config = DagsterInstance.from_config

    def from_a_copy(folder):
        is_new = not any(Path(folder).rglob("*.db"))
        if is_new and not template.exists():
            from_config(folder).dispose()
            shutil.copytree(folder, template, ignore=shutil.ignore_patterns("dagster.yaml"))
        elif is_new:
            shutil.copytree(template, folder, dirs_exist_ok=True)
        return from_config(folder)

    monkeypatch.setattr(DagsterInstance, "from_config", from_a_copy)
