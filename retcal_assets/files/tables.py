"""Finding the table in a file: its separator or sheet, its header, its rows."""

from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path

from retcal_assets.errors import RetcalError
from retcal_assets.files.grids import Grid, Line, read_grids
from retcal_assets.files.limits import MAX_TABLE_ROWS
from retcal_assets.files.rows import Row, Table, column_name
from retcal_assets.files.text import shown
from retcal_assets.names import listing

_HEADER_SEARCH_ROWS = 50


class NoHeaderError(RetcalError):
    """The file was read, and has none of the expected columns."""


@dataclass(frozen=True)
class _Candidate:
    fit: tuple[int, int]
    """How many expected columns the header has, and how many in all."""
    header: Line
    body: Iterator[Line]
    sheet: str | None


def read_table(path: Path, expect: Collection[str]) -> Table:
    """Read CSV, TSV, xlsx or Parquet. The header is the row near the top that best matches `expect`."""
    broken: list[RetcalError] = []
    candidates = [found for grid in read_grids(path) if (found := _find_header(grid, expect, broken))]
    if not candidates:
        if broken:
            raise broken[0]
        raise NoHeaderError(
            f"{shown(path)}: found no header row. One of the first {_HEADER_SEARCH_ROWS} rows must name "
            f"the columns, such as {listing(sorted(expect))}."
        )
    best = max(candidates, key=lambda candidate: candidate.fit)
    sheets = [c.sheet for c in candidates if c.sheet is not None and c.fit[0] == best.fit[0] and c.fit[1] > 1]
    if len(sheets) > 1:
        raise RetcalError(
            f"{shown(path)}: the sheets {listing(sheets)} each hold such a table. "
            "Save the one you mean as a file of its own."
        )
    return _table(shown(path), best)


def _find_header(grid: Grid, expect: Collection[str], broken: list[RetcalError]) -> _Candidate | None:
    top: list[Line] = []
    rest = grid.lines
    try:
        for line in islice(grid.lines, _HEADER_SEARCH_ROWS):
            top.append(line)
    except RetcalError as error:
        # A wrong separator trips over quotes too, so the error counts only if this grid is the table.
        broken.append(error)
        rest = _failing(error)
    fits = []
    for _, cells in top:
        names = {column_name(cell[:200]) for cell in cells} - {""}
        fits.append((sum(name in expect for name in names), len(names)))
    if not fits or not max(fits)[0]:
        return None
    index = fits.index(max(fits))
    return _Candidate(fits[index], top[index], chain(top[index + 1 :], rest), grid.sheet)


def _failing(error: RetcalError) -> Iterator[Line]:
    yield from ()
    raise error


def _table(name: str, found: _Candidate) -> Table:
    header_line, written = found.header
    where = f"{name}:{header_line}" if header_line else name
    headers = [cell.strip() for cell in written]
    columns = {index: column for index, header in enumerate(headers) if (column := column_name(header))}
    if repeated := [column for column, count in Counter(columns.values()).items() if count > 1]:
        raise RetcalError(f"{where}: more than one column is called {listing(repeated)}.")
    rows = []
    for number, raw in found.body:
        cells = [cell.strip() for cell in raw]
        # Files joined with `cat` repeat their header.
        if not any(cells) or cells == headers:
            continue
        if any(cells[len(headers) :]):
            raise RetcalError(
                f"{name}:{number}: the row has {len(cells)} cells, and the header {len(headers)}. "
                "Put quotes around a cell that holds the separator."
            )
        cells += [""] * (len(headers) - len(cells))
        rows.append(Row(f"{name}:{number}", {column: cells[index] for index, column in columns.items()}))
        if len(rows) > MAX_TABLE_ROWS:
            raise RetcalError(f"{name}:{number}: the table is over the limit of {MAX_TABLE_ROWS:,} rows.")
    return Table(tuple(columns.values()), tuple(headers[index] for index in columns), rows, where)
