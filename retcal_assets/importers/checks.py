"""Checks that several formats share: the shape of a record, repeated tasks, the size of a screen."""

from collections.abc import Iterable
from itertools import chain, repeat
from typing import Annotated

from pydantic import BeforeValidator, Field

from retcal_assets.errors import RetcalError
from retcal_assets.files import MAX_SCREEN_TASKS, cell_text
from retcal_assets.importers.bundle import ImportedCell, ImportedTask
from retcal_assets.importers.scores import averaged
from retcal_assets.names import name_order

MAX_TOKENS = 2**31 - 1
FAILED_FINISHES = ("abort", "error", "content_filter")
"""Reasons for which a completion ended that are not the model's doing."""

TokenCount = Annotated[int, Field(ge=0, le=MAX_TOKENS)]
Label = Annotated[
    str,
    Field(min_length=1),
    BeforeValidator(lambda value: cell_text(value).strip() if type(value) in (str, int, float) else value),
]
"""An id or a name, which JSON may hold as a number."""


class NotResultsError(RetcalError):
    """The file is sound but holds no results. In a folder it is passed over."""


def check_size(size: int, where: str) -> None:
    if size > MAX_SCREEN_TASKS:
        raise RetcalError(f"{where}: the screen is over the limit of {MAX_SCREEN_TASKS:,} tasks. Split it.")


def cells_of(
    results: Iterable[tuple[str, str, ImportedTask]], epochs: Iterable[str] = ()
) -> list[ImportedCell]:
    """Group (arm, screen, task) by cell, refusing a task that a cell has twice in one of `epochs`."""
    cells: dict[tuple[str, str], dict[str, dict[str, ImportedTask]]] = {}
    for (arm, screen, task), epoch in zip(results, chain(epochs, repeat("")), strict=False):
        tasks = cells.setdefault((arm, screen), {})
        if (first := tasks.setdefault(task.task_id, {}).setdefault(epoch, task)) is not task:
            raise RetcalError(f"{task.where}: task {task.task_id[:100]!r} is repeated from {first.where}.")
        check_size(len(tasks), task.where)
    found = {}
    for place, tasks in cells.items():
        kept = []
        for by_epoch in tasks.values():
            in_order = sorted(by_epoch, key=name_order)
            kept.append(averaged([by_epoch[epoch] for epoch in in_order]))
        found[place] = tuple(kept)
    return [ImportedCell(*place, tasks[0].where, len(tasks), tasks=tasks) for place, tasks in found.items()]
