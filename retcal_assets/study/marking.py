"""Grading cells: from completions to the rows of `grades` and `gradings`."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict

from retcal_assets.grading import GRADER_VERSION, grade
from retcal_assets.grading.reply import opened_by_prompt
from retcal_assets.hashing import digest
from retcal_assets.store import lake_tables as tables
from retcal_assets.store.lake import Changes
from retcal_assets.store.schema import Row
from retcal_assets.study.catalog import Catalog
from retcal_assets.study.freezing import frozen_tasks
from retcal_assets.study.records import Cell, Grading


def needs_grading(cell: Cell) -> bool:
    """Whether the cell has no grades, or has them from an older grader."""
    if cell.grading is None:
        return cell.detail == "completions"
    return cell.grading.grader_version not in (None, GRADER_VERSION)


def plan_grades(catalog: Catalog, cells: Iterable[Cell]) -> Changes:
    changes = Changes()
    for cell in {cell.cell: cell for cell in cells if needs_grading(cell)}.values():
        completions = catalog.lake.read(tables.COMPLETIONS, cell.batch).filter(cell=cell.cell).to_dicts()
        expected = {task.task_id: task.expected for task in frozen_tasks(catalog, cell.screen)}
        grades = grade_completions(completions, expected)
        add_grades(changes, summarize(cell.cell, grades, GRADER_VERSION, parsed_known=True), grades)
    return changes


def grade_completions(completions: Sequence[Row], expected: Mapping[str, str]) -> list[Row]:
    opened = opened_by_prompt(row["completion"] for row in completions)
    rows = []
    for row in completions:
        thinking = opened and row["cap_contact"] is not False
        result = grade(row["completion"], expected[row["task_id"]], thinking=thinking)
        rows.append(
            {
                **row,
                "parsed": result.parsed,
                "strict_correct": result.strict,
                "lenient_parsed": result.lenient_parsed,
                "lenient_correct": result.lenient,
            }
        )
    return rows


def summarize(cell: str, grades: Sequence[Row], grader_version: int | None, *, parsed_known: bool) -> Grading:
    ordered = sorted(grades, key=lambda row: row["task_id"])

    def bits(column: str) -> str:
        return "".join("1" if row[column] else "0" for row in ordered)

    def known(column: str) -> bool:
        return all(row.get(column) is not None for row in ordered)

    return Grading(
        cell=cell,
        grader_version=grader_version,
        strict=bits("strict_correct"),
        lenient=bits("lenient_correct") if known("lenient_correct") else None,
        unparsed=sum(row["parsed"] is None for row in ordered) if parsed_known else None,
        cap_contacts=bits("cap_contact").count("1") if known("cap_contact") else None,
    )


def add_grades(changes: Changes, grading: Grading, grades: Sequence[Row]) -> None:
    changes.add(tables.GRADINGS, [asdict(grading)])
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
