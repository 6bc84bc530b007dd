"""The grid of arms and screens, and keeping Dagster's picture of it in step with the lake.

It holds every arm and screen. Only the calibration's part of it is meant to be full: a check or a gate runs a few
arms on screens of its own, and the cells between those are no missing work.
"""

from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import NamedTuple

import dagster as dg

from retcal_assets.config import GradingRule
from retcal_assets.defs import private_dagster
from retcal_assets.defs.metadata import PARENTS, last_changed
from retcal_assets.evaluation.evidence.pairing import missing_cells
from retcal_assets.hashing import digest
from retcal_assets.scoring import GRADER_VERSION
from retcal_assets.store.catalog import Catalog
from retcal_assets.store.records import Cell
from retcal_assets.store.schema import Row

GRID = private_dagster.Grid({name: dg.DynamicPartitionsDefinition(name=name) for name in ("arm", "screen")})
CODE_VERSIONS = {"completions": "1", "grades": str(GRADER_VERSION)}
"""Of the two assets that the grid partitions."""

_MOST_RENEWED = 2000


class Place(NamedTuple):
    arm: str
    screen: str

    @classmethod
    def of(cls, partition_key: str) -> "Place":
        return cls(*partition_key.split("|"))  # No name may hold that character.

    @property
    def partition_key(self) -> dg.MultiPartitionKey:
        return dg.MultiPartitionKey(self._asdict())


def calibration_arms(catalog: Catalog) -> list[str]:
    return [arm for arm in catalog.arms if not catalog.gated_only(arm)]


def calibration_screens(catalog: Catalog) -> list[str]:
    return [name for name, screen in catalog.screens.items() if screen.role == "calibration"]


@lru_cache(maxsize=1)
def missing(catalog: Catalog) -> list[str]:
    """The calibration's cells that have no grades, in words."""
    screens = calibration_screens(catalog)
    places = []
    for arm in calibration_arms(catalog):
        places += [(arm, screen) for screen in screens if not _holds("grades", catalog.grid[arm].get(screen))]
    return missing_cells(places)


def register(instance: dg.DagsterInstance, catalog: Catalog) -> None:
    """Give the grid its rows and columns."""
    for dimension, names in (("arm", catalog.arms), ("screen", list(catalog.screens))):
        known = set(instance.get_dynamic_partitions(dimension))
        new = [name for name in names if name not in known]
        if new:
            instance.add_dynamic_partitions(dimension, new)
        for name in known.difference(names):
            instance.delete_dynamic_partition(dimension, name)


def cell_events(
    instance: dg.DagsterInstance, catalog: Catalog, asset: str, places: Iterable[Place]
) -> Iterator[dg.AssetMaterialization]:
    """An event for each of these cells that the asset holds, with its own version and what it was made from."""
    made_from = private_dagster.input_tags(instance, PARENTS[asset])
    rule = catalog.config.grading.rule
    for place in places:
        cell = catalog.grid.get(place.arm, {}).get(place.screen)
        if not cell or not _holds(asset, cell):
            continue
        values = _generation_metadata(cell) if asset == "completions" else score_metadata(cell, rule)
        values |= {"dagster/partition_row_count": cell.size, "authenticated": cell.authenticated}
        yield dg.AssetMaterialization(
            asset,
            partition=place.partition_key,
            metadata={name: value for name, value in values.items() if value is not None},
            tags=made_from | _version_tags(asset, cell, rule),
        )


def _generation_metadata(cell: Cell) -> Row:
    return {
        "load_seconds": cell.load_seconds,
        "generate_seconds": cell.generate_seconds,
        "conditions": cell.conditions,
        "provenance": cell.provenance,
    }


def score_metadata(cell: Cell, rule: GradingRule) -> Row:
    """Of a graded cell."""
    correct = cell.correct(rule) or 0
    values: Row = {"score": f"{correct:g} of {cell.size} ({correct / cell.size:.1%})", "correct": correct}
    if cell.grading:
        values |= {"unparsed": cell.grading.unparsed, "cap_contacts": cell.grading.cap_contacts}
    return values


def _version_tags(asset: str, cell: Cell, rule: GradingRule) -> dict[str, str]:
    # A cell's key is a hash of its arm's digest, its screen's hash and the settings.
    content, code_version = cell.text_sha256, CODE_VERSIONS[asset]
    if asset == "grades" and cell.grading:
        content = str(cell.grading.values(rule))
        code_version = str(cell.grading.grader_version or code_version)
    return private_dagster.version_tags(digest([cell.cell, content]), code_version)


def reconcile(instance: dg.DagsterInstance, catalog: Catalog, most: int) -> bool:
    """Tell Dagster of up to `most` cells that it does not know as they are. Say whether that was all."""
    for asset in CODE_VERSIONS:
        held = {Place(arm, cell.screen) for arm, cell in catalog.cells() if _holds(asset, cell)}
        unknown = sorted(held - _known(instance, catalog, asset, held))[:most]
        for event in cell_events(instance, catalog, asset, unknown):
            instance.report_runless_asset_event(event)
        most -= len(unknown)
        if most == 0:
            return False
    return True


def _known(instance: dg.DagsterInstance, catalog: Catalog, asset: str, held: set[Place]) -> set[Place]:
    """The cells that Dagster shows rightly."""
    known = set(map(Place.of, private_dagster.materialized_partitions(instance, asset)))
    if any(place.arm in catalog.grid and place.screen in catalog.screens for place in known - held):
        # Other settings or weights have taken these cells out, and Dagster cannot forget single partitions.
        instance.wipe_assets([dg.AssetKey(asset)])
        return set()
    # A new arm or screen makes no cell stale, though to Dagster their input has changed as a whole.
    inputs = [parent for parent in PARENTS[asset] if parent not in CODE_VERSIONS]
    changed_at = max(last_changed(instance, parent) for parent in inputs)
    if changed_at and len(held) <= _MOST_RENEWED:
        return set(map(Place.of, private_dagster.materialized_partitions(instance, asset, changed_at)))
    return known


def _holds(asset: str, cell: Cell | None) -> bool:
    return cell is not None and (asset == "completions" or cell.graded)
