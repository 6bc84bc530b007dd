"""The sheets of an .xlsx workbook as text. A cell that cannot be trusted says so when it is used."""

import io
import re
import warnings
import zipfile
from collections.abc import Iterator
from datetime import time
from decimal import ROUND_HALF_UP, Context, Decimal
from itertools import repeat
from pathlib import Path
from typing import Any

import openpyxl

from retcal_assets.errors import RetcalError
from retcal_assets.files.limits import MAX_FILE_BYTES
from retcal_assets.files.rows import SheetCell
from retcal_assets.files.text import shown

Rows = Iterator[tuple[int, list[str]]]

# Its warnings are about styles and extensions that it could not write back.
warnings.filterwarnings("ignore", module="openpyxl")

_DECORATION = re.compile(r"[_*].|\[[A-Za-z]+\]|[\\\"]")
_NUMBER_FORMAT = re.compile(r"(-?[$€£¥]? ?)(#,##)?(0+)(?:\.(0+))?( ?[%$€£¥]?)")
# These two take their order from the reader's locale.
_LOCAL_DATES = ("mm-dd-yy", "m/d/yy h:mm")
_DATE_PARTS = {"yyyy": "%Y", "yy": "%y", "mm": "%m", "m": "%-m", "dd": "%d", "d": "%-d"}
_DATE_PARTS |= {"hh": "%H", "h": "%-H", ":mm": ":%M", ":ss": ":%S", **{mark: mark for mark in "-/. "}}


def read_sheets(path: Path) -> Iterator[tuple[str, bool, Rows]]:
    """Yield each sheet's name, whether it is visible, and its rows."""
    data = path.read_bytes()
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_FILE_BYTES:
            raise RetcalError(
                f"{shown(path)}: unpacked, it is over the limit of {MAX_FILE_BYTES >> 20:,} MiB."
            )
        # Programs that cannot calculate store 0 for a formula, and ask the spreadsheet to do it on opening.
        stale = bool(re.search(rb'fullCalcOnLoad="(1|true)"', archive.read("xl/workbook.xml")))
        parts = (archive.read(name) for name in archive.namelist() if "worksheets/" in name)
        has_formulas = any(re.search(rb"<(\w+:)?f[ >]", part) for part in parts)
    # openpyxl gives values or formulas, never both.
    values = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True)
    formulas = openpyxl.load_workbook(io.BytesIO(data), read_only=True) if has_formulas else None
    for sheet in values.worksheets:
        sources = _rows(formulas[sheet.title]) if formulas else repeat(())
        yield sheet.title, sheet.sheet_state == "visible", _lines(shown(path), _rows(sheet), sources, stale)


def _rows(sheet: Any) -> Iterator[tuple[Any, ...]]:
    # The extent that a sheet declares can be too small, which would lose cells.
    sheet.reset_dimensions()
    yield from sheet.rows


def _lines(name: str, rows: Iterator[Any], sources: Iterator[Any], stale: bool) -> Rows:
    for number, (row, source) in enumerate(zip(rows, sources, strict=False), 1):
        cells = [_cell(f"{name}:{number}", cell) if cell.value is not None else "" for cell in row]
        for index, (cell, written) in enumerate(zip(row, source, strict=False)):
            is_missing = cell.value is None and cell.data_type != "str"
            is_placeholder = stale and cell.value in (0, time())
            if written.data_type == "f" and (is_missing or is_placeholder):
                cells[index] = SheetCell(
                    "0",
                    fault=f"{name}:{number}: the formula in cell {cell.coordinate} was never calculated. "
                    "Open the workbook in a spreadsheet, recalculate and save it.",
                )
        yield number, cells


def _cell(where: str, cell: Any) -> str:
    value = cell.value
    if cell.data_type == "e":
        return SheetCell(value, fault=f"{where}: cell {cell.coordinate} holds the error {value}.")
    if isinstance(value, str):
        return value.replace("_x000D_", "\r").strip()
    if isinstance(value, bool):
        return SheetCell(str(value).lower(), display=str(value).upper())
    form = cell.number_format
    if isinstance(value, int | float):
        text, display = _number(value, form)
    else:
        display = _moment(value, form)
        text = display or str(value)
    if text == display:
        return text
    doubt = (
        f"{where}: cannot tell how cell {cell.coordinate} is shown ({text}, in the format {form}). "
        "Format it as text, and type it again."
    )
    return SheetCell(text, display=display, doubt="" if display else doubt)


def _number(value: float, form: str) -> tuple[str, str]:
    """A number as typed, to a spreadsheet's 15 digits, and as shown, if that is certain."""
    number = Decimal(f"{value:.15g}")
    tiny = 0 < abs(value) < 1e-4 and len(f"{abs(number):f}") > 11
    if tiny:
        text = f"{value:.15G}"
    elif isinstance(value, int):
        text = str(value)
    else:
        text = f"{number:f}"
    if "%" in re.sub(r'"[^"]*"|\\.', "", form):
        number = number.scaleb(2)
        text = f"{number:f}%"
    elif "%" in form:
        text += "%"
    if abs(value) >= 1e15:
        return text, ""
    if form.lower() in ("general", "@"):
        # A third has no last digit, and the width of its column decides how many are shown.
        is_certain = float(number) == value or len(number.as_tuple().digits) < 13
        return text, text if is_certain else ""
    display = _formatted(number, form)
    if display is None:
        return text, ""
    # Zeros in front belong to an id or a code.
    if set(form) == {"0"} and isinstance(value, int):
        return display, display
    return text, display


def _formatted(number: Decimal, form: str) -> str | None:
    """As a plain format such as `#,##0.00` shows it. None for any other."""
    sections = _DECORATION.sub("", form).split(";")
    # A format's sections are for positive numbers, negative ones and zero.
    index = 0
    if number < 0 and len(sections) > 1:
        index = 1
    elif number == 0 and len(sections) > 2:
        index = 2
    match = _NUMBER_FORMAT.fullmatch(sections[index])
    if not match:
        return None
    before, grouped, whole, decimals, after = match.groups("")
    rounded = abs(number).quantize(Decimal(f"1e-{len(decimals)}"), context=Context(60, ROUND_HALF_UP))
    width = len(f"{whole}.{decimals}") if decimals else len(whole)
    grouping = "," if grouped else ""
    # A section for negative numbers writes their sign itself.
    sign = "-" if number < 0 and rounded and index == 0 else ""
    return f"{sign}{before}{rounded:0{width}{grouping}f}{after}".strip()


def _moment(value: Any, form: str) -> str:
    """A date or time as shown, if its format is all in figures."""
    parts = re.findall(r":?[a-z]+|.", form.lower().replace("\\", "").removesuffix(";@"))
    if form in _LOCAL_DATES or form.lower().startswith("mm:") or not set(parts) <= _DATE_PARTS.keys():
        return ""
    return str(value.strftime("".join(_DATE_PARTS[part] for part in parts)))
