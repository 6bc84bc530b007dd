"""Grading cells: from completions to the rows of `grades` and `gradings`."""

import logging
from collections import defaultdict
from collections.abc import Container, Iterable, Mapping, Sequence
from itertools import starmap
from statistics import fmean

from retcal_assets.evaluation.tasks.scorers import follow_edits, screens_to_follow
from retcal_assets.evaluation.tasks.screens import scored_tasks
from retcal_assets.hashing import digest
from retcal_assets.scoring import GRADER_VERSION, Grade, grade_task
from retcal_assets.scoring.isolated import grade_isolated, may_hang
from retcal_assets.scoring.reply import opened_by_prompt
from retcal_assets.store import lake_tables as tables
from retcal_assets.store.catalog import Catalog
from retcal_assets.store.lake import Changes
from retcal_assets.store.records import Cell, Grading
from retcal_assets.store.schema import Row
from retcal_assets.store.study import Study
from retcal_assets.suites import everyday
from retcal_assets.tasks import Task

log = logging.getLogger(__name__)


def needs_grading(cell: Cell) -> bool:
    """Whether the cell has no grades, or has them from an older grader."""
    if cell.grading is None:
        return cell.detail == "completions"
    return cell.grading.grader_version not in (None, GRADER_VERSION)


def grade_cells(study: Study, places: Container[tuple[str, str]] | None = None) -> list[tuple[str, Cell]]:
    """Grade the cells that need it, or those of them that are at these arms and screens. Return them."""
    if screens_to_follow(study.catalog()):
        with study.writing() as (catalog, batch):
            follow_edits(catalog, batch, study.home)
    with study.writing() as (catalog, batch):
        due = [
            (arm, c)
            for arm, c in catalog.cells()
            if needs_grading(c) and (not places or (arm, c.screen) in places)
        ]
        for cell in {cell.cell: cell for _, cell in due}.values():
            completions = catalog.lake.read(tables.COMPLETIONS, cell.batch).filter(cell=cell.cell).to_dicts()
            grades = grade_completions(
                study, completions, {t.task_id: t for t in scored_tasks(catalog, cell.screen)}
            )
            add_grades(batch, summarize(cell.cell, grades, GRADER_VERSION, parsed_known=True), grades)
    graded = [(arm, study.catalog().grid[arm][cell.screen]) for arm, cell in due]
    for problem in unanswered(study.catalog(), graded):
        log.warning("%s. Check max_new_tokens, and the format that the prompts ask for.", problem)
    return graded


def unanswered(catalog: Catalog, cells: Iterable[tuple[str, Cell]]) -> list[str]:
    """The cells in which most completions have no answer. A reply in plain words has no format to miss."""
    return [
        f"{arm} on {cell.screen}: {found.unparsed} unparsed and {found.cap_contacts} cap contacts in {cell.size} tasks"
        for arm, cell in cells
        if (found := cell.grading) and 2 * (found.unparsed or 0) > cell.size
        if not (catalog.screens[cell.screen].suite or "").startswith(f"{everyday.NAME}@")
    ]


def grade_completions(study: Study, completions: Sequence[Row], tasks: Mapping[str, Task]) -> list[Row]:
    """A row for each task, whose repeats are averaged."""
    opened = opened_by_prompt(row["completion"] for row in completions)
    jobs = [
        (r["completion"], tasks[r["task_id"]], opened and r["cap_contact"] is not False) for r in completions
    ]
    results: Iterable[Grade] = starmap(grade_task, jobs)
    if any(may_hang(task.scorer) for task in tasks.values()):
        results = grade_isolated(jobs, study.home, study.config.grading.seconds)
    repeats: dict[str, list[tuple[Row, Grade]]] = defaultdict(list)
    for row, result in zip(completions, results, strict=True):
        repeats[row["task_id"]].append((row, result))
    rows = []
    for graded in repeats.values():
        (row, first), score = graded[0], fmean(result.score for _, result in graded)
        lenient = fmean(max(result.score, result.lenient) for _, result in graded)
        marks = {"score": score, "strict_correct": score == 1, "lenient_correct": lenient == 1}
        marks |= {"lenient_score": lenient} if len(completions) > len(repeats) else {}
        rows.append(row | marks | {"parsed": first.parsed, "lenient_parsed": first.lenient_parsed})
    return rows


def summarize(cell: str, grades: Sequence[Row], grader_version: int | None, *, parsed_known: bool) -> Grading:
    ordered = sorted(grades, key=lambda row: row["task_id"])

    def bits(column: str) -> str:
        return "".join("1" if row[column] else "0" for row in ordered)

    def known(column: str) -> bool:
        return all(row.get(column) is not None for row in ordered)

    repeated = known("lenient_score")
    return Grading(
        cell=cell,
        grader_version=grader_version,
        strict=bits("strict_correct"),
        lenient=bits("lenient_correct") if known("lenient_correct") else None,
        unparsed=sum(row["parsed"] is None for row in ordered) if parsed_known else None,
        cap_contacts=bits("cap_contact").count("1") if known("cap_contact") else None,
        scores=[row["score"] for row in ordered]
        if repeated or any(0 < r["score"] < 1 for r in ordered)
        else None,
        lenient_scores=[row["lenient_score"] for row in ordered] if repeated else None,
    )


def add_grades(changes: Changes, grading: Grading, grades: Sequence[Row]) -> None:
    changes.add(tables.GRADINGS, [grading._asdict()])
    changes.add(tables.GRADES, [{**row, "cell": grading.cell} for row in grades])


def completions_hash(completions: Sequence[Row]) -> str | None:
    if any(row["completion"] is None for row in completions):
        return None
    return digest(sorted((row["task_id"], row["completion"]) for row in completions))


def rule_differences(catalog: Catalog) -> tuple[int, int]:
    """The tasks that the two rules grade differently, and the cells that have no lenient grades."""
    gradings = [cell.grading for _, cell in catalog.cells()]
    both = [(grading.strict, grading.lenient) for grading in gradings if grading and grading.lenient]
    return sum((int(a, 2) ^ int(b, 2)).bit_count() for a, b in both), len(gradings) - len(both)
