"""Finding or making the screen that an imported cell belongs to."""

import json
from collections.abc import Mapping, Sequence
from os.path import commonprefix
from typing import Any

from retcal_assets.errors import RetcalError
from retcal_assets.evaluation.imports.prompts import Prompts, asks, other_prompts, reordered, tidied
from retcal_assets.evaluation.tasks.screens import (
    UNKNOWN_SKILL,
    add_screen,
    check_role,
    ids_hash,
    reserved_names,
    scored_tasks,
    task_rows,
)
from retcal_assets.hashing import digest
from retcal_assets.importers.bundle import ImportedCell, ImportedTask
from retcal_assets.names import MAX_NAME_LENGTH, listing
from retcal_assets.store import lake_tables as tables
from retcal_assets.store.catalog import Catalog
from retcal_assets.store.lake import Changes
from retcal_assets.store.records import BENCHMARK, StoredScreen
from retcal_assets.store.schema import Row
from retcal_assets.tasks import Task

SAME_PROMPTS = "the screen's"


class ScreenMatcher:
    def __init__(
        self, catalog: Catalog, changes: Changes, warnings: list[str], role: str | None, named: bool
    ) -> None:
        self._catalog = catalog
        self._changes = changes
        self._warnings = warnings
        self._role = role
        self._named = named
        self._screens: dict[str, StoredScreen] = dict(catalog.screens)
        self._reserved = reserved_names(catalog)
        self._tasks: dict[str, dict[str, Row]] = {}
        self._sources: dict[str, Mapping[str, Any]] = {}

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
        rows = None  # It stays so if the cell tells nothing new about the screen's tasks.
        if known and known.ids_sha256 and cell.tasks:
            rows = self._check_tasks(cell, known)
        elif known and known.size != cell.size:
            raise RetcalError(f"{cell.where}: screen {name} has {known.size} tasks, not {cell.size}.")
        elif cell.tasks or not known:
            rows = [_task_row(task) for task in cell.tasks or ()]
            self._sources[name] = cell.provenance
        if known and rows is None:
            if not cell.benchmark or known.suite or known.frozen:
                return known
            rows = list(self._task_rows(known).values())
        return self._add(cell, name, rows or [], known)

    def prompts_condition(self, cell: ImportedCell, screen: StoredScreen) -> dict[str, str]:
        """How a log's prompts stand to the screen's. Unlike a hash, that is alike on screens that are pooled."""
        ours = _prompts(cell)
        theirs = self._stored_prompts(screen)
        if not ours:
            return {}
        if screen.screen not in self._sources:
            self._sources[screen.screen] = prompt_source(self._catalog, screen.screen)
        differing = sorted(other_prompts(ours, theirs, cell.provenance, self._sources[screen.screen]))
        if not differing:
            return {"prompts": SAME_PROMPTS}
        message = _other_prompts_message(cell, screen, differing, ours, theirs)
        if self._cells_record_prompts(screen):
            self._warnings.append(f"{message} It pairs only with arms that were asked the same.")
        elif not _may_be_the_same(cell, differing, ours, theirs):
            # Cells that lack the condition would pair with it.
            raise RetcalError(f"{message} It cannot pair with the cells that are stored there.")
        prompts_hash = digest([ours[task] for task in differing])[:8]
        return {"prompts": f"{len(differing)} other prompts, {prompts_hash}"}

    def _cells_record_prompts(self, screen: StoredScreen) -> bool:
        for cells in self._catalog.grid.values():
            cell = cells.get(screen.screen)
            if cell and cell.answered and "prompts" not in json.loads(cell.conditions):
                return False
        return True

    def with_prefills(self, screen: StoredScreen, rows: Sequence[Row]) -> tuple[list[Row], dict[str, Task]]:
        """Completions as they are graded, and their tasks."""
        tasks = {task.task_id: task for task in scored_tasks(self._catalog, screen.screen)}
        completed = []
        for row in rows:
            prefill = tasks[row["task_id"]].prompt.prefill
            # Some servers echo the prefill, and a second marker would spoil the answer.
            completed.append({**row, "completion": prefill + row["completion"].removeprefix(prefill)})
        return completed, tasks

    def _name_by_content(self, cell: ImportedCell) -> str:
        content = ids_hash([task.task_id for task in cell.tasks]) if cell.tasks else None
        for screen in self._screens.values():
            if content and screen.ids_sha256 == content:
                if screen.screen != cell.screen:
                    self._warnings.append(
                        f"{cell.screen} has the same tasks as screen {screen.screen}, and is that screen."
                    )
                return screen.screen
        if cell.screen not in self._screens or self._named:
            return cell.screen
        # A total has no content but its task's name and its size.
        sized = suffixed(cell.screen, cell.size)
        for known in filter(None, map(self._screens.get, (cell.screen, sized))):
            same_task = f"{known.suite}:".startswith(f"{_task_suite(cell)}:")
            if same_task and known.size == cell.size and not (content and known.ids_sha256):
                return known.screen
        name = suffixed(cell.screen, content[:8] if content else cell.size)
        if not content and name in self._screens:
            raise RetcalError(f"{cell.where}: screen {name} holds another benchmark. Pass --screen NAME.")
        shuffled = reordered(_prompts(cell), self._stored_prompts(self._screens[cell.screen]))
        warning = f"{cell.where} holds other tasks than screen {cell.screen}, and does not pair with it."
        if shuffled:
            warning += (
                " Its questions look the same, with their choices shuffled: give every run one seed for that."
            )
        self._warnings.append(f"{warning} It is screen {name}.")
        return name

    def _add(
        self, cell: ImportedCell, name: str, rows: list[Row], known: StoredScreen | None
    ) -> StoredScreen:
        if known:
            role = known.role
            origin = known.origin
            suite = known.suite
            if cell.benchmark and not suite:
                suite = self._suite(cell, name)
        else:
            role = self._role or "calibration"
            origin = "import"
            suite = self._suite(cell, name)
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
            return f"{BENCHMARK}{cell.provenance.get('task', name)}" if cell.benchmark else None
        suite = _task_suite(cell)
        ids = {task.task_id for task in cell.tasks or ()}
        for screen in self._screens.values():
            if screen.kind != (suite, cell.size):
                continue
            other_ids = self._task_rows(screen).keys()
            # Where the ids are unknown, they may overlap.
            if not ids or not other_ids or not ids.isdisjoint(other_ids):
                return f"{suite}:{name}"
        return suite

    def _stored_prompts(self, screen: StoredScreen) -> Prompts:
        return {task_id: row["prompt"] for task_id, row in self._task_rows(screen).items() if row["prompt"]}

    def _task_rows(self, screen: StoredScreen) -> dict[str, Row]:
        if screen.screen not in self._tasks:
            self._tasks[screen.screen] = {row["task_id"]: row for row in task_rows(self._catalog, screen)}
        return self._tasks[screen.screen]

    def _check_tasks(self, cell: ImportedCell, screen: StoredScreen) -> list[Row] | None:
        """Require exactly the screen's tasks. Return its rows anew if the cell tells more about them."""
        stored = self._task_rows(screen)
        merged = {}
        for task in cell.tasks or ():
            if task.task_id not in stored:
                raise RetcalError(
                    f"{task.where}: task id {task.task_id!r} is unknown on screen {screen.screen}."
                )
            merged[task.task_id] = _merged_row(stored[task.task_id], task, screen.screen)
        lacking = [task_id for task_id in stored if task_id not in merged]
        if lacking:
            raise RetcalError(
                f"{cell.where}: arm {cell.arm} lacks {len(lacking)} of the {screen.size} tasks of screen "
                f"{screen.screen}: {listing(lacking, 5)}."
            )
        if not cell.suite:
            self._check_prompts(cell, screen)
        if screen.frozen or merged == stored:
            return None
        return [merged[task_id] for task_id in stored]

    def _check_prompts(self, cell: ImportedCell, screen: StoredScreen) -> None:
        """A table's ids say nothing of its questions, so another prompt makes another task."""
        ours = _prompts(cell)
        theirs = self._stored_prompts(screen)
        if screen.frozen:
            differing = [task for task in ours if task in theirs and not asks(ours[task], theirs[task])]
        else:
            ours = {task: tidied(text) for task, text in ours.items()}
            theirs = {task: tidied(text) for task, text in theirs.items()}
            differing = other_prompts(ours, theirs, {}, {})
        if differing:
            raise RetcalError(
                f"{_other_prompts_message(cell, screen, differing, ours, theirs)} They are not the same tasks, "
                "and do not pair. If they are, leave out the prompt column."
            )


