"""`warehouse.duckdb`: real tables derived from the lake, brought up to date in one transaction.

A note beside it says what it was last written from, and holds for as long as nobody else writes to the file.
Nothing here is needed for a verdict, so a warehouse that cannot be written is a warning, never an error.
"""

import json
import logging
import re
import shutil
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

import duckdb
from tenacity import retry, retry_if_exception, stop_after_delay, wait_fixed

from retcal_assets.store.schema import Table
from retcal_assets.store.warehouse_tables import TABLES, VIEWS

if TYPE_CHECKING:
    import polars as pl

log = logging.getLogger(__name__)

Connection = duckdb.DuckDBPyConnection

_OLDEST_STORAGE = 64
"""The storage version that every DuckDB from 1.0 on opens."""
# Anchored, because other errors quote the user's query and paths, which may hold any words.
_CORRUPT = re.compile(
    r"(FATAL Error: .*)?(Corrupt database file|Serialization Error|\w+ Error: Failure while replaying WAL)"
    r'|IO Error: (The file ".*" exists, but it is not a valid|Could not read \w+ bytes from file ".*\.duckdb")',
    re.DOTALL,
)


@dataclass(frozen=True)
class Change:
    table: Table
    rows: "Iterable[pl.DataFrame]"
    outdated: "pl.DataFrame | None" = None
    """The keys of the rows that these replace. By default, they replace all."""


Changes = Callable[[Any], Iterable[Change]]
"""What has changed since the given version. Since None, that is everything."""


class Warehouse:
    def __init__(self, path: Path, note: Path) -> None:
        self.path = path
        self._note = note

    def version(self) -> Any:
        """What it was last written from. None if that is unknown, or anyone has changed it since."""
        try:
            stamp, version = json.loads(self._note.read_text())
            return version if stamp == self._stamp() else None
        except (OSError, ValueError):
            return None

    def update(self, version: Any, changes: Changes) -> bool:
        """Bring it to `version`, and say whether it got there. The caller holds its lock."""
        if self.version() == version:
            return True
        try:
            self._update_or_rebuild(changes)
            self._note.write_text(json.dumps([self._stamp(), version]))
        except (duckdb.Error, OSError) as error:
            cause = _why_not_updated(error)
            log.warning("%s %s. Results are safe in data/, and the next write catches up.", self.path, cause)
            return False
        return True

    def _update_or_rebuild(self, changes: Changes) -> None:
        try:
            self._update(changes)
        except duckdb.Error as error:
            if not is_corruption(error):
                raise
            set_aside(self.path)
            self._update(changes)

    def _stamp(self) -> list[int]:
        stat = self.path.stat()
        return [stat.st_size, stat.st_mtime_ns, Path(f"{self.path.resolve()}.wal").exists()]

    def _update(self, changes: Changes) -> None:
        def pending() -> Iterable[Change]:
            return changes(self.version())

        if "?" not in str(self.path):
            _write(self.path.resolve(), pending)
            return
        # DuckDB takes the rest of such a path for a URL's query, and would write its log somewhere else.
        with TemporaryDirectory() as folder:
            copy = Path(folder, self.path.name)
            if self.path.exists():
                shutil.copy(self.path, copy)
            _write(copy, pending)
            beside = shutil.move(copy, f"{self.path}.new")
            Path(beside).replace(self.path)


def connect(path: Path | str, *, read_only: bool = False) -> Connection:
    settings: dict[str, Any] = {
        "autoinstall_known_extensions": False,
        "storage_compatibility_version": "v1.0.0",
    }
    return duckdb.connect(path, read_only=read_only, config=settings)


def apply(connection: Connection, change: Change) -> None:
    name = change.table.name
    if change.outdated is None:
        connection.execute(change.table.ddl())
    else:
        connection.register("retcal_rows", change.outdated)
        same = " AND ".join(f"t.{column} = o.{column}" for column in change.outdated.columns)
        connection.execute(f"DELETE FROM {name} t USING retcal_rows o WHERE {same}")
    for frame in change.rows:
        connection.register("retcal_rows", frame.select(list(change.table.dtypes)))
        connection.execute(f"INSERT INTO {name} FROM retcal_rows")
    connection.unregister("retcal_rows")


def is_corruption(error: duckdb.Error) -> bool:
    return bool(_CORRUPT.match(str(error)))


