"""`warehouse.duckdb`: real tables derived from the lake, brought up to date in one transaction.

Nothing here is needed for a verdict, so a warehouse that cannot be written is a warning, never an error.
"""

import logging
import re
import shutil
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

import duckdb

from retcal_assets.store.schema import Table
from retcal_assets.store.tables import TABLES, VIEWS

if TYPE_CHECKING:
    import polars as pl

log = logging.getLogger(__name__)

Connection = duckdb.DuckDBPyConnection
Part = tuple[str, ...]

_SETTINGS: dict[str, str | bool | int | float | list[str]] = {
    "autoinstall_known_extensions": False,
    "storage_compatibility_version": "v1.0.0",
}
_OLDEST_STORAGE = 64
_PATIENCE_SECONDS = 0.6
_PARTS_AT_ONCE = 500
# Anchored, because other errors quote the user's query and paths, which may hold any words.
_CORRUPT = re.compile(
    r"(FATAL Error: .*)?(Corrupt database file|Serialization Error|\w+ Error: Failure while replaying WAL)"
    r'|IO Error: (The file ".*" exists, but it is not a valid|Could not read \w+ bytes from file ".*\.duckdb")',
    re.DOTALL,
)
_LONG_TEXT = {"completion", "messages", "prompt"}


@dataclass(frozen=True)
class Source:
    """What a table should hold, in parts, so that only those that changed are written again."""

    table: Table
    versions: Mapping[Part, str]
    """A part is the rows that share these values of the table's first key columns; `()` is all of them."""
    load: "Callable[[Sequence[Part]], pl.DataFrame]"


def connect(path: Path | str, *, read_only: bool = False) -> Connection:
    return duckdb.connect(path, read_only=read_only, config=_SETTINGS)


def is_current(connection: Connection, version: str) -> bool:
    """Whether the tables were written from this version of the study, and are still as written."""
    try:
        states = connection.sql(
            "SELECT name, checksum FROM retcal.tables WHERE version = $1", params=[version]
        )
        rows = dict(states.fetchall())
    except duckdb.CatalogException:
        return False
    present = _relations(connection)
    return all(view.name in present for view in VIEWS) and all(
        rows.get(table.name, "") == _checksum(connection, table) for table in TABLES
    )


def update(path: Path, version: str, sources: Callable[[], Iterable[Source]]) -> bool:
    """Bring the warehouse to `version`, and say whether it got there. The caller holds its lock."""
    try:
        try:
            _update(path, version, sources)
        except duckdb.Error as error:
            if not is_corruption(error):
                raise
            set_aside(path)
            _update(path, version, sources)
    except (duckdb.Error, OSError) as error:
        log.warning("%s Results are safe in data/, and the next write catches up.", _describe(path, error))
        return False
    return True


def fill(connection: Connection, source: Source, parts: Sequence[Part]) -> None:
    for start in range(0, len(parts), _PARTS_AT_ONCE):
        frame = source.table.validate(source.load(parts[start : start + _PARTS_AT_ONCE]))
        connection.register("retcal_incoming", frame.to_arrow())
        connection.execute(f'INSERT INTO "{source.table.name}" SELECT * FROM retcal_incoming')
        connection.unregister("retcal_incoming")


def is_corruption(error: duckdb.Error) -> bool:
    return bool(_CORRUPT.match(str(error)))


def set_aside(path: Path) -> None:
    """Keep a corrupt file under another name: the user's own tables may be recoverable from it."""
    aside = path.with_name(f"{path.name}.corrupt-{datetime.now(UTC):%Y%m%dT%H%M%S%f}")
    for suffix in (".wal", ""):
        if (file := Path(f"{path}{suffix}")).exists():
            file.rename(f"{aside}{suffix}")
            log.warning("%s is unusable, and was set aside as %s%s.", file, aside.name, suffix)


def _update(path: Path, version: str, sources: Callable[[], Iterable[Source]]) -> None:
    if "?" in str(path):
        # DuckDB takes the rest of such a path for a URL's query, and would write its log somewhere else.
        with TemporaryDirectory() as folder:
            copy = Path(folder, path.name)
            if path.exists():
                shutil.copy(path, copy)
            _update(copy, version, sources)
            Path(shutil.move(copy, f"{path}.new")).replace(path)
        return
    if not path.exists() or _too_new(path):
        _create(path)
    with _connect_patiently(path) as connection:
        if is_current(connection, version):
            return
        connection.begin()
        connection.execute(
            "CREATE SCHEMA IF NOT EXISTS retcal;"
            "CREATE TABLE IF NOT EXISTS retcal.tables (name TEXT, ddl TEXT, checksum TEXT, version TEXT);"
            "CREATE TABLE IF NOT EXISTS retcal.parts (name TEXT, part TEXT[], version TEXT)"
        )
        _keep_namesakes(connection)
        for source in sources():
            _update_table(connection, source, version)
        for view in VIEWS:
            connection.execute(f"CREATE OR REPLACE VIEW {view.name} AS {view.query}")
            _record(connection, view.name, view.query, None, version)
        connection.commit()


