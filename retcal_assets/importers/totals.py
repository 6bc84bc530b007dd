"""Totals: one row per arm and screen, or one row per arm with a column per screen."""

import re
import unicodedata
from dataclasses import replace

from retcal_assets.errors import RetcalError
from retcal_assets.files import Row, Table, column_name
from retcal_assets.importers.bundle import ImportedCell
from retcal_assets.importers.checks import check_size
from retcal_assets.importers.naming import name_in, place
from retcal_assets.names import listing

_SUMS = {"total", "totals", "grand_total"}
_SUMMARIES = _SUMS | {"sum", "mean", "average", "avg", "median", "overall"}
_NOT_SCREENS = _SUMMARIES | {
    "sd",
    "std",
    "stdev",
    "min",
    "max",
    "delta",
    "diff",
    "rank",
    "n",
    "step",
    "epoch",
}
_NOT_SCREENS |= {"date", "note", "notes", "comment", "comments"}


def without_summary_rows(table: Table, warnings: list[str]) -> Table:
    """Drop the line of sums or means that a spreadsheet often ends in."""
    rows = []
    for row in table.rows:
        labels = [cell for column in ("arm", "screen", "task_id") if (cell := row.cells.get(column))]
        # A merged model may well be called "average", so that word counts only where it stands alone.
        summaries = _SUMMARIES if len(labels) == 1 else _SUMS if "arm" in row.cells else set()
        if labels and column_name(labels[0]) in summaries:
            warnings.append(f"{row.where}: left out the row {labels[0]!r}, taking it for a summary.")
        else:
            rows.append(row)
    return replace(table, rows=rows)


def read_totals(table: Table, total: int | None) -> list[ImportedCell]:
    if total is None and "total" not in table.columns:
        raise RetcalError(
            f"{table.where}: there is no total column. Add one or pass --total N; "
            "per-task grades need a task_id column instead."
        )
    cells = []
    for row in table.rows:
        size = row.integer("total") if total is None or row.cells.get("total") else total
        if total not in (None, size):
            raise RetcalError(f"{row.where}: total is {size}, but --total is {total}.")
        cells.append(_cell(row, name_in(row, "screen"), "correct", size))
    return _consistent(cells)


def is_wide(table: Table) -> bool:
    long = {"screen", "task_id"}.intersection(table.columns)
    return "arm" in table.columns and not long and bool(_screen_columns(table))


def read_wide_totals(table: Table, total: int | None, warnings: list[str]) -> list[ImportedCell]:
    screens = _screen_columns(table)
    if total is None:
        raise RetcalError(
            f"{table.where}: if {listing(screens.values())} are screens, pass --total N, the number of tasks "
            "in each. Otherwise the table needs the columns arm, screen, correct, total."
        )
    if others := [column for column in table.columns if column != "arm" and column not in screens]:
        warnings.append(
            f"{table.where}: left out the columns that do not look like screens: {listing(others)}."
        )
    cells = []
    for row in table.rows:
        for column, screen in screens.items():
            if row.cells.get(column):
                cells.append(_cell(row, screen, column, total))
            else:
                warnings.append(f"{row.where}: {row.text('arm')} has no result on {screen}.")
    return _consistent(cells)


def _screen_columns(table: Table) -> dict[str, str]:
    """One cell that is a number makes a column a screen, so that a typo in another is reported."""
    return {
        column: unicodedata.normalize("NFC", header)
        for column, header in zip(table.columns, table.headers, strict=True)
        if column not in {"arm", *_NOT_SCREENS}
        and any(re.fullmatch(r"[+-]?\d[\d\s.,%/eE+-]*", row.cells.get(column, "")) for row in table.rows)
    }


def _cell(row: Row, screen: str, column: str, size: int) -> ImportedCell:
    if size < 1:
        raise RetcalError(f"{row.where}: the total is {size}, and must be at least 1.")
    check_size(size, row.where)
    correct = row.integer(column)
    if not 0 <= correct <= size:
        raise RetcalError(
            f"{row.where}: {column} is {correct}, which is not between 0 and the total of {size}."
        )
    return ImportedCell(name_in(row, "arm"), screen, row.where, size, correct=correct)


def _consistent(cells: list[ImportedCell]) -> list[ImportedCell]:
    seen: dict[tuple[str, str], ImportedCell] = {}
    screens: dict[str, ImportedCell] = {}
    for cell in cells:
        if (first := seen.setdefault((cell.arm, cell.screen), cell)) is not cell:
            raise RetcalError(f"{cell.where}: {place(cell.arm, cell.screen)} is repeated from {first.where}.")
        if (first := screens.setdefault(cell.screen, cell)).size != cell.size:
            raise RetcalError(
                f"{cell.where}: screen {cell.screen!r} has a total of {cell.size} here "
                f"and of {first.size} at {first.where}."
            )
    return cells
