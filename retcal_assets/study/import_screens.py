"""Finding or making the screen that an imported cell belongs to."""

from collections.abc import Sequence

from retcal_assets.errors import RetcalError
from retcal_assets.importers.bundle import ImportedCell, ImportedTask
from retcal_assets.names import MAX_NAME_LENGTH, listing
from retcal_assets.store import lake_tables as tables
from retcal_assets.store.lake import Changes
from retcal_assets.store.schema import Row
from retcal_assets.study.catalog import Catalog
from retcal_assets.study.freezing import (
    UNKNOWN_SKILL,
    add_screen,
    check_role,
    frozen_tasks,
    ids_hash,
    reserved_names,
    task_rows,
)
from retcal_assets.study.records import StoredScreen


class ScreenMatcher:
    def __init__(
        self, catalog: Catalog, changes: Changes, warnings: list[str], role: str | None, named: bool
    ) -> None:
        self._catalog, self._changes, self._warnings = catalog, changes, warnings
        self._role, self._named = role, named
        self._screens: dict[str, StoredScreen] = dict(catalog.screens)
        self._reserved = reserved_names(catalog)
        self._tasks: dict[str, dict[str, Row]] = {}

    def match(self, cell: ImportedCell) -> StoredScreen:
        name = self._name_by_content(cell) if cell.suite else cell.screen
        known = self._screens.get(name)
        check_role(known, self._role, cell.where)
        if not known and name in self._reserved:
            raise RetcalError(f"{cell.where}: screen {name} belongs to a gate. Choose another name.")
        if cell.tasks and cell.tasks[0].correct is None and not (known and known.frozen):
            raise RetcalError(
                f"{cell.where}: completions are graded against a frozen screen, and screen {name} is not one. "
                "Freeze its tasks with `retcal screen add` first."
            )
        if known and known.ids_sha256 and cell.tasks:
            learnt = self._check_tasks(cell, known)
            return self._add(cell, name, learnt, known) if learnt else known
        if known and known.size != cell.size:
            raise RetcalError(f"{cell.where}: screen {name} has {known.size} tasks, not {cell.size}.")
        if known and not cell.tasks:
            return known
        return self._add(cell, name, [_task_row(task) for task in cell.tasks or ()], known)

    def with_prefills(self, screen: StoredScreen, rows: Sequence[Row]) -> tuple[list[Row], dict[str, str]]:
        """Completions as they are graded, and the expected answers."""
        tasks = {task.task_id: task for task in frozen_tasks(self._catalog, screen.screen)}
        completed = []
        for row in rows:
            prefill, text = tasks[row["task_id"]].prompt.prefill, row["completion"]
            # Some servers echo the prefill, and a second marker would spoil the answer.
            completed.append({**row, "completion": text if text.startswith(prefill) else prefill + text})
        return completed, {task_id: task.expected for task_id, task in tasks.items()}

    def _name_by_content(self, cell: ImportedCell) -> str:
        content = ids_hash([task.task_id for task in cell.tasks or ()])
        for screen in self._screens.values():
            if screen.ids_sha256 == content:
                if screen.screen != cell.screen:
                    self._warnings.append(
                        f"{cell.screen} has the same tasks as screen {screen.screen}, and is that screen."
                    )
                return screen.screen
        if cell.screen not in self._screens or self._named:
            return cell.screen
        name = f"{cell.screen[: MAX_NAME_LENGTH - 9]}-{content[:8]}"
        self._warnings.append(
            f"{cell.where} holds other tasks than screen {cell.screen}, and does not pair with it. "
            f"It is screen {name}."
        )
        return name

    def _add(
        self, cell: ImportedCell, name: str, rows: list[Row], known: StoredScreen | None
    ) -> StoredScreen:
        role = known.role if known else self._role or "calibration"
        suite = known.suite if known else self._suite(cell, name)
        origin = known.origin if known else "import"
        if known and not known.batch:
            # This import added the screen itself, and now knows more about it.
            for table in (tables.SCREENS, tables.TASKS):
                self._changes.rows[table] = [
                    row for row in self._changes.rows[table] if row["screen"] != name
                ]
        self._screens[name] = add_screen(self._changes, name, rows or cell.size, role, origin, suite)
        self._tasks[name] = {row["task_id"]: row for row in rows}
        return self._screens[name]

    def _suite(self, cell: ImportedCell, name: str) -> str | None:
        """Parts of one benchmark are pooled as screens, unless that would count a task twice."""
        if not cell.suite:
            return f"benchmark:{name}" if cell.benchmark else None
        suite = f"{cell.suite}:{cell.provenance.get('task', cell.screen)}"
        ids = {task.task_id for task in cell.tasks or ()}
        siblings = [screen for screen in self._screens.values() if screen.kind == (suite, cell.size)]
        return (
            f"{suite}:{name}" if any(ids & self._task_rows(screen).keys() for screen in siblings) else suite
        )

    def _task_rows(self, screen: StoredScreen) -> dict[str, Row]:
        if screen.screen not in self._tasks:
            self._tasks[screen.screen] = {row["task_id"]: row for row in task_rows(self._catalog, screen)}
        return self._tasks[screen.screen]

    def _check_tasks(self, cell: ImportedCell, screen: StoredScreen) -> list[Row] | None:
        """Require exactly the screen's tasks. Return its rows anew if the cell tells more about them."""
        stored, learnt, news = self._task_rows(screen), {}, False
        for task in cell.tasks or ():
            if task.task_id not in stored:
                raise RetcalError(
                    f"{task.where}: task id {task.task_id!r} is unknown on screen {screen.screen}."
                )
            row = learnt[task.task_id] = dict(stored[task.task_id])
            for field, value, unknown in (
                ("skill", task.skill, UNKNOWN_SKILL),
                ("expected", task.expected, None),
            ):
                if value is None or value == row[field]:
                    continue
                if row[field] != unknown:
                    raise RetcalError(
                        f"{task.where}: task {task.task_id!r} has {field} {value!r} here but {row[field]!r} on "
                        f"screen {screen.screen}, so it is not the same task."
                    )
                row[field], news = value, True
        if lacking := [task_id for task_id in stored if task_id not in learnt]:
            raise RetcalError(
                f"{cell.where}: arm {cell.arm} lacks {len(lacking)} of the {screen.size} tasks of screen "
                f"{screen.screen}: {listing(lacking, 5)}."
            )
        return [learnt[task_id] for task_id in stored] if news and not screen.frozen else None


def _task_row(task: ImportedTask) -> Row:
    return {
        "task_id": task.task_id,
        "skill": task.skill or UNKNOWN_SKILL,
        "prompt": task.prompt,
        "expected": task.expected,
    }