def _too_new(path: Path) -> bool:
    """Whether the header names a storage version that DuckDB 1.x cannot open."""
    with path.open("rb") as file:
        header = file.read(20)
    return header[8:12] == b"DUCK" and int.from_bytes(header[12:], "little") > _OLDEST_STORAGE


def _create(path: Path) -> None:
    """Make the file anew, with all that an existing one holds."""
    staging = path.with_name(f"{path.name}.new")
    for stale in (staging, Path(f"{staging}.wal")):
        stale.unlink(missing_ok=True)
    if path.exists():
        with _connect_patiently(path) as connection:
            literal = str(staging).replace("'", "''")
            connection.execute(f"CHECKPOINT; ATTACH '{literal}' AS copy (STORAGE_VERSION 'v1.0.0')")
            connection.execute("COPY FROM DATABASE warehouse TO copy; DETACH copy")
    else:
        # A write-ahead log without its database would make the new one unopenable.
        set_aside(path)
        connect(staging).close()
    staging.replace(path)


def _connect_patiently(path: Path) -> Connection:
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while True:
        try:
            return connect(path)
        except duckdb.Error as error:
            if not _is_held(error) or time.monotonic() > deadline:
                raise
            time.sleep(0.1)


def _keep_namesakes(connection: Connection) -> None:
    """Rename a user's table that has the name of one that retcal is about to make for the first time."""
    ours = {name for (name,) in connection.sql("SELECT name FROM retcal.tables").fetchall()}
    present = _relations(connection)
    for name in ({table.name for table in TABLES} | {view.name for view in VIEWS}) - ours:
        if name in present:
            kept = f"{name}_{datetime.now(UTC):%Y%m%d%H%M%S}"
            connection.execute(
                f"ALTER {'VIEW' if present[name] == 'VIEW' else 'TABLE'} {name} RENAME TO {kept}"
            )
            log.warning("The warehouse already had a table %s. It is now called %s.", name, kept)


def _update_table(connection: Connection, source: Source, version: str) -> None:
    import polars as pl

    table = source.table
    state = connection.execute(
        "SELECT ddl, checksum FROM retcal.tables WHERE name = ?", [table.name]
    ).fetchall()
    if state != [(table.ddl(), _checksum(connection, table))]:
        connection.execute(table.ddl())
        connection.execute("DELETE FROM retcal.parts WHERE name = ?", [table.name])
    rows = connection.execute(
        "SELECT part, version FROM retcal.parts WHERE name = ?", [table.name]
    ).fetchall()
    held = {tuple(part): part_version for part, part_version in rows}
    outdated = [part for part in held if held[part] != source.versions.get(part)]
    missing = [part for part in source.versions if held.get(part) != source.versions[part]]

    def stage(parts: Sequence[Part]) -> None:
        columns = {"part": [list(part) for part in parts], "version": [source.versions.get(p) for p in parts]}
        frame = pl.DataFrame(columns, {"part": pl.List(pl.String), "version": pl.String})
        connection.register("retcal_parts", frame.to_arrow())

    if outdated:
        stage(outdated)
        key = table.key[: len(outdated[0])]
        match = " AND ".join(f't."{column}" = p.part[{index}]' for index, column in enumerate(key, 1))
        connection.execute(f'DELETE FROM "{table.name}" t USING retcal_parts p WHERE {match or "true"}')
        connection.execute(
            "DELETE FROM retcal.parts WHERE name = ? AND part IN (SELECT part FROM retcal_parts)",
            [table.name],
        )
    if missing:
        fill(connection, source, missing)
        stage(missing)
        connection.execute("INSERT INTO retcal.parts SELECT ?, part, version FROM retcal_parts", [table.name])
    _record(connection, table.name, table.ddl(), _checksum(connection, table), version)


def _record(connection: Connection, name: str, ddl: str, checksum: str | None, version: str) -> None:
    connection.execute("DELETE FROM retcal.tables WHERE name = ?", [name])
    connection.execute("INSERT INTO retcal.tables VALUES (?, ?, ?, ?)", [name, ddl, checksum, version])


def _relations(connection: Connection) -> dict[str, str]:
    query = "SELECT lower(table_name), table_type FROM information_schema.tables WHERE table_schema = 'main'"
    return dict(connection.sql(query).fetchall())


def _checksum(connection: Connection, table: Table) -> str | None:
    """Shows whether anyone has edited the table. Long text is left out, since it is slow to read."""
    columns = ", ".join(f'"{column.name}"' for column in table.columns if column.name not in _LONG_TEXT)
    try:
        return str(connection.sql(f'SELECT count(*), sum(hash({columns})) FROM "{table.name}"').fetchall())
    except (duckdb.CatalogException, duckdb.BinderException):
        return None


def _is_held(error: Exception) -> bool:
    # A connection exception means that this very process has the file open with other settings.
    return "Could not set lock" in str(error) or isinstance(error, duckdb.ConnectionException)


def _describe(path: Path, error: Exception) -> str:
    if not _is_held(error):
        return f"{path} could not be updated: {str(error).splitlines()[0].rstrip('.')}."
    holder = re.search(r"held in (.*?\(PID \d+\))", str(error))
    return f"{path} is held by {holder[1] if holder else 'another connection'} and was not updated."
