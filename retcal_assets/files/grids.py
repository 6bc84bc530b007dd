"""The ways to read a file as a grid of text: one per separator of a CSV file or sheet of a workbook."""

import csv
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from retcal_assets.errors import RetcalError
from retcal_assets.files.limits import MAX_LINE_LENGTH, MAX_TABLE_BYTES, MAX_TABLE_ROWS, check_extent
from retcal_assets.files.parquet import PARQUET, read_parquet_lines
from retcal_assets.files.text import check_file, read_lines, reading, shown

ZIP = b"PK\x03\x04"
OLD_EXCEL = b"\xd0\xcf\x11\xe0"


class Line(NamedTuple):
    number: int
    cells: list[str]
    """Stripped, and up to the last that holds something."""
    written: int
    """How many cells it has in the file."""


@dataclass(frozen=True)
class Grid:
    lines: Iterator[Line]
    """Blank rows are left out."""
    sheet: str = ""
    visible: bool = True
    separator: str = ""


def read_grids(path: Path) -> list[Grid]:
    head = check_file(path, MAX_TABLE_BYTES)
    if head.startswith(PARQUET):
        return [Grid(_filled(path, "Parquet", enumerate(read_parquet_lines(path))))]
    if head.startswith(ZIP):
        from retcal_assets.files.workbooks import read_sheets

        kind = "an .xlsx workbook"
        with reading(path, kind):
            return [
                Grid(_filled(path, kind, rows), name, visible) for name, visible, rows in read_sheets(path)
            ]
    if head.startswith(OLD_EXCEL):
        raise RetcalError(
            f"{shown(path)}: this is an .xls or a locked workbook. Save it as plain .xlsx or CSV."
        )
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_LENGTH))
    return [Grid(_filled(path, "CSV", _csv_lines(path, mark)), separator=mark) for mark in ",;\t|"]


def count_csv_rows(path: Path, separator: str, header_line: int) -> int:
    """Count the rows below the header, up to just over the limit. It is far quicker than keeping them."""
    with reading(path, "CSV"):
        lines = islice(read_lines(path, MAX_TABLE_BYTES), header_line, None)
        rows = filter(any, csv.reader(lines, delimiter=separator, skipinitialspace=True))
        return sum(1 for _ in islice(rows, MAX_TABLE_ROWS + 1))


def _filled(path: Path, kind: str, lines: Iterator[tuple[int, list[str]]]) -> Iterator[Line]:
    name = shown(path)
    with reading(path, kind):
        for number, cells in lines:
            written = len(cells)
            while cells and not cells[-1]:
                cells.pop()
            if cells:
                check_extent(f"{name}:{number}", 1, len(cells))
                yield Line(number, cells, written)


def _csv_lines(path: Path, separator: str) -> Iterator[tuple[int, list[str]]]:
    # Strict, or a quote that is never closed would swallow the rows below it.
    lines = read_lines(path, MAX_TABLE_BYTES)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    number = 1
    try:
        for cells in reader:
            yield number, [cell.strip() for cell in cells]
            number = reader.line_num + 1
    except csv.Error as error:
        raise RetcalError(
            f"{shown(path)}:{number}: a quoted cell does not end where it should ({error}). "
            "Close the quote, and double any quote inside it."
        ) from error
