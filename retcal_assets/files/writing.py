"""Writing CSV that a spreadsheet opens without running any of it."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import TextIO

from retcal_assets.files.rows import cell_text
from retcal_assets.files.text import storable

_FORMULA = re.compile(r"[\t\r\n]|\s*[=+\-@\uff1d\uff0b\uff0d\uff20]")
_NEGATIVE_NUMBER = re.compile(r"-[0-9]+(\.[0-9]+)?([eE][+-]?[0-9]+)?")
# Where the list separator is a semicolon, a spreadsheet starts a new cell inside ours.
_INNER_FORMULA = re.compile(r"(?<=[;\t])(?=[=+@]|-(?![0-9.]+(?:[;\t]|$)))")


def write_csv(columns: Sequence[str], rows: Iterable[Sequence[object]], out: TextIO) -> None:
    """Text that would start a formula gets a leading apostrophe."""
    for row in chain([columns], rows):
        # The writer quotes only the line ends that it uses itself, so it is given both kinds.
        line = io.StringIO()
        csv.writer(line, lineterminator="\r\n").writerow([_cell(value) for value in row])
        out.write(line.getvalue().removesuffix("\r\n") + "\n")


def _cell(value: object) -> str:
    if isinstance(value, float):
        return str(value)
    text = _INNER_FORMULA.sub("'", storable(cell_text(value)))
    return f"'{text}" if _FORMULA.match(text) and not _NEGATIVE_NUMBER.fullmatch(text) else text
