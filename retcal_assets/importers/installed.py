"""Importers from plugins. Each gives rows, which are then read and checked as a table's would be."""

import json
from collections.abc import Mapping
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

from retcal_assets import registry
from retcal_assets.errors import RetcalError
from retcal_assets.files import shown
from retcal_assets.files.limits import MAX_TABLE_ROWS
from retcal_assets.importers.bundle import Bundle, ImportOptions
from retcal_assets.importers.checks import NotResultsError
from retcal_assets.importers.tabular import layouts

# A cell records the tool that made it, and retcal knows what these ones' settings mean.
_BUILT_IN = ("retcal", "lm-eval", "inspect", "lighteval", "openai-batch")


def installed_suffixes() -> tuple[str, ...]:
    suffixes: list[str] = []
    for plugin in registry.plugins("importers", _BUILT_IN).values():
        suffixes += _suffixes(plugin)
    return tuple(suffixes)


def importer_for(path: Path) -> registry.Plugin | None:
    """The plugin that recognises the file as one of its own."""
    found = []
    for plugin in registry.plugins("importers", _BUILT_IN).values():
        if not path.name.lower().endswith(_suffixes(plugin)):
            continue
        with plugin.blamed(f"failed on {shown(path)}"):
            if plugin.loaded.recognises(path):
                found.append(plugin)
    if len(found) > 1:
        raise RetcalError(
            f"{found[0]} and {found[1].name!r} of {found[1].package} both recognise {shown(path)}. "
            "Uninstall one of the two."
        )
    return found[0] if found else None


def add_results(plugin: registry.Plugin, path: Path, options: ImportOptions, bundle: Bundle) -> None:
    own = Bundle()
    with plugin.blamed(f"failed on {shown(path)}"):
        records = _records(plugin, path)
        conditions = _conditions(plugin, path)
    try:
        layouts.add_records(records, options, own)
    except NotResultsError as error:
        # It is a plain error, since a folder's file that is not results would be passed over.
        raise RetcalError(f"{plugin} gave rows that are no results. {error}") from error
    for cell in own.cells:
        bundle.cells.append(replace(cell, conditions={**conditions, **cell.conditions}))
    bundle.readings += own.readings
    bundle.warnings += own.warnings


def _suffixes(plugin: registry.Plugin) -> tuple[str, ...]:
    importer = plugin.loaded
    suffixes = getattr(importer, "SUFFIXES", None)
    has_functions = all(callable(getattr(importer, name, None)) for name in ("recognises", "read"))
    is_listed = isinstance(suffixes, list | tuple) and all(isinstance(text, str) for text in suffixes)
    if not has_functions or not is_listed or not suffixes:
        raise RetcalError(f"{plugin} must have a list of SUFFIXES, recognises(path) and read(path).")
    return tuple(suffix.lower() for suffix in suffixes)


def _records(plugin: registry.Plugin, path: Path) -> list[tuple[str, Mapping[str, object]]]:
    records: list[tuple[str, Mapping[str, object]]] = []
    # One row over the limit is enough for the table to be refused.
    for number, row in enumerate(islice(plugin.loaded.read(path), MAX_TABLE_ROWS + 1), 1):
        if not isinstance(row, Mapping) or not all(isinstance(key, str) for key in row):
            raise RetcalError(f"row {number} is not a dict of values by column name.")
        records.append((f"{shown(path)}: row {number}", dict(row)))
    if not records:
        raise RetcalError("it found no results.")
    return records


def _conditions(plugin: registry.Plugin, path: Path) -> dict[str, Any]:
    """What two models' results must share to be compared, as it will be stored."""
    given = plugin.loaded.conditions(path) if hasattr(plugin.loaded, "conditions") else {}
    return {**json.loads(json.dumps(given)), "tool": plugin.name}
