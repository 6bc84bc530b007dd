"""A user's file of tasks: each task as it will be asked, and the scorer that suits it."""

import json
import logging
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Self

from retcal_assets import files
from retcal_assets.errors import RetcalError
from retcal_assets.files.limits import MAX_TABLE_ROWS
from retcal_assets.names import listing, name_from
from retcal_assets.scoring import JUDGE, SIMILAR
from retcal_assets.scoring.choice import are_several
from retcal_assets.suites import bfcl, plain_text, request_logs
from retcal_assets.suites.answers import has_decimal_commas, is_number, with_decimal_point
from retcal_assets.suites.columns import Layout
from retcal_assets.suites.free_text import are_labels, is_free_text, is_phrase
from retcal_assets.suites.options import labels_in, letters_in
from retcal_assets.suites.records import Record, read_records
from retcal_assets.suites.suite import Candidate
from retcal_assets.suites.task_rows import ParsedRow, parse_rows
from retcal_assets.suites.unread import Unread
from retcal_assets.tasks import Task

log = logging.getLogger(__name__)

_LATEX = re.compile(r"\$[^\s\d$][^$]*\$|\$\d[^\s$]*\$|\\[a-z]{2,}[{( ]|\\[(\[]")
_OPTION = re.compile(r"\([A-Z]\)")
_CODE = re.compile(r"0\d")
_HEADER_LINES = 20
_READ_NUMBERS = (None, "number", "exact", "lenient")

Located = tuple[str, Candidate]


@dataclass(frozen=True)
class TaskFile:
    located: list[Located]
    """Each task as it will be asked, with its place in the file."""
    scorer: str | None
    """For the tasks that name none. It is no part of their identity, so that it can change."""

    def with_plain_scorers(self) -> Self:
        """For those who chose no scorer, and expect no answer format to be kept.

        A number is scored as a number and a text as a text, whatever the other rows hold.
        """
        if self.scorer:
            return self
        answers = [candidate.task.expected for _, candidate in self.located if not candidate.task.scorer]
        if not answers:
            return self
        common = "number" if 2 * sum(map(is_number, answers)) > len(answers) else "exact"
        located = []
        for where, candidate in self.located:
            task = candidate.task
            own = _plain_scorer(task.expected, common)
            if not task.scorer and own != common:
                task = replace(task, scorer=own)
            located.append((where, replace(candidate, task=task)))
        return replace(self, located=located, scorer=common)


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
    layout = replace(layout or Layout(), folder=path.parent)
    if layout.free_text and _is_plain_text(path, layout):
        return TaskFile(plain_text.read_passages(path), None)
    records = read_records(path, layout)
    rows = request_logs.unwrapped(_within_limit(records.rows, path, pool), layout)
    unread = Unread()
    parsed = parse_rows(bfcl.as_task_rows(rows, path, layout), layout, unread)
    unread.warn(files.shown(path))
    parsed = _with_decimal_points(parsed, layout.scorer)
    if not layout.scorer:
        parsed = _with_letters_together(parsed)

    if layout.free_text and not layout.scorer:
        parsed = _with_free_text(parsed, JUDGE if layout.judged else SIMILAR)

    scorer = layout.scorer
    suited = {row.suited_scorer for row in parsed if not row.task.scorer}
    if not scorer and len(suited) == 1:
        scorer = suited.pop()
    elif not scorer:
        parsed = [_with_suited_scorer(row) for row in parsed]
    scorer = scorer or records.scorer or _scorer_by_content(parsed)

    several_right = any(row.suited_scorer == "choice" and are_several(row.task.expected) for row in parsed)
    located = []
    for row in parsed:
        candidate = Candidate(row.task, row.bare, among_several_right=several_right)
        if pool or not row.is_chat:
            candidate = candidate.framed(instruction, prefill, scorer)
        located.append((row.where, candidate))
    return TaskFile(_without_repeats(located, files.shown(path)), scorer)


def _is_plain_text(path: Path, layout: Layout) -> bool:
    """A table may have such a suffix too, and is known by its header."""
    if path.suffix.lower() not in plain_text.SUFFIXES:
        return False
    lines = [line for line in islice(files.read_lines(path, None), _HEADER_LINES) if line.strip()]
    for line in lines:
        names = {files.column_name(cell) for cell in re.split(r"[,;\t|]", line)}
        # A line of prose may be a heading such as "Problem", or list a word such as "input".
        has_answers = not names.isdisjoint([*layout.names("answer"), "rubric"])
        is_bare = line is lines[0] and all("_" not in name or name in layout.names("id") for name in names)
        if not names.isdisjoint(layout.names("question")) and (has_answers or (is_bare and line[0] != "#")):
            return False
    return not (lines and lines[0].startswith('{"'))


