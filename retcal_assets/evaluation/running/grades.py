"""Grading cells: from completions to the rows of `grades` and `gradings`."""

import logging
from collections import defaultdict
from collections.abc import Container, Iterable, Mapping, Sequence
from functools import partial
from statistics import fmean

from retcal_assets.engines.meaning import Meaning
from retcal_assets.errors import RetcalError
from retcal_assets.evaluation.tasks.scorers import follow_edits, screens_to_follow
from retcal_assets.evaluation.tasks.screens import scored_tasks
from retcal_assets.hashing import digest
from retcal_assets.scoring import GRADER_VERSION, JUDGE, SIMILAR, Grade, Scorer, grade_task, similar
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
        due = []
        for arm, cell in catalog.cells():
            if needs_grading(cell) and (not places or (arm, cell.screen) in places):
                due.append((arm, cell))
        # Arms of one identity share a cell.
        distinct = {cell.cell: cell for _, cell in due}
        for cell in distinct.values():
            tasks = {task.task_id: task for task in scored_tasks(catalog, cell.screen)}
            if any(task.scorer == JUDGE for task in tasks.values()):
                # It waits for a check that has a judge.
                due = [(arm, other) for arm, other in due if other.cell != cell.cell]
                continue
            completions = catalog.lake.read(tables.COMPLETIONS, cell.batch).filter(cell=cell.cell).to_dicts()
            grades = grade_completions(study, completions, tasks)
            add_grades(batch, summarize(cell.cell, grades, GRADER_VERSION, parsed_known=True), grades)
    graded = [(arm, study.catalog().grid[arm][cell.screen]) for arm, cell in due]
    for problem in unanswered(study.catalog(), graded):
        log.warning("%s. Check max_new_tokens, and the format that the prompts ask for.", problem)
    return graded


def unanswered(catalog: Catalog, cells: Iterable[tuple[str, Cell]]) -> list[str]:
    """The cells in which most completions have no answer. A reply in plain words has no format to miss."""
    problems = []
    for arm, cell in cells:
        grading = cell.grading
        if not grading or 2 * (grading.unparsed or 0) <= cell.size:
            continue
        screen = catalog.screens[cell.screen]
        if screen.role != "probe" and not (screen.suite or "").startswith(f"{everyday.NAME}@"):
            counts = f"{grading.unparsed} replies without an answer and {grading.cap_contacts} cut off"
            problems.append(f"{arm} on {cell.screen}: {counts} in {cell.size} tasks")
    return problems


def grade_completions(
    study: Study,
    completions: Sequence[Row],
    tasks: Mapping[str, Task],
    marks: Mapping[tuple[str, int], Grade] | None = None,
) -> list[Row]:
    """A row for each task, whose repeats are averaged. `marks` are a judge's, by task id and epoch."""
    opened = opened_by_prompt(row["completion"] for row in completions)
    jobs = []
    for row in completions:
        # Where the prompt opens the thinking block, a reply that was cut may never have left it.
        may_be_thinking = opened and row["cap_contact"] is not False
        jobs.append((row["completion"], tasks[row["task_id"]], may_be_thinking))
    hanging = [job for job in jobs if may_hang(job[1].scorer)]
    isolated = iter(
        list(grade_isolated(hanging, study.home, study.config.grading.seconds)) if hanging else ()
    )
    repeats: dict[str, list[tuple[Row, Grade]]] = defaultdict(list)
    for row, (text, task, thinking) in zip(completions, jobs, strict=True):
        if task.scorer == JUDGE:
            if marks is None:
                raise RetcalError("The scorer judge needs `retcal check` with --judge.")
            result = marks[row["task_id"], row["epoch"]]
        elif may_hang(task.scorer):
            result = next(isolated)
        else:
            result = grade_task(text, task, thinking, _by_meaning(task))
        repeats[row["task_id"]].append((row, result))
    has_repeats = len(completions) > len(repeats)
    return [_averaged(graded, has_repeats) for graded in repeats.values()]


def _by_meaning(task: Task) -> Scorer | None:
    if task.scorer != SIMILAR:
        return None
    return partial(similar.score, question=task.prompt.question, reader=Meaning())


def _averaged(repeats: Sequence[tuple[Row, Grade]], has_repeats: bool) -> Row:
    """One task's row. The answer that it shows is that of the first reply."""
    first_row, first_grade = repeats[0]
    score = fmean(grade.score for _, grade in repeats)
    lenient = fmean(max(grade.score, grade.lenient) for _, grade in repeats)
    row = {
        **first_row,
        "score": score,
        "strict_correct": score == 1,
        "lenient_correct": lenient == 1,
        "parsed": first_grade.parsed,
        "lenient_parsed": first_grade.lenient_parsed,
    }
    if has_repeats:
        row["lenient_score"] = lenient
    return row


def summarize(cell: str, grades: Sequence[Row], grader_version: int | None, *, parsed_known: bool) -> Grading:
    ordered = sorted(grades, key=lambda row: row["task_id"])

    def bits(column: str) -> str:
        return "".join("1" if row[column] else "0" for row in ordered)

    def known(column: str) -> bool:
        return all(row.get(column) is not None for row in ordered)

    repeated = known("lenient_score")
    has_partial_credit = any(0 < row["score"] < 1 for row in ordered)
    return Grading(
        cell=cell,
        grader_version=grader_version,
        strict=bits("strict_correct"),
        lenient=bits("lenient_correct") if known("lenient_correct") else None,
        unparsed=sum(row["parsed"] is None for row in ordered) if parsed_known else None,
        cap_contacts=bits("cap_contact").count("1") if known("cap_contact") else None,
        scores=[row["score"] for row in ordered] if repeated or has_partial_credit else None,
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
    differing_tasks = 0
    without_lenient = 0
    for _, cell in catalog.cells():
        if cell.grading and cell.grading.lenient:
            differing = int(cell.grading.strict, 2) ^ int(cell.grading.lenient, 2)
            differing_tasks += differing.bit_count()
        else:
            without_lenient += 1
    return differing_tasks, without_lenient
