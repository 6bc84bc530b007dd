"""Totals: one row per arm and screen, or one row per arm with a column per screen."""

import re
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import replace

from retcal_assets.errors import RetcalError
from retcal_assets.files import Sheet, SheetRow, column_name
from retcal_assets.importers.bundle import ImportedCell
from retcal_assets.importers.checks import check_size
from retcal_assets.importers.naming import check_distinct, composed, name_in
from retcal_assets.names import listing, repeats_among

_SUMS = {"total", "totals", "grand_total"}
_SUMMARIES = _SUMS | {"sum", "mean", "average", "avg", "median", "overall"}
NOTES = {"note", "notes", "comment", "comments", "remark", "remarks"}
_STATISTICS = {"sd", "std", "stdev", "min", "max", "delta", "diff", "rank", "n"}
_TRAINING = {"date", "step", "steps", "epoch", "epochs", "params", "parameters", "lr", "learning_rate"}
_NOT_SCREENS = {"arm", *_STATISTICS, *_TRAINING, *_SUMMARIES, *NOTES}
_SHARE = re.compile(
    r"(^|_)(per_?cent[a-z]*|pct|perc|pro[cz]ent|po(u?)rcent[a-z]*|acc(uracy)?|rate|ratio|frac(tion)?|share"
    r"|proportion|pp|pass_(at_)?[0-9]+)($|_|[0-9])"
)
_NUMBER = re.compile(r"[+-]?\d[\d\s.,%/eE+-]*")


def without_summary_rows(table: Sheet, warnings: list[str]) -> Sheet:
    """Drop the line of sums or means, and the notes, that a spreadsheet often ends in."""
    rows = []
    for row in table.rows:
        label = _summary_label(row)
        if label:
            warnings.append(f"{row.where}: left out the row {label!r}, taking it for a summary.")
        else:
            rows.append(row)
    return replace(table, rows=_without_closing_notes(table, rows, warnings))


def _summary_label(row: SheetRow) -> str | None:
    labels = _filled(row, ("arm", "benchmark", "screen", "task_id"))
    if not labels:
        return None
    # A merged model may well be called "average", so that word counts only where it stands alone.
    summaries: Collection[str] = ()
    if len(labels) == 1:
        summaries = _SUMMARIES
    elif "arm" in row.cells:
        summaries = _SUMS
    return labels[0] if column_name(labels[0]) in summaries else None


def _without_closing_notes(table: Sheet, rows: list[SheetRow], warnings: list[str]) -> list[SheetRow]:
    result_columns = [name for name in ("correct", "score", "total", "delta") if name in table.columns]
    end = len(rows)
    while end and _is_note(rows[end - 1], result_columns or table.columns[1:]):
        end -= 1
    kept, notes = rows[:end], rows[end:]
    if not notes:
        return kept
    names: set[str] = set()
    for row in kept:
        names.update(_filled(row, ("arm", "benchmark", "screen")))
    for row in notes:
        # A row that was cut short, or has no result yet, is no note.
        if names.intersection(row.cells.values()):
            kept.append(row)
        else:
            warnings.append(f"{row.where}: left out this line, taking it for a note below the table.")
    return kept


def _filled(row: SheetRow, columns: Sequence[str]) -> list[str]:
    return [row.cells[column] for column in columns if row.cells.get(column)]


def _is_note(row: SheetRow, result_columns: Sequence[str]) -> bool:
    """Words, and no result."""
    with suppress(RetcalError):
        row.boolean("correct")
        return False
    first = next(filter(None, row.cells.values()), "")
    is_words = bool(re.search(r"^\W|[ :]", first))
    return is_words and not any(_NUMBER.fullmatch(cell) for cell in _filled(row, result_columns))


def refuse_shares(table: Sheet, columns: Collection[str]) -> None:
    """A share is rounded, so the count behind it cannot be known."""
    for column, header in zip(table.columns, table.headers, strict=True):
        if column in columns and _SHARE.search(column):
            raise RetcalError(
                f"{table.where}: the column {header!r} holds a share, and retcal needs a count of tasks. "
                "Give counts, under a header that does not mark a share."
            )