def _with_free_text(parsed: list[ParsedRow], scorer: str) -> list[ParsedRow]:
    """Among sentences, a phrase is read as they are. So is one that the assistant said, unless it is a label."""
    plain = [row for row in parsed if not row.task.scorer and row.suited_scorer in (None, "exact")]
    free = {row.where for row in plain if is_free_text(row.task, row.is_last_turn)}
    phrases = [row for row in plain if is_phrase(row.task.expected)]
    if 2 * len(free) > len(plain):
        free |= {row.where for row in phrases}
    elif not are_labels([row.task.expected for row in phrases]):
        free |= {row.where for row in phrases if row.is_last_turn}
    return [row._replace(suited_scorer=scorer) if row.where in free else row for row in parsed]


def _within_limit(records: Iterable[Record], path: Path, pool: bool) -> list[Record]:
    most = MAX_TABLE_ROWS if pool else files.MAX_SCREEN_TASKS
    rows = list(islice(records, most + 1))
    if not rows:
        raise RetcalError(f"{path}: this file holds no tasks.")
    if len(rows) <= most:
        return rows
    where, _ = rows[-1]
    if pool:
        raise RetcalError(f"{where}: a pool holds at most {most:,} tasks.")
    raise RetcalError(
        f"{where}: a screen holds at most {most:,} tasks. "
        "To draw smaller screens from this file, name it as suite.pool in study.toml."
    )


def _with_decimal_points(parsed: list[ParsedRow], scorer: str | None) -> list[ParsedRow]:
    """A file's numbers are written in one way, so `2,5` in one row says what `1,250` means in another."""

    def reads_numbers(row: ParsedRow) -> bool:
        return (row.task.scorer or scorer or row.suited_scorer) in _READ_NUMBERS and not row.task.aliases

    if not has_decimal_commas(row.task.expected for row in parsed if reads_numbers(row)):
        return parsed
    return [row._replace(task=_with_point(row.task)) if reads_numbers(row) else row for row in parsed]


def _with_point(task: Task) -> Task:
    written = task.expected
    pointed = with_decimal_point(written)
    if pointed == written:
        return task
    # 2,5 stays accepted, since it may be meant as two numbers. 1,250 would be taken for over a thousand.
    is_ambiguous = not has_decimal_commas([written])
    return replace(task, expected=pointed, aliases=None if is_ambiguous else json.dumps([written]))


def _with_letters_together(parsed: list[ParsedRow]) -> list[ParsedRow]:
    """Where questions list their own options, `["A", "C"]` asks for both, and half of it is wrong."""
    lettered = {}
    has_several = False
    for row in parsed:
        task = row.task
        if task.scorer or task.choices:
            continue
        answer = [task.expected, *json.loads(task.aliases)] if task.aliases else task.expected
        letters = letters_in(answer)
        labels = labels_in(task.prompt.question) if letters else set()
        if not letters or not set(letters) <= labels:
            continue
        if letters != sorted(letters) and (not task.aliases or set(letters) == labels):
            return parsed  # The file asks for orders.
        if 1 < len(set(letters)) < len(labels):
            has_several = True
        expected = "".join(sorted(set(letters)))
        lettered[row.where] = row._replace(
            task=replace(task, expected=expected, aliases=None), suited_scorer="choice"
        )
    if not has_several:
        return parsed
    return [lettered.get(row.where, row) for row in parsed]


def _with_suited_scorer(row: ParsedRow) -> ParsedRow:
    return row._replace(task=replace(row.task, scorer=row.task.scorer or row.suited_scorer))


def _plain_scorer(answer: str, common: str) -> str:
    # Among texts, 007 is a code.
    is_code = common == "exact" and _CODE.match(answer)
    return "number" if is_number(answer) and not is_code else "exact"


def _scorer_by_content(parsed: Sequence[ParsedRow]) -> str | None:
    """The scorer that most of the file's plain questions call for, if any."""
    plain = [row.task for row in parsed if not row.is_chat and not row.task.scorer]
    with_latex = [task for task in plain if _LATEX.search(f"{task.prompt.question} {task.expected} ")]
    if 2 * len(with_latex) > len(plain):
        return "math"
    lettered = [task for task in plain if _OPTION.fullmatch(task.expected)]
    return "exact" if 2 * len(lettered) > len(plain) else None


def _without_repeats(located: Sequence[Located], source: str) -> list[Located]:
    """A question that comes again is used once. Two questions under one id are an error."""
    kept: dict[str, Located] = {}
    ids: dict[str, str] = {}
    repeats = []
    for where, candidate in located:
        first_where, first = kept.setdefault(candidate.prompt_hash, (where, candidate))
        task = candidate.task
        if first is not candidate:
            repeat = f"{where} repeats {first_where}"
            if first.task.expected != task.expected:
                repeat += f", whose answer is {first.task.expected[:40]!r} and not {task.expected[:40]!r}"
            repeats.append(repeat)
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
