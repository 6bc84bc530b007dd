"""Dagster's own storage on SQLite, for runs that take less than a second."""

import os
from contextlib import AbstractContextManager
from functools import cached_property
from typing import Any, Self
from unittest.mock import patch

import dagster as dg
import sqlalchemy
from alembic.config import Config
from alembic.script import ScriptDirectory
from dagster._core.storage.event_log import ConsolidatedSqliteEventLogStorage
from dagster._core.storage.runs import SqliteRunStorage

_read, _migrations = ScriptDirectory.from_config, dict[str | None, ScriptDirectory]()


def migrations_read_once() -> AbstractContextManager[object]:
    """To open a new instance, Dagster would run its 90 migration files ten times over."""

    def known(config: Config) -> ScriptDirectory:
        return _migrations.setdefault(config.get_main_option("script_location"), _read(config))

    return patch.object(ScriptDirectory, "from_config", known)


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
