"""The code location that `workspace.yaml` names. It loads without a study, and then has nothing switched on."""

import warnings

import dagster as dg

from retcal_assets.config import Config, load_config
from retcal_assets.defs import automation, cluster
from retcal_assets.defs.launch import ASSETS
from retcal_assets.defs.resources import resources
from retcal_assets.study.folder import SETTINGS_FILE, find_home

# Dagster raises this against its own call when it binds a sensor to a job.
warnings.filterwarnings("ignore", "Parameter `owners`", dg.BetaWarning)


def build(config: Config) -> dg.Definitions:
    on_workers = [cluster.job_on_workers()] if config.cluster else []
    return dg.Definitions(
        assets=ASSETS,
        jobs=[automation.rescreen, automation.gate_checkpoint, automation.grade_cell, *on_workers],
        schedules=[automation.rescreen_schedule(config)],
        sensors=[automation.checkpoint_sensor(config), automation.catch_up],
        resources=resources(),
        executor=dg.in_process_executor,
    )


_settings = find_home() / SETTINGS_FILE
defs = build(load_config(_settings) if _settings.exists() else Config())
