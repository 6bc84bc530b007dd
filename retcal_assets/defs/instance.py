"""The study's own Dagster instance, and running a job in it from this process."""

import os
import re
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path

import dagster as dg
import yaml
from filelock import FileLock
from platformdirs import user_cache_path

from retcal_assets.config import ClusterConfig
from retcal_assets.defs import private_dagster
from retcal_assets.defs.launchpad import Refusal
from retcal_assets.defs.runs import run_lease, sweep
from retcal_assets.errors import RetcalError
from retcal_assets.evaluation.running.cells import parallel_arms
from retcal_assets.evaluation.running.cluster import address
from retcal_assets.hashing import digest
from retcal_assets.store.study import SCRATCH_FOLDER, Study

POSTGRES_VARIABLE = "RETCAL_CLUSTER_POSTGRES"
AUTOMATION_TAG = "retcal/automation"
"""Runs with this tag go one at a time."""
QUIET_CONSOLE = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}
"""Run config. Dagster's events are for the UI."""


def dagster_home(home: Path) -> Path:
    scratch = home / SCRATCH_FOLDER
    if not re.search(r"[%?]", str(scratch)):
        return scratch / "dagster"
    # Dagster puts this path into SQLite URLs unquoted, so it gets a link with a plain name.
    link = user_cache_path("retcal", ensure_exists=True) / digest(str(scratch))[:16]
    with suppress(FileExistsError):
        link.symlink_to(scratch)
    return link / "dagster"


@lru_cache(maxsize=1)
def open_instance(study: Study) -> dg.DagsterInstance:
    return instance_at(study.home, parallel_arms(study), study.config.cluster)


def instance_at(home: Path, slots: int, cluster: ClusterConfig | None = None) -> dg.DagsterInstance:
    """The instance, made if need be, and without dead runs. The folder need not hold a study yet."""
    if cluster:
        # By environment, so that Dagster stores no password. dagster-postgres installs psycopg2, while
        # SQLAlchemy takes a bare URL to mean psycopg 3.
        url = address(cluster.postgres)
        os.environ[POSTGRES_VARIABLE] = re.sub(r"^postgres(ql)?:", "postgresql+psycopg2:", url)
    locks = home / SCRATCH_FOLDER / "locks"
    locks.mkdir(parents=True, exist_ok=True)
    folder = dagster_home(home)
    with FileLock(locks / "dagster.lock"):
        if not folder.exists():
            # A kill in the middle of creating Dagster's databases would leave them unusable.
            staging = folder.with_suffix(".new")
            shutil.rmtree(staging, ignore_errors=True)
            staging.mkdir()
            private_dagster.disconnect(_connect(staging, slots, cluster))
            staging.rename(folder)
        instance = _connect(folder, slots, cluster)
    sweep(home, instance)
    return instance


def _connect(folder: Path, slots: int, cluster: ClusterConfig | None) -> dg.DagsterInstance:
    (folder / "dagster.new").write_text(yaml.safe_dump(_settings(folder, slots, cluster)))
    (folder / "dagster.new").rename(folder / "dagster.yaml")
    try:
        return private_dagster.connect(folder)
    except Exception as error:
        cause = str(error.__cause__ or error).splitlines()[0]
        if cluster:
            raise RetcalError(f"The database in cluster.postgres cannot be used: {cause}") from error
        raise RetcalError(
            f"Dagster's run history in {folder} cannot be opened: {cause}. "
            "Results are not in it, so you may delete it."
        ) from error


def _settings(folder: Path, slots: int, cluster: ClusterConfig | None) -> dict[str, object]:
    postgres = {"storage": {"postgres": {"postgres_url": {"env": POSTGRES_VARIABLE}}}}
    return {
        "telemetry": {"enabled": False},
        "nux": {"enabled": False},
        "concurrency": {
            "pools": {"default_limit": slots, "granularity": "op"},
            "runs": {"tag_concurrency_limits": [{"key": AUTOMATION_TAG, "limit": 1}]},
        },
        "run_queue": {"dequeue_interval_seconds": 1},
        # This ends a run that was killed while starting, before it had a lease.
        "run_monitoring": {"enabled": True, "poll_interval_seconds": 30},
        "python_logs": {"python_log_level": "INFO"},
        **private_dagster.no_compute_logs(),
        **(postgres if cluster else private_dagster.sqlite_settings(folder)),
    }


@contextmanager
def own_run(study: Study) -> Iterator[str]:
    """The id for a run in this process, which the UI shows like any other. It raises what the ops raise."""
    run_id = str(uuid.uuid4())
    instance = open_instance(study)
    try:
        # A blocking asset check fails the run, but has said its piece as a warning.
        with run_lease(study.home, run_id), suppress(private_dagster.BlockingCheckFailed):
            yield run_id
    except BaseException as error:
        sweep(study.home, instance)
        if isinstance(error, Refusal):
            raise error.error from error.error.__cause__
        if isinstance(error, dg.DagsterResourceFunctionError | dg.DagsterConfigMappingFunctionError):
            raise error.user_exception from None
        if isinstance(error, dg.DagsterInvalidConfigError):
            raise RetcalError(error.errors[0].message) from error
        raise
    finally:
        private_dagster.disconnect(instance)
