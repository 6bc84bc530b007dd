"""The arm by screen grid, and keeping Dagster's picture of it in step with the lake."""

from collections.abc import Iterable, Sequence
from typing import Any

import dagster as dg

from retcal_assets.study.catalog import Catalog
from retcal_assets.study.records import Cell

ARMS = dg.DynamicPartitionsDefinition(name="arm")
SCREENS = dg.DynamicPartitionsDefinition(name="screen")
GRID = dg.MultiPartitionsDefinition({"arm": ARMS, "screen": SCREENS})

MOST_EVENTS = 50
"""Cells announced to Dagster at one time. The `catch_up` sensor announces the rest of a large import."""


def register(instance: dg.DagsterInstance, catalog: Catalog) -> None:
    for dimension, names in (("arm", catalog.arms), ("screen", list(catalog.screens))):
        known = set(instance.get_dynamic_partitions(dimension))
        if new := [name for name in names if name not in known]:
            instance.add_dynamic_partitions(dimension, new)


def cell_key(arm: str, screen: str) -> dg.MultiPartitionKey:
    return dg.MultiPartitionKey({"arm": arm, "screen": screen})


def range_tags(instance: dg.DagsterInstance, arm: str, screens: Sequence[str]) -> dict[str, str]:
    """Tags for one run over these cells. A range follows the order in which screens were registered."""
    wanted = set(screens)
    ordered = [name for name in instance.get_dynamic_partitions("screen") if name in wanted]
    return {
        "dagster/asset_partition_range_start": cell_key(arm, ordered[0]),
        "dagster/asset_partition_range_end": cell_key(arm, ordered[-1]),
    }


def targeted_cells(context: dg.AssetExecutionContext) -> list[tuple[str, str]]:
    keys = (GRID.get_partition_key_from_str(key).keys_by_dimension for key in context.partition_keys)
    return [(key["arm"], key["screen"]) for key in keys]


def cell_metadata(catalog: Catalog, asset: str, cell: Cell) -> dict[str, Any]:
    values: dict[str, Any] = {"dagster/partition_row_count": cell.size, "authenticated": cell.authenticated}
    if asset == "grades":
        values["correct"] = cell.correct(catalog.config.grading.rule)
        if cell.grading:
            values |= {"unparsed": cell.grading.unparsed, "cap_contacts": cell.grading.cap_contacts}
    else:
        values |= {
            "load_seconds": cell.load_seconds,
            "generate_seconds": cell.generate_seconds,
            "conditions": cell.conditions,
            "provenance": cell.provenance,
        }
    return {name: value for name, value in values.items() if value is not None}


def has_cell(asset: str, cell: Cell | None) -> bool:
    if cell is None:
        return False
    return cell.correct("strict") is not None if asset == "grades" else True


def announcements(
    catalog: Catalog, asset: str, cells: Iterable[tuple[str, str]]
) -> list[dg.AssetMaterialization]:
    """An event for each of these cells that the lake holds."""
    return [
        dg.AssetMaterialization(
            asset, partition=cell_key(arm, screen), metadata=cell_metadata(catalog, asset, cell)
        )
        for arm, screen in cells
        if (cell := catalog.grid.get(arm, {}).get(screen)) and has_cell(asset, cell)
    ]
