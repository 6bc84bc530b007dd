"""The study's own Dagster instance."""

import os
import re
import shutil
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

import dagster as dg
import yaml
from platformdirs import user_cache_path

from retcal_assets.defs import storage
from retcal_assets.defs.jobs import AUTOMATION_TAG
from retcal_assets.defs.runs import sweep
from retcal_assets.errors import RetcalError
from retcal_assets.evaluation.running.cells import parallel_arms
from retcal_assets.evaluation.running.cluster import address
from retcal_assets.hashing import digest
from retcal_assets.store.study import Study

POSTGRES_VARIABLE = "RETCAL_CLUSTER_POSTGRES"


def dagster_home(study: Study) -> Path:
    scratch = study.scratch
    if re.search(r"[%?]", str(scratch)):
        # Dagster puts this path into SQLite URLs unquoted, so it gets a link with a plain name.
        scratch = user_cache_path("retcal", ensure_exists=True) / digest(str(scratch))[:16]
        with suppress(FileExistsError):
            scratch.symlink_to(study.scratch)
    return scratch / "dagster"


@lru_cache(maxsize=1)
def open_instance(study: Study) -> dg.DagsterInstance:
    """The instance, made if need be, and without dead runs."""
    home = dagster_home(study)
    if cluster := study.config.cluster:
        # By environment, so that Dagster stores no password. dagster-postgres installs psycopg2, while
        # SQLAlchemy takes a bare URL to mean psycopg 3.
        os.environ[POSTGRES_VARIABLE] = re.sub(
            r"^postgres(ql)?:", "postgresql+psycopg2:", address(cluster.postgres)
        )
    with study.lock("dagster"):
        if not home.exists():
            # A kill in the middle of creating Dagster's databases would leave them unusable.
            staging = home.with_suffix(".new")
            shutil.rmtree(staging, ignore_errors=True)
            staging.mkdir()
            _connect(study, staging).dispose()
            staging.rename(home)
        instance = _connect(study, home)
    sweep(study, instance)
    return instance


def _connect(study: Study, home: Path) -> dg.DagsterInstance:
    (home / "dagster.new").write_text(yaml.safe_dump(_settings(study, home)))
    (home / "dagster.new").rename(home / "dagster.yaml")
    try:
        with storage.migrations_read_once():
            return dg.DagsterInstance.from_config(str(home))
    except Exception as error:
        cause = str(error.__cause__ or error).splitlines()[0]
        if study.config.cluster:
            raise RetcalError(f"The database in cluster.postgres cannot be used: {cause}") from error
        raise RetcalError(
            f"Dagster's run history in {home} cannot be opened: {cause}. Results are not in it, so you may delete it."
        ) from error


def _settings(study: Study, home: Path) -> dict[str, object]:
    local = {
        key: {"module": storage.__name__, "class": kind.__name__, "config": {"base_dir": str(home / folder)}}
        for key, kind, folder in (
            ("run_storage", storage.Runs, "history"),
            ("event_log_storage", storage.Events, "events"),
        )
    }
    shared = {"postgres": {"postgres_url": {"env": POSTGRES_VARIABLE}}}
    return {
        "telemetry": {"enabled": False},
        "nux": {"enabled": False},
        "concurrency": {
            "pools": {"default_limit": parallel_arms(study), "granularity": "op"},
            "runs": {"tag_concurrency_limits": [{"key": AUTOMATION_TAG, "limit": 1}]},
        },
        "run_queue": {"dequeue_interval_seconds": 1},
        # This ends a run that was killed while starting, before it had a lease.
        "run_monitoring": {"enabled": True, "poll_interval_seconds": 30},
        "compute_logs": {
            "module": "dagster._core.storage.noop_compute_log_manager",
            "class": "NoOpComputeLogManager",
        },
        "python_logs": {"managed_python_loggers": ["retcal_assets"], "python_log_level": "INFO"},
        **({"storage": shared} if study.config.cluster else local),
    }
