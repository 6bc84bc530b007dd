"""All that retcal needs of Dagster beyond its public API. `test_private_dagster.py` tries each part."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import dagster as dg
import sqlalchemy
from alembic.config import Config
from alembic.script import ScriptDirectory
from dagster._core.definitions import data_version as versions
from dagster._core.errors import DagsterAssetCheckFailedError
from dagster._core.storage.event_log import ConsolidatedSqliteEventLogStorage
from dagster._core.storage.noop_compute_log_manager import NoOpComputeLogManager
from dagster._core.storage.runs import SqliteRunStorage

BlockingCheckFailed = DagsterAssetCheckFailedError


# Storage, for runs that take less than a second.


class _Pooled:
    """Dagster makes an engine and a connection for every query, which is most of what a short run costs."""

    _conn_string: str

    @cached_property
    def _engine(self) -> sqlalchemy.Engine:
        engine = sqlalchemy.create_engine(self._conn_string, max_overflow=-1, connect_args={"timeout": 30})
        # A power cut may then lose the last events, but corrupts nothing.
        sqlalchemy.event.listen(engine, "connect", lambda raw, _: raw.execute("PRAGMA synchronous = NORMAL"))
        return engine

    def connect(self) -> Any:
        return self._engine.begin()

    _connect = connect

    def dispose(self) -> None:
        """It can still be used afterwards."""
        self._engine.dispose()
        super().dispose()  # type: ignore[misc]


class Runs(_Pooled, SqliteRunStorage):
    @classmethod
    def from_config_value(cls, inst_data: Any, config_value: Any) -> Self:
        return cls.from_local(inst_data=inst_data, **config_value)


class Events(_Pooled, ConsolidatedSqliteEventLogStorage):
    """One database, where Dagster's default makes one for every run."""

    def store_event(self, event: dg.EventLogEntry) -> None:
        super().store_event(event)
        # The UI watches this file, and the event is only in its write-ahead log so far.
        os.utime(self.get_db_path())  # type: ignore[no-untyped-call]

    def has_table(self, table_name: str) -> bool:
        return sqlalchemy.inspect(self._engine).has_table(table_name)


def sqlite_settings(home: Path) -> dict[str, object]:
    """For `dagster.yaml`."""
    return {
        "run_storage": _class_setting(Runs, base_dir=str(home / "history")),
        "event_log_storage": _class_setting(Events, base_dir=str(home / "events")),
    }


def no_compute_logs() -> dict[str, object]:
    """For `dagster.yaml`. Capturing a step's output would take the command's standard streams from it."""
    return {"compute_logs": _class_setting(NoOpComputeLogManager)}


def _class_setting(kind: type, **config: str) -> dict[str, object]:
    return {"module": kind.__module__, "class": kind.__name__, "config": config}


def connect(home: Path) -> dg.DagsterInstance:
    """The public way is by $DAGSTER_HOME, which belongs to whoever called retcal."""
    with _migrations_read_once():
        return dg.DagsterInstance.from_config(str(home))


def disconnect(instance: dg.DagsterInstance) -> None:
    """The instance connects again when it is next used."""
    instance.dispose()


_migrations: dict[str | None, ScriptDirectory] = {}


@contextmanager
def _migrations_read_once() -> Iterator[None]:
    """To open a new instance, Dagster would run its 90 migration files ten times over."""
    original = vars(ScriptDirectory)["from_config"]
    read = ScriptDirectory.from_config

    def remembered(config: Config) -> ScriptDirectory:
        return _migrations.setdefault(config.get_main_option("script_location"), read(config))

    ScriptDirectory.from_config = remembered  # type: ignore[method-assign]
    try:
        yield
    finally:
        ScriptDirectory.from_config = original  # type: ignore[method-assign]


# Runs and pool slots.


def tag_run(instance: dg.DagsterInstance, run_id: str, tags: dict[str, str]) -> None:
    instance.add_run_tags(run_id, tags)


def mark_failed(instance: dg.DagsterInstance, run: dg.DagsterRun, message: str) -> None:
    instance.report_run_failed(run, message)


def mark_canceling(instance: dg.DagsterInstance, run: dg.DagsterRun) -> None:
    instance.report_run_canceling(run)


def mark_canceled(instance: dg.DagsterInstance, run: dg.DagsterRun, message: str) -> None:
    instance.report_run_canceled(run, message)


def runs_with_slots(instance: dg.DagsterInstance) -> set[str]:
    return instance.event_log_storage.get_concurrency_run_ids()


def free_slots(instance: dg.DagsterInstance, run_id: str) -> None:
    instance.event_log_storage.free_concurrency_slots_for_run(run_id)


def has_free_slot(instance: dg.DagsterInstance, pool: str) -> bool:
    info = instance.event_log_storage.get_concurrency_info(pool)
    # A pool has no slots until its first use.
    return info.active_slot_count < max(1, info.slot_count)


# What runs have reported.


def log_evaluation(context: dg.OpExecutionContext, evaluation: dg.AssetCheckEvaluation) -> None:
    """From an op that is not the asset's own."""
    context.log_event(evaluation)  # type: ignore[arg-type]


def materializations_of_run(instance: dg.DagsterInstance, run_id: str) -> list[dg.AssetMaterialization]:
    entries = instance.all_logs(run_id, dg.DagsterEventType.ASSET_MATERIALIZATION)
    return [entry.asset_materialization for entry in entries if entry.asset_materialization]


def materialized_partitions(instance: dg.DagsterInstance, asset: str, after: int | None = None) -> set[str]:
    """`after` is the storage id of an event."""
    return instance.get_materialized_partitions(dg.AssetKey(asset), after_cursor=after)


def last_evaluation(instance: dg.DagsterInstance, asset: str, check: str) -> dg.AssetCheckEvaluation | None:
    key = dg.AssetCheckKey(dg.AssetKey(asset), check)
    summary = instance.event_log_storage.get_asset_check_summary_records([key])[key]
    record = summary.last_completed_check_execution_record
    return record.evaluation if record else None


# Versions and partitions.


def input_tags(instance: dg.DagsterInstance, parents: Sequence[str]) -> dict[str, str]:
    """What an event was made from, by which Dagster tells whether its asset is stale."""
    tags = {}
    for parent in map(dg.AssetKey, parents):
        version, pointer = versions.DEFAULT_DATA_VERSION, versions.NULL_EVENT_POINTER
        record = instance.get_latest_data_version_record(parent, is_source=False)
        if record:
            version = versions.extract_data_version_from_entry(record.event_log_entry) or version
            pointer = str(record.storage_id)
        tags[versions.get_input_data_version_tag(parent)] = version.value
        tags[versions.get_input_event_pointer_tag(parent)] = pointer
    return tags


def version_tags(data_version: str, code_version: str) -> dict[str, str]:
    return {
        versions.DATA_VERSION_TAG: data_version,
        versions.DATA_VERSION_IS_USER_PROVIDED_TAG: "true",
        versions.CODE_VERSION_TAG: code_version,
    }


class Grid(dg.MultiPartitionsDefinition):
    def get_tags_for_partition_key(self, partition_key: str) -> dict[str, str]:
        """Dagster copies a backfill's first arm and screen tags to all its runs, which then run that cell alone."""
        return {"dagster/partition": partition_key}
