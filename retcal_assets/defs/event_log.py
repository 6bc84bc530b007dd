"""Dagster's event log on SQLite, for runs that take less than a second."""

from contextlib import AbstractContextManager
from functools import cached_property

import sqlalchemy
from dagster._core.storage.event_log import ConsolidatedSqliteEventLogStorage


class EventLog(ConsolidatedSqliteEventLogStorage):
    """Dagster's default makes a database for every run, and this one's parent an engine for every query."""

    @cached_property
    def _engine(self) -> sqlalchemy.Engine:
        # No connection is kept, since the UI watches the file that closing one writes to.
        return sqlalchemy.create_engine(
            self._conn_string, poolclass=sqlalchemy.NullPool, connect_args={"timeout": 30}
        )

    def _connect(self) -> AbstractContextManager[sqlalchemy.Connection]:  # type: ignore[override]
        return self._engine.begin()
