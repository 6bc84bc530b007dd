"""Reading users' tasks from JSON, JSON Lines, tables and Parquet."""

import logging
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from string import ascii_lowercase

from retcal_assets import files
from retcal_assets.errors import RetcalError
from retcal_assets.files import parquet
from retcal_assets.files.grids import read_grids
from retcal_assets.files.limits import MAX_TABLE_ROWS
from retcal_assets.names import listing, name_from
from retcal_assets.suites.answers import is_number
from retcal_assets.suites.columns import COLUMNS, Layout
from retcal_assets.suites.suite import Candidate
from retcal_assets.suites.task_rows import Parsed, Row, parse_rows
from retcal_assets.suites.unread import Unread

log = logging.getLogger(__name__)

JSON_SUFFIXES = (".jsonl", ".ndjson", ".json")
_LATEX = re.compile(r"\$[^\s\d$][^$]*\$|\$\d[^\s$]*\$|\\[a-z]{2,}[{( ]|\\[(\[]")


@dataclass(frozen=True)
class TaskFile:
    located: list[tuple[str, Candidate]]
    """Each task as it will be asked, with its place in the file."""
    scorer: str | None
    """For the tasks that name none. It is no part of their identity, so that it can change."""

    @property
    def plain_scorer(self) -> str:
        """For those who chose none, and expect no answer format to be kept."""
        return self.scorer or (
            "number" if all(is_number(c.task.expected) for _, c in self.located) else "exact"
        )


def name_for_file(path: Path) -> str:
    """A screen's default name: the number after `seed` in the file's name, else its stem."""
    match = re.search(r"seed[-_ ]?([0-9]+)", path.stem, re.IGNORECASE)
    return name_from(match[1] if match else path.stem)


def read_task_file(
    path: Path,
    layout: Layout | None = None,
    instruction: str | None = None,
    prefill: str | None = None,
    *,
    pool: bool = False,
) -> TaskFile:
    """A plain question is told the answer format. Chat messages stay as written, except in a pool."""
    layout, unread = layout or Layout(), Unread()
    most = MAX_TABLE_ROWS if pool else files.MAX_SCREEN_TASKS
    records, scorer = _records(path, layout)
    if not (rows := list(islice(records, most + 1))):
        raise RetcalError(f"{path}: this file holds no tasks.")
    if len(rows) > most:
        advice = (
            "" if pool else " To draw smaller screens from this file, name it as suite.pool in study.toml."
        )
        raise RetcalError(
            f"{rows[-1][0]}: a {'pool' if pool else 'screen'} holds at most {most:,} tasks.{advice}"
        )
    parsed = list(parse_rows(rows, layout, unread))
    unread.warn(files.shown(path))
    suited = {each.suits for each in parsed if not each.task.scorer}
    if not layout.scorer and len(suited) > 1:
        parsed = [
            each._replace(task=replace(each.task, scorer=each.task.scorer or each.suits)) for each in parsed
        ]
    scorer = layout.scorer or (len(suited) == 1 and suited.pop()) or scorer or _by_content(parsed)
    located = [(each.where, Candidate(each.task, each.bare)) for each in parsed]
    for index, each in enumerate(parsed):
        if pool or not each.is_chat:
            located[index] = each.where, located[index][1].framed(instruction, prefill, scorer)
    return TaskFile(_without_repeats(located, files.shown(path)), scorer)


def _by_content(parsed: Sequence[Parsed]) -> str | None:
    plain = [each.task for each in parsed if not each.is_chat and not each.task.scorer]
    if 2 * sum(bool(_LATEX.search(f"{task.prompt.question} {task.expected} ")) for task in plain) > len(
        plain
    ):
        return "math"
    lettered = sum(bool(re.fullmatch(r"\([A-Z]\)", task.expected)) for task in plain)
    return "exact" if 2 * lettered > len(plain) else None


def _without_repeats(located: Sequence[tuple[str, Candidate]], source: str) -> list[tuple[str, Candidate]]:
    kept: dict[str, tuple[str, Candidate]] = {}
    ids: dict[str, str] = {}
    repeats = []
    for where, candidate in located:
        first_where, first = kept.setdefault(candidate.prompt_hash, (where, candidate))
        task = candidate.task
        if first is not candidate:
            other = f", whose answer is {first.task.expected[:40]!r} and not {task.expected[:40]!r}"
            repeats.append(f"{where} repeats {first_where}{other * (first.task.expected != task.expected)}")
        elif ids.setdefault(task.task_id, where) != where:
            raise RetcalError(f"{where}: task id {task.task_id!r} repeats the one at {ids[task.task_id]}.")
    if repeats:
        log.warning(
            "%s: %d repeated questions are used once, as they first stand: %s.",
            source,
            len(repeats),
            listing(repeats, 3),
        )
    return list(kept.values())


def _records(path: Path, layout: Layout) -> tuple[Iterator[tuple[str, Row]], str | None]:
    """The rows, and the scorer that the file's form calls for."""
    questions = layout.names("question")
    if path.suffix.lower() in JSON_SUFFIXES:
        if wrapped := _wrapped(path, questions):
            return iter(wrapped), "exact"
        return files.read_json_lines(path), None
    if parquet.is_parquet(path):
        return parquet.read_parquet_rows(
            path, [name for role in COLUMNS for name in layout.names(role)], others=True
        ), None
    try:
        rows = files.read_table(path, [*questions, *layout.names("answer")[:3]]).rows
    except files.NoHeaderError as error:
        if bare := _without_header(path):
            return iter(bare), None
        raise RetcalError(
            f"{error} For other names, add --column question=NAME --column answer=NAME."
        ) from error
    blank: Row = {name: "" for row in rows for name in row.cells}
    # A row's number says nothing, but other text must be named among what is not read.
    return (
        (r.where, {**blank, **r.cells, "without_a_header": r.unnamed.lstrip("0123456789")}) for r in rows
    ), None


def _wrapped(path: Path, questions: Sequence[str]) -> list[tuple[str, Row]]:
    """The rows of a document that holds them in one list, such as `examples`."""
    if path.suffix.lower() != ".json":
        return []
    document = None
    with suppress(RetcalError):  # JSON Lines may have that suffix too.
        document = files.read_json(path)
    if not isinstance(document, dict) or set(map(files.column_name, document)).intersection(questions):
        return []
    lists = [
        v for v in document.values() if isinstance(v, list) and v and all(isinstance(row, dict) for row in v)
    ]
    rows = lists[0] if len(lists) == 1 else []
    return [(f"{files.shown(path)}: item {number}", row) for number, row in enumerate(rows, 1)]


def _without_header(path: Path) -> list[tuple[str, Row]]:
    """Rows that are each a question, its options and the right one's letter, as MMLU was first published."""
    for grid in read_grids(path):
        with suppress(RetcalError):
            rows: list[tuple[str, Row]] = []
            for number, cells, _ in grid.lines:
                letters = ascii_lowercase[: len(cells) - 2] if len(cells) > 4 else ""
                if cells[-1].lower() not in list(letters):
                    break
                row = {
                    "question": cells[0],
                    **dict(zip(letters, cells[1:], strict=False)),
                    "answer": cells[-1],
                }
                rows.append((f"{files.shown(path)}:{number}", row))
            else:
                return rows
    return []
