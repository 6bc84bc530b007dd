"""A table whose cells are all text, and the ways in which people spell numbers and booleans."""

import json
import math
import re
import unicodedata
from dataclasses import dataclass
from decimal import Decimal
from functools import lru_cache
from typing import NoReturn, Self

from retcal_assets.errors import RetcalError
from retcal_assets.files.limits import INT64

_DASHES = str.maketrans(dict.fromkeys("\u2212\u2010\u2011\u2012\u2013\u2014", "-"))
_PLAIN = re.compile(r"[+-]?([0-9]+[.,]?[0-9]*|[.,][0-9]+)([eE][+-]?[0-9]{1,2})?")
_GROUPED = re.compile(r"([+-]?[1-9][0-9]{0,2}([,. '\u2019])[0-9]{3}(?:\2[0-9]{3})*)((?!\2)[.,][0-9]+)?")
_ONE_MARK = re.compile(r"[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}")
# A spreadsheet writes TRUE and FALSE in its user's language.
_TRUE = """true t yes y 1 1.0 1,0 1.00 1,00 wahr vrai verdadero verdadeiro vero waar sant sann sand tosi prawda
pravda igaz doğru adevărat истина істина αληθές αληθής ja oui sí sì sim"""
_FALSE = """false f no n 0 0.0 0,0 0.00 0,00 falsch faux falso onwaar falskt usann falsk epätosi fałsz nepravda
hamis yanlis fals ложь хибність ψευδές ψευδής nein nee nej non não"""


def _folded(word: str) -> str:
    """Without case or accents, which capitals often lack."""
    return re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFD", word.upper()))


_BOOLEANS = dict.fromkeys(_folded(_TRUE).split(), True) | dict.fromkeys(_folded(_FALSE).split(), False)


class SheetCell(str):
    """A workbook cell's value, where the sheet shows something else or the value cannot be trusted."""

    display: str
    doubt: str
    """The error for a reader that needs the cell as it is shown."""
    fault: str
    """The error for any reader."""

    def __new__(cls, text: str, display: str = "", doubt: str = "", fault: str = "") -> Self:
        cell = super().__new__(cls, text)
        cell.display = display
        cell.doubt = doubt or fault
        cell.fault = fault
        return cell


@lru_cache(maxsize=4096)
def column_name(header: str) -> str:
    """`Task ID`, `taskId` and `task-id` all become `task_id`. `% correct` is not `correct`."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", unicodedata.normalize("NFKC", header))
    return re.sub(r"[\W_]+", "_", words.casefold().replace("%", " percent ")).strip("_")


def cell_value(value: object) -> object:
    """A workbook cell's value as text, whatever its format. Other values stay as they are."""
    if not isinstance(value, SheetCell):
        return value
    if value.fault:
        raise RetcalError(value.fault)
    return str(value)


def cell_text(value: object) -> str:
    """A typed value from a workbook, Parquet or JSON, as a spreadsheet would show it."""
    if isinstance(value, SheetCell):
        if value.doubt:
            raise RetcalError(value.doubt)
        return value.display
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        return str(int(value))
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    if isinstance(value, bool | list | dict):
        return json.dumps(value, ensure_ascii=False, default=str)
    return str(value)


@dataclass(frozen=True, slots=True)
class SheetRow:
    where: str
    cells: dict[str, str]
    """An empty cell may be left out, unless its column was expected."""
    unnamed: str = ""
    """What stands under no header, such as a row's number or a remark."""

    def text(self, column: str) -> str:
        """The cell, which must not be empty."""
        cell = self.cells.get(column)
        if not cell:
            raise RetcalError(f"{self.where}: {column} is empty.")
        return str(cell_value(cell))

    def boolean(self, column: str) -> bool:
        value = _BOOLEANS.get(_folded(self._spelling(column)))
        if value is None:
            self._refuse(column, "is not true or false (1 and 0, yes and no also work)")
        return value

    def integer(self, column: str) -> int:
        text = self._spelling(column)
        # 1,319 is whole only as 1319, but 1,000 is whole either way.
        if _ONE_MARK.fullmatch(text) and text.endswith("000"):
            self._refuse(column, f"could mean {text[:-4]} or {text[:-4]}000. Write one of those")
        value = self._decimal(column, text)
        if value != value.to_integral_value():
            self._refuse(column, "is not a whole number")
        if int(value) not in INT64:
            self._refuse(column, "is too large")
        return int(value)

    def number(self, column: str) -> float:
        text = self._spelling(column)
        if not _ONE_MARK.fullmatch(text):
            return float(self._decimal(column, text))
        if "," in text:
            readings = f"{text.replace(',', '.')} or {text.replace(',', '')}"
            self._refuse(column, f"could mean {readings}. Write one of those")
        return float(text)

    def _spelling(self, column: str) -> str:
        text = self.text(column)
        if text.isascii():
            return text
        characters = []
        for character in text:
            # NFKC alone would turn a footnote mark, as in 60², into a digit.
            is_mark = unicodedata.category(character) == "No"
            characters.append(character if is_mark else unicodedata.normalize("NFKC", character))
        return "".join(characters).translate(_DASHES)

    def _decimal(self, column: str, text: str) -> Decimal:
        if len(text) > 60:
            self._refuse(column, "is too long for a number")
        grouped = _GROUPED.fullmatch(text)
        if grouped:
            whole, thousands_mark, decimals = grouped.groups("")
            text = whole.replace(thousands_mark, "") + decimals
        if re.search(r"[0-9] ?%|[0-9] ?/ ?[0-9]", text):
            self._refuse(column, "is a share, and a number of tasks is needed")
        if not _PLAIN.fullmatch(text):
            self._refuse(column, "is not a number")
        return Decimal(text.replace(",", "."))

    def _refuse(self, column: str, reason: str) -> NoReturn:
        raise RetcalError(f"{self.where}: {column} {self.cells[column][:60]!r} {reason}.")


@dataclass(frozen=True)
class Sheet:
    columns: tuple[str, ...]
    """In lower snake case."""
    headers: tuple[str, ...]
    """The same columns as written."""
    rows: list[SheetRow]
    where: str
    """The file and line of the header."""
    separator: str = ""
    """Empty unless the file is CSV."""
    other_sheets: tuple[str, ...] = ()
    """Those that hold something, and were not read."""