def refuse_spill(table: Sheet, row: SheetRow, column: str, likely: Callable[[str, str], bool]) -> None:
    """Without quotes, 1,060 is two cells. `likely` judges that from the next column's name and digits."""
    cell = row.cells[column]
    if table.separator != "," or column == table.columns[-1] or not re.fullmatch(r"[+-]?[0-9]{1,3}", cell):
        return
    beside = table.columns[table.columns.index(column) + 1]
    rest = row.cells.get(beside, "")
    if rest.isdecimal() and likely(beside, rest):
        raise RetcalError(
            f"{row.where}: {cell},{rest} could be one number, or {column} and {beside}. "
            f"Write one number without its comma, or {column} as {cell}.0."
        )


def read_totals(table: Sheet, total: int | None) -> list[ImportedCell]:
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
        cells.append(_cell(table, row, name_in(row, "screen"), "correct", size))
    return _consistent(cells)


def is_wide(table: Sheet) -> bool:
    long = {"screen", "benchmark", "task_id"}.intersection(table.columns)
    return "arm" in table.columns and not long and bool(_screen_columns(table))


def read_wide_totals(table: Sheet, total: int | None, warnings: list[str]) -> list[ImportedCell]:
    screens = _screen_columns(table)
    refuse_shares(table, screens)
    if total is None:
        raise RetcalError(
            f"{table.where}: if {listing(screens.values())} are screens, pass --total N, the number of tasks "
            "in each. Otherwise the table needs the columns arm, screen, correct, total."
        )
    others = [column for column in table.columns if column != "arm" and column not in screens]
    rest = f", and left out {listing(others, len(others))}" if others else ""
    warnings.append(
        f"{table.where}: took the columns {listing(screens.values(), len(screens))} for screens{rest}."
    )
    repeats = repeats_among(screens)
    cells = []
    for row in table.rows:
        missing = []
        for column, screen in screens.items():
            if row.cells.get(column):
                cell = _cell(table, row, screen, column, total)
                cells.append(replace(cell, benchmark=column not in repeats))
            else:
                missing.append(screen)
        if missing:
            warnings.append(f"{row.where}: {row.text('arm')} has no result on {listing(missing)}.")
    return _consistent(cells)


def _screen_columns(table: Sheet) -> dict[str, str]:
    """One cell that is a number makes a column a screen, so that a typo in another is reported."""
    screens = {}
    for column, header in zip(table.columns, table.headers, strict=True):
        cells = (row.cells.get(column, "") for row in table.rows)
        if column not in _NOT_SCREENS and any(map(_NUMBER.fullmatch, cells)):
            screens[column] = composed(header)
    return screens


def _cell(table: Sheet, row: SheetRow, screen: str, column: str, size: int) -> ImportedCell:
    if size < 1:
        raise RetcalError(f"{row.where}: the total is {size}, and must be at least 1.")
    check_size(size, row.where)
    correct = row.integer(column)
    unit = row.cells.get("unit") or row.cells.get("units", "")
    if _SHARE.search(column_name(unit)):
        raise RetcalError(f"{row.where}: the unit {unit!r} marks a share, and retcal needs a count of tasks.")

    def is_one_count(beside: str, rest: str) -> bool:
        if len(rest) != 3:
            return False
        if beside == "total":
            return rest.startswith("0")  # No total is written so.
        return correct > 0 and correct * 1000 + int(rest) <= size

    refuse_spill(table, row, column, is_one_count)
    if not 0 <= correct <= size:
        raise RetcalError(
            f"{row.where}: {column} is {correct}, which is not between 0 and the total of {size}."
        )
    return ImportedCell(name_in(row, "arm"), screen, row.where, size, correct=correct)


def _consistent(cells: list[ImportedCell]) -> list[ImportedCell]:
    check_distinct(cells)
    screens: dict[str, ImportedCell] = {}
    for cell in cells:
        first = screens.setdefault(cell.screen, cell)
        if first.size != cell.size:
            raise RetcalError(
                f"{cell.where}: screen {cell.screen!r} has a total of {cell.size} here "
                f"and of {first.size} at {first.where}."
            )
    return cells
