"""Per-task grades: one row per arm, screen and task, or per epoch of one."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from retcal_assets.errors import RetcalError
from retcal_assets.files import Sheet, SheetRow, cell_text
from retcal_assets.importers.bundle import ImportedCell, ImportedTask
from retcal_assets.importers.checks import MAX_TOKENS, Result, cells_of
from retcal_assets.importers.naming import name_in
from retcal_assets.importers.scores import Range, scored

_TEXTS = ("skill", "prompt", "expected", "parsed", "completion")


def read_grades(table: Sheet, limits: Range | None) -> list[ImportedCell]:
    """A column `score` counts where there is no `correct`."""
    cells = cells_of(_results(table, limits))
    if limits and "correct" not in table.columns:
        return [replace(cell, conditions={"range": list(limits)}) for cell in cells]
    return cells


def _results(table: Sheet, limits: Range | None) -> Iterator[Result]:
    for row in table.rows:
        if "correct" in table.columns:
            task = _task(row, row.boolean("correct"))
        else:
            task = scored(_task(row, None), row.number("score"), limits, "score")
        arm = name_in(row, "arm")
        screen = name_in(row, "screen")
        epoch = row.text("epoch") if "epoch" in table.columns else ""
        yield Result(arm, screen, task, epoch)


def _task(row: SheetRow, correct: bool | None) -> ImportedTask:
    given: dict[str, Any] = {
        column: cell_text(row.cells[column]) for column in _TEXTS if row.cells.get(column)
    }
    n_tokens = row.integer("n_tokens") if row.cells.get("n_tokens") else None
    if n_tokens is not None and not 0 <= n_tokens <= MAX_TOKENS:
        raise RetcalError(f"{row.where}: n_tokens is {n_tokens}, which is not between 0 and {MAX_TOKENS:,}.")
    return ImportedTask(
        task_id=row.text("task_id"),
        where=row.where,
        correct=correct,
        cap_contact=row.boolean("cap_contact") if row.cells.get("cap_contact") else None,
        n_tokens=n_tokens,
        **given,
    )
