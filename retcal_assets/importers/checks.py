"""Checks that several formats share: the shape of a record, repeated tasks, the size of a screen."""

from collections.abc import Iterable
from typing import Annotated, NamedTuple

from pydantic import BeforeValidator, Field

from retcal_assets.errors import RetcalError
from retcal_assets.files import MAX_SCREEN_TASKS, cell_text
from retcal_assets.importers.bundle import ImportedCell, ImportedTask
from retcal_assets.importers.scores import averaged
from retcal_assets.names import name_order

MAX_TOKENS = 2**31 - 1
FAILED_FINISHES = ("abort", "error", "content_filter")
"""Reasons for which a completion ended that are not the model's doing."""


def _as_label(value: object) -> object:
    # A bool is an int too, but names nothing.
    return cell_text(value).strip() if type(value) in (str, int, float) else value


TokenCount = Annotated[int, Field(ge=0, le=MAX_TOKENS)]
Label = Annotated[str, Field(min_length=1), BeforeValidator(_as_label)]
"""An id or a name, which JSON may hold as a number."""


class NotResultsError(RetcalError):
    """The file is sound but holds no results. In a folder it is passed over."""


def check_size(size: int, where: str) -> None:
    if size > MAX_SCREEN_TASKS:
        raise RetcalError(f"{where}: the screen is over the limit of {MAX_SCREEN_TASKS:,} tasks. Split it.")


class Result(NamedTuple):
    """One task's result, and the cell that it belongs to."""

    arm: str
    screen: str
    task: ImportedTask
    epoch: str = ""


def cells_of(results: Iterable[Result]) -> list[ImportedCell]:
    """Group results by cell, refusing a task that a cell has twice in one epoch."""
    by_cell: dict[tuple[str, str], dict[str, dict[str, ImportedTask]]] = {}
    for arm, screen, task, epoch in results:
        by_task = by_cell.setdefault((arm, screen), {})
        by_epoch = by_task.setdefault(task.task_id, {})
        if epoch in by_epoch:
            raise RetcalError(
                f"{task.where}: task {task.task_id[:100]!r} is repeated from {by_epoch[epoch].where}."
            )
        by_epoch[epoch] = task
        check_size(len(by_task), task.where)
    cells = []
    for (arm, screen), by_task in by_cell.items():
        tasks = []
        for by_epoch in by_task.values():
            in_order = sorted(by_epoch, key=name_order)
            tasks.append(averaged([by_epoch[epoch] for epoch in in_order]))
        cells.append(ImportedCell(arm, screen, tasks[0].where, len(tasks), tasks=tuple(tasks)))
    return cells
