"""Runs of one task under different limits. Each keeps its screen, and a longer one also joins the shorter's."""

import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import fields, replace

from retcal_assets.evaluation.imports.matching import SAME_PROMPTS, prompt_source, suffixed
from retcal_assets.evaluation.imports.prompts import TEMPLATE_KEYS
from retcal_assets.evaluation.tasks.screens import task_rows
from retcal_assets.importers.bundle import ImportedCell, ImportedTask
from retcal_assets.store import lake_tables as tables
from retcal_assets.store.catalog import Catalog
from retcal_assets.store.records import Cell

Ids = frozenset[str]


def with_shared_tasks(
    cells: Sequence[ImportedCell], catalog: Catalog, role: str | None, warnings: list[str]
) -> list[ImportedCell]:
    families: defaultdict[tuple[str | None, object], list[ImportedCell]] = defaultdict(list)
    for cell in cells:
        families[cell.suite if cell.tasks else None, cell.provenance.get("task")].append(cell)
    stored: defaultdict[tuple[str | None, object], list[Cell]] = defaultdict(list)
    for _, known in catalog.cells() if any(tool for tool, _ in families) else ():
        if known.grading and role in (None, catalog.screens[known.screen].role):
            stored[json.loads(known.conditions).get("tool"), json.loads(known.provenance).get("task")].append(
                known
            )
    return [
        cell
        for key, runs in families.items()
        for cell in (_shared(runs, stored[key], catalog, warnings) if key[0] else runs)
    ]


def _shared(
    runs: list[ImportedCell], stored: list[Cell], catalog: Catalog, warnings: list[str]
) -> list[ImportedCell]:
    if len({cell.size for cell in runs} | {cell.size for cell in stored}) == 1:
        return runs
    ids_of = {}
    for name in {cell.screen for cell in stored}:
        ids_of[name] = frozenset(row["task_id"] for row in task_rows(catalog, catalog.screens[name]))
    new = [(frozenset(task.task_id for task in run.tasks or ()), run) for run in runs]
    old = [(ids_of[cell.screen], cell) for cell in stored]
    arms: defaultdict[Ids, set[str]] = defaultdict(set)
    for ids, arm in [(ids, run.arm) for ids, run in new] + [(ids, cell.arm) for ids, cell in old]:
        arms[ids].add(arm)
    names = {ids: name for name, ids in ids_of.items()}

    def preference(ids: Ids) -> tuple[bool, bool, int]:
        answered = set().union(*(arms[other] for other in arms if ids <= other))
        return len(answered) > 1, catalog.config.parent in answered, len(ids)

    # The task's own name goes to the most tasks that the parent shares with another arm.
    task = runs[0].screen
    named = None if task in catalog.screens else max(arms, key=preference)
    for ids in [ids for ids in arms if ids not in names and any(ids < o or o < ids for o in arms)]:
        names[ids] = task if ids == named else suffixed(task, len(ids))
        if ids != named:
            warnings.append(
                f"{task} was run under several limits. Its runs of {len(ids)} tasks are screen {names[ids]}."
            )
    cells = [run if ids in ids_of.values() else replace(run, screen=names.get(ids, task)) for ids, run in new]
    cuts, fresh = [], {ids for ids, _ in new}
    for shorter in arms:
        longer = [run for ids, run in new if shorter < ids and run.arm not in arms[shorter]]
        # Nothing is known of the prompts of a stored cell that was not asked what its screen holds.
        longer += [
            _reread(cell, catalog)
            for ids, cell in (old if shorter in fresh else ())
            if shorter < ids and cell.arm not in arms[shorter]
            if json.loads(cell.conditions).get("prompts", SAME_PROMPTS) == SAME_PROMPTS
        ]
        longest = {run.arm: run for run in sorted(longer, key=lambda run: run.size)}
        cuts += [_cut(run, shorter, names[shorter]) for run in longest.values()]
    return cells + cuts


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
    tasks = tuple(
        ImportedTask(
            **{field.name: row.get(field.name) for field in fields(ImportedTask)}  # type: ignore[arg-type]
            | {"where": where, "correct": row["strict_correct"]}
        )
        for row in rows.values()
    )
    conditions, source = json.loads(cell.conditions), prompt_source(catalog, cell.screen)
    provenance = {
        key: value for key, value in json.loads(cell.provenance).items() if key not in TEMPLATE_KEYS
    }
    provenance |= {key: source[key] for key in TEMPLATE_KEYS if key in source}
    return ImportedCell(
        cell.arm,
        cell.screen,
        where,
        cell.size,
        tasks=tasks,
        suite=conditions["tool"],
        conditions=conditions,
        provenance=provenance,
    )
