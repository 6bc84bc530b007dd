"""A table whose cells are all text, and the ways in which people spell numbers and booleans."""

import json
import math
import re
import unicodedata
from dataclasses import dataclass
from decimal import Decimal
from typing import NoReturn

from retcal_assets.errors import RetcalError
from retcal_assets.files.limits import INT64

_DASHES = str.maketrans(dict.fromkeys("\u2212\u2010\u2011\u2012\u2013\u2014", "-"))
_PLAIN = re.compile(r"[+-]?([0-9]+[.,]?[0-9]*|[.,][0-9]+)([eE][+-]?[0-9]{1,2})?")
_GROUPED = re.compile(r"([+-]?[1-9][0-9]{0,2}([,. '\u2019])[0-9]{3}(?:\2[0-9]{3})*)((?!\2)[.,][0-9]+)?")
_ONE_MARK = re.compile(r"[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}")
_BOOLEANS = {
    **dict.fromkeys(("true", "t", "yes", "y", "1", "1.0", "1,0", "1.00", "1,00"), True),
    **dict.fromkeys(("false", "f", "no", "n", "0", "0.0", "0,0", "0.00", "0,00"), False),
}


def column_name(header: str) -> str:
    """`Task ID`, `taskId` and `task-id` all become `task_id`."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", unicodedata.normalize("NFKC", header))
    return re.sub(r"[\W_]+", "_", words.casefold()).strip("_")


def cell_text(value: object) -> str:
    """A typed value from Parquet or JSON, as a spreadsheet would show it."""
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
class Row:
    where: str
    cells: dict[str, str]

    def text(self, column: str) -> str:
        """The cell, which must not be empty."""
        if not self.cells.get(column):
            raise RetcalError(f"{self.where}: {column} is empty.")
        return self.cells[column]

    def boolean(self, column: str) -> bool:
        value = _BOOLEANS.get(self._spelling(column).casefold())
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
        # NFKC alone would turn a footnote mark, as in 60², into a digit.
        kept = (c if unicodedata.category(c) == "No" else unicodedata.normalize("NFKC", c) for c in text)
        return text if text.isascii() else "".join(kept).translate(_DASHES)

    def _decimal(self, column: str, text: str) -> Decimal:
        if len(text) > 60:
            self._refuse(column, "is too long for a number")
        if grouped := _GROUPED.fullmatch(text):
            text = grouped[1].replace(grouped[2], "") + (grouped[3] or "")
        if not _PLAIN.fullmatch(text):
            self._refuse(column, "is not a number")
        return Decimal(text.replace(",", "."))

    def _refuse(self, column: str, reason: str) -> NoReturn:
        raise RetcalError(f"{self.where}: {column} {self.cells[column][:60]!r} {reason}.")


@dataclass(frozen=True)
class Table:
    columns: tuple[str, ...]
    """In lower snake case."""
    headers: tuple[str, ...]
    """The same columns as written."""
    rows: list[Row]
    where: str
    """The file and line of the header."""