def set_aside(path: Path) -> None:
    """Keep a corrupt file under another name: the user's own tables may be recoverable from it."""
    aside = path.with_name(f"{path.name}.corrupt-{datetime.now(UTC):%Y%m%dT%H%M%S%f}")
    for suffix in (".wal", ""):
        file = Path(f"{path}{suffix}")
        if file.exists():
            file.rename(f"{aside}{suffix}")
            log.warning("%s is unusable, and was set aside as %s%s.", file, aside.name, suffix)


def _why_not_updated(error: Exception) -> str:
    if not _is_held(error):
        first_line = str(error).splitlines()[0].rstrip(".")
        return f"could not be updated: {first_line}"
    program = re.search(r"held in (.*?\(PID \d+\))", str(error))
    holder = program[1] if program else "another connection"
    return f"is held by {holder} and was not updated"


def _is_held(error: BaseException) -> bool:
    # A connection exception means that this very process has the file open with other settings.
    return "Could not set lock" in str(error) or isinstance(error, duckdb.ConnectionException)


@retry(retry=retry_if_exception(_is_held), stop=stop_after_delay(0.6), wait=wait_fixed(0.1), reraise=True)
def _write(path: Path, changes: Callable[[], Iterable[Change]]) -> None:
    staging = path.with_name(f"{path.name}.new")
    for stale in (staging, Path(f"{staging}.wal")):
        stale.unlink(missing_ok=True)
    if not path.exists():
        # A write-ahead log without its database would make the new one unopenable.
        set_aside(path)
    elif _too_new(path):
        _convert(path, staging)
    # A new one is built beside its place, so that it appears whole or not at all.
    target = path if path.exists() else staging
    with connect(target) as connection:
        connection.begin()
        _claim_names(connection)
        for change in changes():
            apply(connection, change)
        for view in VIEWS:
            connection.execute(f"CREATE OR REPLACE VIEW {view.name} AS {view.query}")
        connection.commit()
        if target != path:
            connection.execute("CHECKPOINT")  # Closing would say nothing of a failure to do so.
    target.replace(path)


def _too_new(path: Path) -> bool:
    with path.open("rb") as file:
        header = file.read(20)
    return header[8:12] == b"DUCK" and int.from_bytes(header[12:], "little") > _OLDEST_STORAGE


def _convert(path: Path, staging: Path) -> None:
    """Copy it into the older format, unless a table of the user's cannot be. It stays locked until replaced."""
    with connect(path) as connection:
        ((name,),) = connection.sql("SELECT replace(current_database(), '\"', '\"\"')").fetchall()
        literal = str(staging).replace("'", "''")
        with suppress(duckdb.Error):
            connection.execute(f"CHECKPOINT; ATTACH '{literal}' AS copy (STORAGE_VERSION 'v1.0.0')")
            connection.execute(f'COPY FROM DATABASE "{name}" TO copy; DETACH copy')
            shutil.copymode(path, staging)
            staging.replace(path)
    staging.unlink(missing_ok=True)


def _claim_names(connection: Connection) -> None:
    """Rename a user's table that has the name of one that retcal is about to make for the first time."""
    connection.execute(
        "CREATE SCHEMA IF NOT EXISTS retcal; CREATE TABLE IF NOT EXISTS retcal.tables (name TEXT)"
    )
    ours = {name for (name,) in connection.sql("SELECT name FROM retcal.tables").fetchall()}
    wanted = {table.name for table in TABLES} | {view.name for view in VIEWS}
    new = wanted - ours
    if not new:
        return
    values = ", ".join(f"('{name}')" for name in new)
    connection.execute(f"INSERT INTO retcal.tables (name) VALUES {values}")
    existing = connection.sql(
        "SELECT lower(table_name), 'TABLE' FROM duckdb_tables WHERE schema_name = 'main' UNION ALL "
        "SELECT lower(view_name), 'VIEW' FROM duckdb_views WHERE schema_name = 'main'"
    ).fetchall()
    for name, kind in existing:
        if name in new:
            kept = f"{name}_{datetime.now(UTC):%Y%m%d%H%M%S}"
            connection.execute(f"ALTER {kind} {name} RENAME TO {kept}")
            log.warning("The warehouse already had a table %s. It is now called %s.", name, kept)
