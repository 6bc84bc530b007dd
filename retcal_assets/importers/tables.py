"""Which kind of results a table holds, judged by its columns."""

from collections.abc import Mapping
from pathlib import Path

from retcal_assets.errors import RetcalError
from retcal_assets.files import (
    MAX_TABLE_ROWS,
    NoHeaderError,
    Row,
    Table,
    cell_text,
    column_name,
    read_json_lines,
    read_table,
    shown,
)
from retcal_assets.importers.bundle import Bundle, ImportOptions
from retcal_assets.importers.checks import NotResultsError
from retcal_assets.importers.grades import read_grades
from retcal_assets.importers.readings import read_readings
from retcal_assets.importers.totals import is_wide, read_totals, read_wide_totals, without_summary_rows
from retcal_assets.names import listing

_OTHER_NAMES = {
    "arm": ("model", "checkpoint"),
    "screen": ("quiz", "benchmark", "seed"),
    "task_id": ("id", "question_id"),
    "correct": ("is_correct", "n_correct"),
}
_COLUMNS = {"total", "delta", *_OTHER_NAMES, *(name for names in _OTHER_NAMES.values() for name in names)}
_LAYOUTS = (
    "Totals need arm, screen, correct, total; per-task grades need arm, screen, task_id, correct; "
    "earlier readings need arm, screen, delta."
)


def is_row(record: Mapping[str, object]) -> bool:
    columns = {column_name(key) for key in record}
    return bool(columns & {"correct", "delta", *_OTHER_NAMES["correct"]}) and len(columns & _COLUMNS) > 1


def add_table(path: Path, options: ImportOptions, bundle: Bundle) -> None:
    try:
        table = read_table(path, _COLUMNS)
    except NoHeaderError as error:
        raise NotResultsError(f"{shown(path)}: found no header row of results. {_LAYOUTS}") from error
    _add(table, options, bundle)


def add_records(path: Path, options: ImportOptions, bundle: Bundle) -> None:
    """JSON Lines whose keys are the columns."""
    rows: list[Row] = []
    for where, record in read_json_lines(path):
        rows.append(Row(where, {column_name(key): cell_text(value).strip() for key, value in record.items()}))
        if len(rows) > MAX_TABLE_ROWS:
            raise RetcalError(f"{where}: the table is over the limit of {MAX_TABLE_ROWS:,} rows.")
    columns = tuple(dict.fromkeys(column for row in rows for column in row.cells))
    for row in rows:
        row.cells.update({column: "" for column in _COLUMNS.intersection(columns) if column not in row.cells})
    _add(Table(columns, columns, rows, rows[0].where), options, bundle)


def _add(written: Table, options: ImportOptions, bundle: Bundle) -> None:
    table = without_summary_rows(_with_own_names(written), bundle.warnings)
    columns = set(table.columns)
    if not table.rows:
        raise RetcalError(f"{table.where}: the table has a header and no rows of results.")
    if {"task_id", "correct"} <= columns:
        bundle.cells += read_grades(table)
    elif "correct" in columns:
        bundle.cells += read_totals(table, options.total)
    elif is_wide(table):
        bundle.cells += read_wide_totals(table, options.total, bundle.warnings)
    elif "delta" in columns:
        bundle.readings += read_readings(table)
    else:
        raise NotResultsError(f"{table.where}: the columns are {listing(table.headers)}. {_LAYOUTS}")


def _with_own_names(table: Table) -> Table:
    renamed = {}
    for own, others in _OTHER_NAMES.items():
        present = [other for other in others if other in table.columns]
        # Beside a total, an id numbers the rows and not the tasks.
        if own in table.columns or not present or (own == "task_id" and "total" in table.columns):
            continue
        if len(present) > 1:
            raise RetcalError(
                f"{table.where}: {' and '.join(present)} could each be the {own}. Call one {own}."
            )
        renamed[present[0]] = own
    if not renamed:
        return table
    rows = [
        Row(row.where, {renamed.get(key, key): cell for key, cell in row.cells.items()}) for row in table.rows
    ]
    return Table(tuple(renamed.get(key, key) for key in table.columns), table.headers, rows, table.where)
