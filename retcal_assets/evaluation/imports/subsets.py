"""Runs of one task under different limits. Each keeps its screen, and a longer one also joins the shorter's."""

import json
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import fields, replace
from typing import Any

from retcal_assets.evaluation.imports.matching import SAME_PROMPTS, prompt_source, suffixed
from retcal_assets.evaluation.imports.prompts import TEMPLATE_KEYS
from retcal_assets.evaluation.tasks.screens import task_rows
from retcal_assets.importers.bundle import ImportedCell, ImportedTask
from retcal_assets.store import lake_tables as tables
from retcal_assets.store.catalog import Catalog
from retcal_assets.store.records import Cell

Ids = frozenset[str]
_Benchmark = tuple[str | None, object]
"""A tool, and its name for a task. The tool is None for results that cannot be cut, such as totals."""


def with_shared_tasks(
    cells: Sequence[ImportedCell], catalog: Catalog, role: str | None, warnings: list[str]
) -> list[ImportedCell]:
    """The cells, and copies of longer runs that are cut to the tasks of shorter ones."""
    imported: defaultdict[_Benchmark, list[ImportedCell]] = defaultdict(list)
    for cell in cells:
        tool = cell.suite if cell.tasks else None
        imported[tool, cell.provenance.get("task")].append(cell)
    has_logs = any(tool for tool, _ in imported)
    stored = _stored_runs(catalog, role) if has_logs else {}
    result = []
    for (tool, task), runs in imported.items():
        if tool:
            result += _shared(runs, stored.get((tool, task), []), catalog, warnings)
        else:
            result += runs
    return result


def _stored_runs(catalog: Catalog, role: str | None) -> dict[_Benchmark, list[Cell]]:
    stored: defaultdict[_Benchmark, list[Cell]] = defaultdict(list)
    for _, cell in catalog.cells():
        if cell.grading and role in (None, catalog.screens[cell.screen].role):
            tool = json.loads(cell.conditions).get("tool")
            task = json.loads(cell.provenance).get("task")
            stored[tool, task].append(cell)
    return stored


def _shared(
    runs: list[ImportedCell], stored: list[Cell], catalog: Catalog, warnings: list[str]
) -> list[ImportedCell]:
    """For the runs of one benchmark. Each set of task ids is a screen."""
    sizes = {run.size for run in runs} | {cell.size for cell in stored}
    if len(sizes) == 1:
        return runs
    stored_ids = {}
    for name in {cell.screen for cell in stored}:
        stored_ids[name] = frozenset(row["task_id"] for row in task_rows(catalog, catalog.screens[name]))
    arms: defaultdict[Ids, set[str]] = defaultdict(set)
    for run in runs:
        arms[_ids(run)].add(run.arm)
    for cell in stored:
        arms[stored_ids[cell.screen]].add(cell.arm)

    task = runs[0].screen
    stored_names = {ids: name for name, ids in stored_ids.items()}
    new_names = _name_new_screens(task, arms, stored_names.keys(), catalog, warnings)
    names = stored_names | new_names
    cells = []
    for run in runs:
        ids = _ids(run)
        cells.append(run if ids in stored_names else replace(run, screen=names.get(ids, task)))

    imported_ids = [_ids(run) for run in runs]
    for shorter, answered_by in arms.items():
        longer = [run for run in runs if run.arm not in answered_by and shorter < _ids(run)]
        if shorter in imported_ids:
            others = [cell for cell in stored if cell.arm not in answered_by and _has_screens_prompts(cell)]
            longer += [_reread(cell, catalog) for cell in others if shorter < stored_ids[cell.screen]]
        longest_by_arm = {run.arm: run for run in sorted(longer, key=lambda run: run.size)}
        cells += [_cut(run, shorter, names[shorter]) for run in longest_by_arm.values()]
    return cells


def _name_new_screens(
    task: str, arms: Mapping[Ids, set[str]], stored: Collection[Ids], catalog: Catalog, warnings: list[str]
) -> dict[Ids, str]:
    """Of the new sets of ids that hold another, or are held by one. `arms` are those that answered each set."""

    def preference(ids: Ids) -> tuple[bool, bool, int]:
        answered_by: set[str] = set()
        for other in arms:
            if ids <= other:
                answered_by |= arms[other]
        return len(answered_by) > 1, catalog.config.parent in answered_by, len(ids)

    # The task's own name goes to the most tasks that the parent shares with another arm.
    preferred = None if task in catalog.screens else max(arms, key=preference)
    names = {}
    for ids in arms:
        is_nested = any(ids < other or other < ids for other in arms)
        if ids in stored or not is_nested:
            continue
        if ids == preferred:
            names[ids] = task
        else:
            names[ids] = suffixed(task, len(ids))
            warnings.append(
                f"{task} was run under several limits. Its runs of {len(ids)} tasks are screen {names[ids]}."
            )
    return names


def _ids(run: ImportedCell) -> Ids:
    return frozenset(task.task_id for task in run.tasks or ())


def _has_screens_prompts(cell: Cell) -> bool:
    """Nothing is known of the prompts of a stored cell that was not asked what its screen holds."""
    return bool(json.loads(cell.conditions).get("prompts", SAME_PROMPTS) == SAME_PROMPTS)


def _cut(run: ImportedCell, ids: Ids, screen: str) -> ImportedCell:
    tasks = tuple(task for task in run.tasks or () if task.task_id in ids)
    provenance = {"cut_from": run.size, **run.provenance}
    return replace(run, screen=screen, size=len(tasks), tasks=tasks, provenance=provenance)


def _reread(cell: Cell, catalog: Catalog) -> ImportedCell:
    """A stored cell as its log gave it. Its prompts are the screen's, and so is their chat template."""
    assert cell.grading
    rows = {row["task_id"]: row for row in task_rows(catalog, catalog.screens[cell.screen])}
    for table, batch in ((tables.GRADES, cell.grading.batch), (tables.COMPLETIONS, cell.batch)):
        for row in catalog.lake.read(table, batch).filter(cell=cell.cell).to_dicts():
            rows[row["task_id"]] |= row
    where = f"the stored cell of {cell.arm} on screen {cell.screen}"
    tasks = []
    for row in rows.values():
        values: dict[str, Any] = {field.name: row.get(field.name) for field in fields(ImportedTask)}
        values.update(where=where, correct=row["strict_correct"])
        tasks.append(ImportedTask(**values))
    conditions = json.loads(cell.conditions)
    provenance = json.loads(cell.provenance)
    source = prompt_source(catalog, cell.screen)
    for key in TEMPLATE_KEYS:
        provenance.pop(key, None)
        if key in source:
            provenance[key] = source[key]
    return ImportedCell(
        cell.arm,
        cell.screen,
        where,
        cell.size,
        tasks=tuple(tasks),
        suite=conditions["tool"],
        conditions=conditions,
        provenance=provenance,
    )
