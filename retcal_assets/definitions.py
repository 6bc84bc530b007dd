"""The code location that `workspace.yaml` names. It loads without a study, and then has nothing switched on."""

import warnings

import dagster as dg

from retcal_assets.config import Config, load_config
from retcal_assets.defs import automation, jobs
from retcal_assets.defs.checking import check_job
from retcal_assets.defs.fixing import fix_job, repairs
from retcal_assets.defs.gate import gate_asset
from retcal_assets.defs.runs import POOL, resources
from retcal_assets.store.study import SETTINGS_FILE, find_home

# Dagster raises this against its own call when it binds a sensor to a job.
warnings.filterwarnings("ignore", "Parameter `owners`", dg.BetaWarning)


def build(config: Config) -> dg.Definitions:
    names = [name for name in jobs.JOBS if config.cluster or name != "completions_on_workers"]
    asset_jobs = [jobs.job(name, jobs.DEFAULT_CONFIGS.get(name)) for name in names]
    return dg.Definitions(
        assets=dg.map_asset_specs(_with_links, [*jobs.ASSETS, gate_asset(POOL), repairs]),
        jobs=[check_job, fix_job, *asset_jobs, automation.gate_checkpoint],
        schedules=[automation.rescreen_schedule(config)],
        sensors=[automation.checkpoint_sensor(config), automation.catch_up],
        resources=resources(),
        executor=dg.in_process_executor,
    )


def _with_links(spec: dg.AssetSpec) -> dg.AssetSpec:
    return spec.replace_attributes(description=jobs.linked(spec.description))


_settings = find_home() / SETTINGS_FILE
defs = build(load_config(_settings) if _settings.exists() else Config())
