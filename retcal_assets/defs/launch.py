"""Materializing assets in this process, in the study's own instance, so that the UI shows the run."""

import uuid
from collections.abc import Mapping, Sequence
from typing import Any

import dagster as dg

from retcal_assets.defs import cells, inputs, partitions, results
from retcal_assets.defs.instance import open_instance
from retcal_assets.defs.leases import lease, sweep
from retcal_assets.defs.resources import resources
from retcal_assets.store.lake import Changes
from retcal_assets.study.folder import Study

ASSETS = dg.load_assets_from_modules([inputs, cells, results])
QUIET = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}


def materialize(
    study: Study,
    assets: Sequence[str],
    changes: Changes | None = None,
    config: Mapping[str, Mapping[str, Any]] | None = None,
    tags: Mapping[str, str] | None = None,
    run_id: str | None = None,
) -> None:
    """Run the named assets, and raise what they raise. `config` is keyed by asset."""
    instance, run_id = open_instance(study), run_id or str(uuid.uuid4())
    job = dg.define_asset_job(f"materialize_{assets[0]}", dg.AssetSelection.assets(*assets))
    definitions = dg.Definitions(ASSETS, jobs=[job], resources=resources(study, changes))
    run_config = {"ops": {asset: {"config": values} for asset, values in (config or {}).items()}, **QUIET}
    try:
        with lease(study, run_id):
            definitions.resolve_job_def(job.name).execute_in_process(
                run_config, instance, run_id=run_id, tags=tags
            )
    except BaseException:
        sweep(study, instance)
        raise


def materialize_cells(
    study: Study, asset: str, arm: str, screens: Sequence[str], run_id: str | None = None
) -> None:
    tags = partitions.range_tags(open_instance(study), arm, screens)
    materialize(study, [asset], config={asset: {"screens": list(screens)}}, tags=tags, run_id=run_id)