def _merged_row(stored: Row, task: ImportedTask, screen: str) -> Row:
    """The stored row, with what the imported task adds. Raises if the two disagree."""
    row = dict(stored)
    if task.prompt and not row["prompt"]:
        row["prompt"] = task.prompt
    for field, value, unknown in (("skill", task.skill, UNKNOWN_SKILL), ("expected", task.expected, None)):
        if value is None or value == row[field]:
            continue
        if row[field] != unknown:
            raise RetcalError(
                f"{task.where}: task {task.task_id!r} has {field} {value!r} here but {row[field]!r} on "
                f"screen {screen}, so it is not the same task."
            )
        row[field] = value
    return row


def prompt_source(catalog: Catalog, screen: str) -> Mapping[str, Any]:
    """The provenance of the cell that brought a screen's prompts."""
    for cell in catalog.stored_cells:
        if cell.screen == screen and cell.answered:
            return dict(json.loads(cell.provenance))
    return {}


def suffixed(name: str, suffix: object) -> str:
    return f"{name[: MAX_NAME_LENGTH - 9]}-{suffix}"


def _task_suite(cell: ImportedCell) -> str:
    return f"{cell.suite}:{cell.provenance.get('task', cell.screen)}"


def _prompts(cell: ImportedCell) -> Prompts:
    return {task.task_id: task.prompt for task in cell.tasks or () if task.prompt}


def _may_be_the_same(cell: ImportedCell, differing: Sequence[str], ours: Prompts, theirs: Prompts) -> bool:
    """Of an Inspect log, format 1 kept the last user message only, which says nothing of a dialogue's opening."""
    if cell.suite != "inspect":
        return False
    return bool(cell.provenance.get("dialogue")) or all(theirs[task] in ours[task] for task in differing)


def _other_prompts_message(
    cell: ImportedCell, screen: StoredScreen, differing: Sequence[str], ours: Prompts, theirs: Prompts
) -> str:
    task = next(task for task in cell.tasks or () if task.task_id == differing[0])
    texts = [ours[task.task_id], theirs[task.task_id]]
    start = max(0, len(commonprefix(texts)) - 20)  # noqa: RUF071 (these are no paths)
    here, there = (text[start : start + 60] for text in texts)
    return (
        f"{task.where}: arm {cell.arm} has other prompts than screen {screen.screen} on {len(differing)} of "
        f"{cell.size} tasks, such as {here!r} for {there!r}."
    )


def _task_row(task: ImportedTask) -> Row:
    return {
        "task_id": task.task_id,
        "skill": task.skill or UNKNOWN_SKILL,
        "prompt": task.prompt,
        "expected": task.expected,
    }
