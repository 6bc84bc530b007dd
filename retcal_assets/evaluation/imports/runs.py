"""Folders of logs as `check` takes them: each is one arm, and the benchmarks are those of the parent."""

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from retcal_assets.errors import RetcalError, blamed_on
from retcal_assets.evaluation.imports.fitting import Import
from retcal_assets.evaluation.imports.matching import suffixed
from retcal_assets.evaluation.sources import source_name
from retcal_assets.hashing import digest
from retcal_assets.importers import read_results
from retcal_assets.importers.bundle import Bundle, ImportOptions
from retcal_assets.names import listing
from retcal_assets.store.catalog import Catalog
from retcal_assets.store.lake import Changes
from retcal_assets.store.study import Study


def import_runs(study: Study, sources: Sequence[str], options: ImportOptions) -> tuple[list[str], Import]:
    """Store them all or none, and name their arms."""
    names: list[str] = []
    together = Bundle()
    with study.writing() as (catalog, batch):
        for source in sources:
            path = Path(source).expanduser()
            name = source_name(source)
            with blamed_on(name):
                bundle = read_results([path], replace(options, arm=name, first_scoring=True))
            if name in names or (name in catalog.grid and not _is_stored(study, bundle)):
                name = suffixed(name, _results_hash(bundle)[:8])
            names.append(name)
            together.cells += [replace(cell, arm=name) for cell in bundle.cells]
            together.warnings += bundle.warnings
        return names, Import(study, batch, together, None, screen_named=False)


def _results_hash(bundle: Bundle) -> str:
    content = []
    for cell in bundle.cells:
        results = [(task.correct, task.score, task.completion) for task in cell.tasks or ()]
        content.append((cell.screen, cell.correct, results))
    return digest(content)


def shared_screens(catalog: Catalog, arm: str, parent: str) -> list[str]:
    """For each of the parent's benchmarks, the screens on which the two share the most tasks."""
    tasks: dict[str, list[str]] = {}
    for name, cell in catalog.grid[parent].items():
        task = json.loads(cell.provenance).get("task", name)
        shared = tasks.setdefault(task, [])
        if name in catalog.grid[arm]:
            shared.append(name)
    lacking = [task for task in tasks if not tasks[task]]
    if lacking:
        raise RetcalError(
            f"{arm} has no results on the same tasks as {parent} for {listing(lacking)}, and a missing benchmark is no "
            "pass. Run it, or choose the others with `retcal gate --screen`."
        )
    screens = []
    for names in tasks.values():
        largest = max(catalog.screens[name].size for name in names)
        screens += [name for name in names if catalog.screens[name].size == largest]
    return screens


def _is_stored(study: Study, bundle: Bundle) -> bool:
    """Whether the arm of that name has these very results, and no others."""
    with suppress(RetcalError):
        trial = Import(study, Changes(), bundle, None, screen_named=False)
        own = study.catalog().grid[bundle.cells[0].arm].values()
        stored_tasks = {json.loads(cell.provenance).get("task", cell.screen) for cell in own}
        given_tasks = {cell.provenance.get("task", cell.screen) for cell in bundle.cells}
        return not trial.added and stored_tasks <= given_tasks
    return False
