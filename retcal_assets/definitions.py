"""The code location that `workspace.yaml` names. It loads without a study, and then has nothing switched on."""

import warnings

import dagster as dg

from retcal_assets.config import Config, load_config
from retcal_assets.defs import automation, jobs
from retcal_assets.defs.gate import gate_asset
from retcal_assets.defs.runs import POOL, study_resource
from retcal_assets.store.study import SETTINGS_FILE, find_home

# Dagster raises this against its own call when it binds a sensor to a job.
warnings.filterwarnings("ignore", "Parameter `owners`", dg.BetaWarning)


def build(config: Config) -> dg.Definitions:
    scaffolds = jobs.scaffolds(config.parent)
    names = [name for name in jobs.JOBS if config.cluster or name != "completions_on_workers"]
    return dg.Definitions(
        assets=dg.map_asset_specs(
            lambda spec: spec.replace_attributes(description=jobs.linked(spec.description)),
            [*jobs.ASSETS, gate_asset(POOL)],
        ),
        jobs=[*(jobs.job(name, scaffolds.get(name)) for name in names), automation.gate_checkpoint],
        schedules=[automation.rescreen_schedule(config)],
        sensors=[automation.checkpoint_sensor(config), automation.catch_up],
        resources={"study": study_resource(), "io_manager": dg.mem_io_manager},
        executor=dg.in_process_executor,
    )


_settings = find_home() / SETTINGS_FILE
defs = build(load_config(_settings) if _settings.exists() else Config())
