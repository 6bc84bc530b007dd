"""Finding the table in a file: its separator or sheet, its header, its rows."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import chain, islice, pairwise, zip_longest
from pathlib import Path
from typing import NamedTuple

from retcal_assets.errors import RetcalError
from retcal_assets.files.grids import Grid, Line, count_csv_rows, read_grids
from retcal_assets.files.json_files import read_json_lines
from retcal_assets.files.limits import MAX_FILE_BYTES, MAX_TABLE_ROWS, check_extent
from retcal_assets.files.rows import Sheet, SheetRow, cell_text, column_name
from retcal_assets.files.text import read_lines, shown
from retcal_assets.names import listing

_HEADER_SEARCH_ROWS = 50
_FIGURE = re.compile(r"[+-]?\d[\d.,]*%?")
_OBJECT_LINE = re.compile(r"\{.*\}\s*$")

Record = tuple[str, Mapping[str, object]]
"""A row's place in its file, and its values by column."""


class NoHeaderError(RetcalError):
    """The file was read, and has none of the expected columns."""


class _Fit(NamedTuple):
    """How much a row is like a header. The greater is the better."""

    expected_columns: int = 0
    width: int = 0


@dataclass
class _Top:
    """The first rows of a grid, and the one among them that is most like a header."""

    grid: Grid
    lines: list[Line] = field(default_factory=list)
    error: RetcalError | None = None
    index: int = 0
    fit: _Fit = field(default_factory=_Fit)

    @property
    def header(self) -> Line:
        return self.lines[self.index]

    @property
    def below_header(self) -> list[Line]:
        return self.lines[self.index + 1 :]


def read_table(path: Path, expect: Collection[str]) -> Sheet:
    """Read CSV, TSV, xlsx or Parquet. The header is the row near the top that best matches `expect`."""
    name = shown(path)
    tops = [_top(grid, expect) for grid in read_grids(path)]
    best = _best(name, tops, expect)
    other_sheets = [top for top in tops if top is not best and top.grid.sheet and (top.lines or top.error)]
    _refuse_other_tables(name, best, other_sheets, expect)
    header = best.header
    separator = best.grid.separator
    if separator:
        check_extent(name, count_csv_rows(path, separator, header.number), len(header.cells))
    # Parquet's header is on no line.
    where = f"{name}:{header.number}" if header.number else name
    columns = _columns(where, map(cell_text, header.cells))
    body = chain(best.below_header, best.grid.lines)
    return Sheet(
        columns=tuple(filter(None, columns)),
        headers=tuple(str(cell) for cell, column in zip(header.cells, columns, strict=True) if column),
        rows=list(_rows(name, columns, header.written if separator else None, body, expect)),
        where=where,
        separator=separator,
        other_sheets=tuple(top.grid.sheet for top in other_sheets),
    )


def _best(name: str, tops: list[_Top], expect: Collection[str]) -> _Top:
    visible = [top for top in tops if top.grid.visible]
    best = max(visible, key=lambda top: top.fit, default=None)
    if best and best.fit.expected_columns:
        if best.error:
            raise best.error
        return best
    for top in tops:
        if top.error:
            raise top.error
    raise NoHeaderError(
        f"{name}: found no header row. One of the first {_HEADER_SEARCH_ROWS} rows must name "
        f"the columns, such as {listing(sorted(expect))}."
    )


def _refuse_other_tables(name: str, best: _Top, other_sheets: list[_Top], expect: Collection[str]) -> None:
    """Their rows would be lost in silence."""
    line = _other_table(best.lines[: best.index], best, expect)
    if line:
        raise RetcalError(
            f"{name}:{line}: another table starts here, above the header in line {best.header.number}. "
            "Give all the rows one header, or save each table as a file of its own."
        )
    for top in other_sheets:
        as_good = top.fit.expected_columns == best.fit.expected_columns and top.fit.width > 1
        line = top.header.number if as_good else _other_table(top.lines, best, expect)
        if line and top.grid.visible:
            raise RetcalError(
                f"{name}:{line}: the sheets {best.grid.sheet}, {top.grid.sheet} each hold such a table. "
                "Join them, or save each as a file of its own."
            )


