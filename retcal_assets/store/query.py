"""Read-only SQL, on the warehouse or on tables built in memory."""

import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import duckdb

from retcal_assets.errors import RetcalError
from retcal_assets.store import warehouse
from retcal_assets.store.warehouse import Change, Connection
from retcal_assets.store.warehouse_tables import VIEWS


class CorruptWarehouse(RetcalError):
    pass


@dataclass(frozen=True)
class QueryResult:
    columns: list[str]
    rows: list[tuple[Any, ...]]


def check_read_only(query: str) -> None:
    try:
        statements = duckdb.extract_statements(query)
    except duckdb.Error as error:
        raise RetcalError(str(error)) from error
    kinds = [statement.type.name for statement in statements]
    # DuckDB expands a query with a PIVOT into several statements.
    pivots = kinds == ["MULTI"] and re.match(r"[\s(]*(pivot|select|with|from)\b", query, re.IGNORECASE)
    if kinds != ["SELECT"] and not pivots:
        raise RetcalError(
            "sql runs one read-only query, such as SELECT, DESCRIBE or SHOW TABLES. "
            "To make tables of your own, open warehouse.duckdb with DuckDB."
        )


def ask_warehouse(path: Path, query: str) -> QueryResult | None:
    """The answer, or None if a writer holds the file."""
    try:
        with warehouse.connect(path, read_only=True) as connection:
            return _ask(connection, query)
    except duckdb.Error:
        return None


def ask_memory(path: Path, tables: Iterable[Change], query: str) -> QueryResult:
    """Answer from the lake, loading the tables that the query mentions."""
    mentioned = query
    for view in reversed(VIEWS):
        if _mentions(mentioned, view.name):
            mentioned += view.query
    # These functions take a table's name from an expression.
    everything = _mentions(query, "query(_table)?")
    with warehouse.connect(":memory:") as connection:
        for whole in tables:
            wanted = everything or _mentions(mentioned, whole.table.name)
            warehouse.apply(connection, whole if wanted else Change(whole.table, []))
        for view in VIEWS:
            connection.execute(f"CREATE VIEW {view.name} AS {view.query}")
        # The user's own tables stay in reach, unless a writer holds the file.
        with suppress(duckdb.Error):
            literal = str(path).replace("'", "''")
            connection.execute(f"ATTACH '{literal}' AS warehouse (READ_ONLY)")
            connection.execute("SET search_path = 'memory.main,warehouse.main'")
        return _ask(connection, query)


def _mentions(query: str, word: str) -> bool:
    return bool(re.search(rf"\b{word}\b", query, re.IGNORECASE))


def _ask(connection: Connection, query: str) -> QueryResult:
    try:
        cursor = connection.execute(query)
        return QueryResult([column[0] for column in cursor.description], cursor.fetchall())
    except duckdb.Error as error:
        if warehouse.is_corruption(error):
            raise CorruptWarehouse(str(error)) from error
        raise RetcalError(str(error)) from error
