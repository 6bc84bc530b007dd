"""Per-task grades: one row per arm, screen and task."""

from retcal_assets.errors import RetcalError
from retcal_assets.files import Sheet, SheetRow, cell_text
from retcal_assets.importers.bundle import ImportedCell, ImportedTask
from retcal_assets.importers.checks import MAX_TOKENS, cells_of
from retcal_assets.importers.naming import name_in

_TEXTS = ("skill", "prompt", "expected", "parsed", "completion")


def read_grades(table: Sheet) -> list[ImportedCell]:
    return cells_of((name_in(row, "arm"), name_in(row, "screen"), _task(row)) for row in table.rows)


def _task(row: SheetRow) -> ImportedTask:
    given = {column: cell_text(cell) for column in _TEXTS if (cell := row.cells.get(column))}
    n_tokens = row.integer("n_tokens") if row.cells.get("n_tokens") else None
    if n_tokens is not None and not 0 <= n_tokens <= MAX_TOKENS:
        raise RetcalError(f"{row.where}: n_tokens is {n_tokens}, which is not between 0 and {MAX_TOKENS:,}.")
    return ImportedTask(
        task_id=row.text("task_id"),
        where=row.where,
        correct=row.boolean("correct"),
        cap_contact=row.boolean("cap_contact") if row.cells.get("cap_contact") else None,
        n_tokens=n_tokens,
        **given,
    )
