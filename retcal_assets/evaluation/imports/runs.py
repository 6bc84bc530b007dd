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
                content = [
                    (c.screen, c.correct, [(t.correct, t.score, t.completion) for t in c.tasks or ()])
                    for c in bundle.cells
                ]
                name = suffixed(name, digest(content)[:8])
            names.append(name)
            together.cells += [replace(cell, arm=name) for cell in bundle.cells]
            together.warnings += bundle.warnings
        return names, Import(study, batch, together, None, screen_named=False)


def shared_screens(catalog: Catalog, arm: str, parent: str) -> list[str]:
    """For each of the parent's benchmarks, the screens on which the two share the most tasks."""
    tasks: dict[str, list[str]] = {}
    for name, cell in catalog.grid[parent].items():
        shared = tasks.setdefault(json.loads(cell.provenance).get("task", name), [])
        if name in catalog.grid[arm]:
            shared.append(name)
    if lacking := [task for task, names in tasks.items() if not names]:
        raise RetcalError(
            f"{arm} has no results on the same tasks as {parent} for {listing(lacking)}, and a missing benchmark is no "
            "pass. Run it, or choose the others with `retcal gate --screen`."
        )
    largest = (max((catalog.screens[name].size for name in names), default=0) for names in tasks.values())
    return [
        name
        for names, size in zip(tasks.values(), largest, strict=True)
        for name in names
        if catalog.screens[name].size == size
    ]


def _is_stored(study: Study, bundle: Bundle) -> bool:
    """Whether the arm of that name has these very results, and no others."""
    with suppress(RetcalError):
        trial = Import(study, Changes(), bundle, None, screen_named=False)
        own = study.catalog().grid[bundle.cells[0].arm].values()
        tasks = {json.loads(cell.provenance).get("task", cell.screen) for cell in own}
        return not trial.added and tasks <= {
            cell.provenance.get("task", cell.screen) for cell in bundle.cells
        }
    return False