def read_records(path: Path) -> Iterator[Record]:
    """Read JSON Lines whose keys are the columns."""
    # Counting the lines is far quicker than parsing them, so a file that is too long is refused at once.
    lines = filter(_OBJECT_LINE.match, read_lines(path, MAX_FILE_BYTES, MAX_FILE_BYTES))
    check_extent(shown(path), sum(1 for _ in islice(lines, MAX_TABLE_ROWS + 1)), 1)
    return read_json_lines(path)


def sheet_of(records: Iterable[Record], expect: Collection[str]) -> Sheet:
    """The table of one or more records."""
    rows: list[SheetRow] = []
    headers: dict[str, str] = {}
    for where, record in records:
        check_extent(where, 1, len(record))
        columns = _columns(where, record)
        headers.update(zip(columns, record, strict=True))
        check_extent(where, len(rows) + 1, len(headers))
        texts = (cell_text(value).strip() for value in record.values())
        rows.append(SheetRow(where, dict(zip(columns, texts, strict=True))))
    for column in headers.keys() & expect:
        for row in rows:
            row.cells.setdefault(column, "")
    return Sheet(tuple(headers), tuple(headers.values()), rows, rows[0].where)


def _top(grid: Grid, expect: Collection[str]) -> _Top:
    top = _Top(grid)
    try:
        for index, line in enumerate(islice(grid.lines, _HEADER_SEARCH_ROWS)):
            top.lines.append(line)
            # The width counts unnamed columns too, so a row of data never beats its header by that.
            fit = _Fit(len(_names(line.cells).intersection(expect)), len(line.cells))
            if fit > top.fit:
                top.index = index
                top.fit = fit
    except RetcalError as error:
        # A wrong separator trips over quotes too, so the error counts only if this grid is the table.
        top.error = error
    return top


def _names(cells: list[str]) -> set[str]:
    return {column_name(cell[:200]) for cell in cells} - {""}


def _other_table(lines: list[Line], best: _Top, expect: Collection[str]) -> int | None:
    """The line where these rows, which will not be read, start to look like a table and not like notes."""
    header = best.header.cells
    known = _names(header).union(expect)
    labels = {line.cells[0] for line in best.below_header} - {""}
    for line, next_line in pairwise([*lines, Line(0, [], 0)]):
        cells, below = line.cells, next_line.cells
        names = _names(cells)
        # Another header, above a row of figures or with several of the known columns.
        if len(below) > 1 and names.intersection(expect):
            above_figures = all(map(_FIGURE.fullmatch, below[1:])) and (len(below) > 2 or below[0] in labels)
            if above_figures or len(names & known) > 1:
                return line.number
        # A row like the table's own.
        if len(cells) == len(header) and cells[0] in labels and any(map(_FIGURE.fullmatch, cells[1:])):
            return line.number
    return None


def _columns(where: str, headers: Iterable[str]) -> list[str]:
    columns = [column_name(header) for header in headers]
    repeated = [column for column, count in Counter(columns).items() if column and count > 1]
    if repeated:
        raise RetcalError(f"{where}: more than one column is called {listing(repeated)}.")
    return columns


def _rows(
    name: str, columns: list[str], width: int | None, body: Iterator[Line], expect: Collection[str]
) -> Iterator[SheetRow]:
    blank = {column: "" for column in columns if column in expect}
    first = next(iter(blank))
    for count, (number, cells, _) in enumerate(body, 1):
        where = f"{name}:{number}"
        check_extent(where, count, len(columns))
        filled = {column: cell for column, cell in zip(columns, cells, strict=False) if column and cell}
        # Files joined with `cat` repeat their header.
        if column_name(filled.get(first, "")[:200]) == first:
            if [column_name(cell) for cell in cells] == columns:
                continue
            if _names(cells) >= blank.keys():
                raise RetcalError(f"{where}: this is a second header, with other columns. Make them one.")
        # A remark may stand beside a table, under no header. Digits there are the rest of a number.
        if width and len(cells) > len(columns) and (len(cells) > width or cells[len(columns)].isdigit()):
            raise RetcalError(
                f"{where}: the row has {len(cells)} cells, and the header {len(columns)}. "
                "Put quotes around a cell that holds the separator, and give each column a name."
            )
        unnamed = [cell for column, cell in zip_longest(columns, cells) if cell and not column]
        yield SheetRow(where, blank | filled, " ".join(unnamed))
