"""The rows of a task file, from JSON, JSON Lines, tables and Parquet."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from string import ascii_lowercase
from typing import NamedTuple

from retcal_assets import files
from retcal_assets.errors import RetcalError
from retcal_assets.files import parquet
from retcal_assets.files.grids import Grid, read_grids
from retcal_assets.suites.columns import COLUMNS, Layout

JSON_SUFFIXES = (".jsonl", ".ndjson", ".json")
_FEWEST_BARE_OPTIONS = 3

Row = Mapping[str, object]
Record = tuple[str, Row]
"""A row, after its place in the file."""


class Records(NamedTuple):
    rows: Iterable[Record]
    scorer: str | None = None
    """The one that the file's form calls for."""


def read_records(path: Path, layout: Layout) -> Records:
    if path.suffix.lower() in JSON_SUFFIXES:
        wrapped = _wrapped(path, layout.names("question"))
        return Records(wrapped, "exact") if wrapped else Records(files.read_json_lines(path))
    if parquet.is_parquet(path):
        known: list[str] = []
        for role in COLUMNS:
            known += layout.names(role)
        return Records(parquet.read_parquet_rows(path, known, others=True))
    return Records(_table(path, layout))


def _table(path: Path, layout: Layout) -> list[Record]:
    # The later names of an answer, such as `label` or `output`, are too common to mark a header.
    header_names = [*layout.names("question"), *layout.names("answer")[:3]]
    try:
        rows = files.read_table(path, header_names).rows
    except files.NoHeaderError as error:
        for grid in read_grids(path):
            with suppress(RetcalError):  # A wrong separator trips over quotes.
                bare = _without_header(path, grid)
                if bare:
                    return bare
        raise RetcalError(
            f"{error} For other names, add --column question=NAME --column answer=NAME."
        ) from error
    blank: dict[str, object] = {}
    for row in rows:
        blank |= dict.fromkeys(row.cells, "")
    records: list[Record] = []
    for row in rows:
        # A table that was copied from a chat ends in its code fence.
        if list(row.cells.values()) == ["```"] and row is rows[-1]:
            continue
        # A row's number says nothing, but other text must be named among what is not read.
        unnamed = row.unnamed.lstrip("0123456789")
        records.append((row.where, {**blank, **row.cells, "without_a_header": unnamed}))
    return records


def _wrapped(path: Path, questions: Sequence[str]) -> list[Record]:
    """The rows of a document that holds them in one list, such as `examples`."""
    if path.suffix.lower() != ".json":
        return []
    document = None
    with suppress(RetcalError):  # JSON Lines may have that suffix too.
        document = files.read_json(path)
    if not isinstance(document, dict) or set(map(files.column_name, document)).intersection(questions):
        return []
    lists = [value for value in document.values() if _holds_rows(value)]
    if len(lists) != 1:
        return []
    return [(f"{files.shown(path)}: item {number}", row) for number, row in enumerate(lists[0], 1)]


def _holds_rows(value: object) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(row, dict) for row in value)


def _without_header(path: Path, grid: Grid) -> list[Record]:
    """Rows that are each a question, its options and the right one's letter, as MMLU was first published."""
    rows: list[Record] = []
    for line in grid.lines:
        question = line.cells[0]
        options = line.cells[1:-1]
        answer = line.cells[-1]
        lettered = dict(zip(ascii_lowercase, options, strict=False))
        if len(options) < _FEWEST_BARE_OPTIONS or answer.lower() not in lettered:
            return []
        rows.append(
            (f"{files.shown(path)}:{line.number}", {"question": question, **lettered, "answer": answer})
        )
    return rows
