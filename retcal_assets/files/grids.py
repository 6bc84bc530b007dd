"""The ways to read a file as a grid of text: one per separator of a CSV file or sheet of a workbook."""

import csv
import re
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from retcal_assets.errors import RetcalError
from retcal_assets.files.limits import (
    MAX_FILE_BYTES,
    MAX_LINE_LENGTH,
    MAX_SHEET_CELLS,
    MAX_TABLE_BYTES,
    MAX_TABLE_ROWS,
)
from retcal_assets.files.rows import cell_text
from retcal_assets.files.text import check_file, read_lines, shown, storable

Line = tuple[int, list[str]]

_CELL_ADDRESS = re.compile(rb'[<:]c [^<>]{0,200}?\br="([A-Z]{1,3})([0-9]{1,9})"')


@dataclass(frozen=True)
class Grid:
    lines: Iterator[Line]
    sheet: str | None = None


def read_grids(path: Path) -> list[Grid]:
    head = check_file(path, MAX_TABLE_BYTES)
    if head.startswith(b"PAR1"):
        return [Grid(_parquet_lines(path))]
    if head.startswith(b"PK\x03\x04"):
        return _sheets(path)
    if head.startswith(b"\xd0\xcf\x11\xe0"):
        raise RetcalError(
            f"{shown(path)}: this is an .xls or a locked workbook. Save it as plain .xlsx or CSV."
        )
    text = list(read_lines(path, MAX_TABLE_BYTES))
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_LENGTH))
    return [Grid(_csv_lines(path, text, separator)) for separator in ",;\t|"]


def _csv_lines(path: Path, text: list[str], separator: str) -> Iterator[Line]:
    # Strict, or a quote that is never closed would swallow the rows below it.
    reader = csv.reader(text, delimiter=separator, skipinitialspace=True, strict=True)
    number = 1
    try:
        for cells in reader:
            yield number, cells
            number = reader.line_num + 1
    except csv.Error as error:
        raise RetcalError(
            f"{shown(path)}:{number}: a quoted cell does not end where it should ({error}). "
            "Close the quote, and double any quote inside it."
        ) from error


@contextmanager
def _reading(path: Path, kind: str) -> Iterator[None]:
    try:
        yield
    except (RetcalError, KeyboardInterrupt, SystemExit, GeneratorExit):
        raise
    # A panic in a Rust library arrives as a BaseException.
    except BaseException as error:
        reason = storable(str(error)).partition("\n")[0][:200]
        raise RetcalError(f"{shown(path)}: cannot read it as {kind}: {reason}") from error


def _parquet_lines(path: Path) -> Iterator[Line]:
    import pyarrow.parquet

    with _reading(path, "Parquet"), path.open("rb") as source:
        file = pyarrow.parquet.ParquetFile(source)
        if file.metadata.num_rows > MAX_TABLE_ROWS:
            raise RetcalError(f"{shown(path)}: the table is over the limit of {MAX_TABLE_ROWS:,} rows.")
        number = 0
        yield number, file.schema_arrow.names
        for batch in file.iter_batches(batch_size=4096, use_threads=False):
            for values in zip(*(column.to_pylist() for column in batch.columns), strict=True):
                number += 1
                yield number, [cell_text(value) for value in values]


def _sheets(path: Path) -> list[Grid]:
    import fastexcel

    with _reading(path, "an .xlsx workbook"):
        _check_extent(path)
        book = fastexcel.read_excel(path.read_bytes())
        grids = []
        for name in book.sheet_names:
            sheet = book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string")
            if sheet.visible == "visible":
                rows = [[cell or "" for cell in row] for row in sheet.to_polars().iter_rows()]
                grids.append(Grid(enumerate(rows, 1), name))
        return grids


def _check_extent(path: Path) -> None:
    """The reader allocates every cell up to the farthest one, so one stray cell could exhaust memory."""
    with zipfile.ZipFile(path) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_FILE_BYTES:
            raise RetcalError(
                f"{shown(path)}: unpacked, it is over the limit of {MAX_FILE_BYTES >> 20:,} MiB."
            )
        for member in archive.namelist():
            width = height = 0
            for address in _CELL_ADDRESS.finditer(archive.read(member) if "worksheets/" in member else b""):
                column = sum((letter - 64) * 26**place for place, letter in enumerate(address[1][::-1]))
                width, height = max(width, column), max(height, int(address[2]))
            if width * height > MAX_SHEET_CELLS:
                raise RetcalError(
                    f"{shown(path)}: a sheet spans {height:,} rows and {width:,} columns, over the limit of "
                    f"{MAX_SHEET_CELLS:,} cells. Delete the stray cells, or save the table as CSV."
                )
