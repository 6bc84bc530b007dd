"""The calibration's grid of arms and screens, and keeping Dagster's picture of it in step with the lake."""

from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Any

import dagster as dg
from dagster._core.definitions import data_version as versions

from retcal_assets.defs.metadata import last_reported
from retcal_assets.evaluation.evidence.pairing import missing_cells
from retcal_assets.hashing import digest
from retcal_assets.scoring import GRADER_VERSION
from retcal_assets.store.catalog import Catalog
from retcal_assets.store.records import Cell


class _Grid(dg.MultiPartitionsDefinition):
    def get_tags_for_partition_key(self, partition_key: str) -> dict[str, str]:
        """Dagster copies a backfill's first arm and screen tags to all its runs, which then run that cell alone."""
        return {"dagster/partition": partition_key}


GRID = _Grid({name: dg.DynamicPartitionsDefinition(name=name) for name in ("arm", "screen")})
PARENTS = {
    "completions": ["frozen_screens", "authenticated_composites"],
    "grades": ["completions", "imported_results"],
}
CODE_VERSIONS = {"completions": "1", "grades": str(GRADER_VERSION)}

_RENEWED_CELLS = 2000
Place = tuple[str, str]


def dimensions(catalog: Catalog) -> tuple[list[str], list[str]]:
    """Gates' screens and the arms that were only gated are no part of it, so nothing of theirs is missing."""
    arms = [arm for arm in catalog.arms if not catalog.gated_only(arm)]
    return arms, [name for name, screen in catalog.screens.items() if screen.role == "calibration"]


def cell_key(arm: str, screen: str) -> dg.MultiPartitionKey:
    return dg.MultiPartitionKey({"arm": arm, "screen": screen})


def register(instance: dg.DagsterInstance, catalog: Catalog) -> None:
    """Give the grid its rows and columns, and bring `grid_complete` up to date."""
    arms, screens = dimensions(catalog)
    for dimension, names in (("arm", arms), ("screen", screens)):
        known = set(instance.get_dynamic_partitions(dimension))
        if new := [name for name in names if name not in known]:
            instance.add_dynamic_partitions(dimension, new)
        for name in known.difference(names):
            instance.delete_dynamic_partition(dimension, name)
    problems = "\n".join(missing(catalog)[:50])
    if last_reported(instance, "pooled_readout", "grid_complete", "problems") not in (None, problems):
        evaluation = dg.AssetCheckEvaluation(
            dg.AssetKey("pooled_readout"),
            "grid_complete",
            passed=not problems,
            metadata={"problems": problems},
            severity=dg.AssetCheckSeverity.WARN,
        )
        instance.report_runless_asset_event(evaluation)


@lru_cache(maxsize=1)
def missing(catalog: Catalog) -> list[str]:
    arms, screens = dimensions(catalog)
    cells = ((arm, screen, catalog.grid[arm].get(screen)) for arm in arms for screen in screens)
    return missing_cells((arm, screen) for arm, screen, cell in cells if not _has("grades", cell))


def announcements(
    instance: dg.DagsterInstance, catalog: Catalog, asset: str, places: Iterable[Place]
) -> Iterator[dg.AssetMaterialization]:
    """An event for each of these cells that the grid holds, with its own data version and what it was made from."""
    tags = {versions.DATA_VERSION_IS_USER_PROVIDED_TAG: "true"}
    for parent in map(dg.AssetKey, PARENTS[asset]):
        record = instance.get_latest_data_version_record(parent, is_source=False)
        version = record and versions.extract_data_version_from_entry(record.event_log_entry)
        tags[versions.get_input_data_version_tag(parent)] = (version or versions.DEFAULT_DATA_VERSION).value
        tags[versions.get_input_event_pointer_tag(parent)] = str(record.storage_id) if record else "NULL"
    arms, screens = map(set, dimensions(catalog))
    rule = catalog.config.grading.rule
    for arm, screen in places:
        if (
            arm in arms
            and screen in screens
            and (cell := catalog.grid[arm].get(screen))
            and _has(asset, cell)
        ):
            # A cell's key is a hash of its arm's digest, its screen's hash and the settings.
            version_of, code = [cell.cell, cell.text_sha256], CODE_VERSIONS[asset]
            values: dict[str, Any] = {
                "dagster/partition_row_count": cell.size,
                "authenticated": cell.authenticated,
            }
            if asset == "completions":
                values |= {
                    k: getattr(cell, k)
                    for k in ("load_seconds", "generate_seconds", "conditions", "provenance")
                }
            else:
                values["correct"] = cell.correct(rule)
                if grading := cell.grading:
                    version_of, code = (
                        [cell.cell, str(grading.values(rule))],
                        str(grading.grader_version or code),
                    )
                    values |= {"unparsed": grading.unparsed, "cap_contacts": grading.cap_contacts}
            yield dg.AssetMaterialization(
                asset,
                partition=cell_key(arm, screen),
                metadata={name: value for name, value in values.items() if value is not None},
                tags=tags | {versions.DATA_VERSION_TAG: digest(version_of), versions.CODE_VERSION_TAG: code},
            )


def reconcile(instance: dg.DagsterInstance, catalog: Catalog, most: int) -> bool:
    """Tell Dagster of up to `most` cells that it does not know as they are. Say whether it knew them all."""
    arms, screens = dimensions(catalog)
    places = {f"{arm}|{screen}": (arm, screen) for arm in arms for screen in screens}
    for asset in map(dg.AssetKey, PARENTS):
        held = {
            key for key, (arm, screen) in places.items() if _has(asset.path[0], catalog.grid[arm].get(screen))
        }
        known = instance.get_materialized_partitions(asset)
        if (known & places.keys()) - held:
            # Other settings or weights have taken these cells out, and Dagster cannot forget single partitions.
            instance.wipe_assets([asset])
            known = set()
        if len(held) <= _RENEWED_CELLS:
            # A new arm or screen makes no cell stale, though to Dagster their input has changed as a whole.
            inputs = [dg.AssetKey(name) for name in PARENTS[asset.path[0]] if name not in PARENTS]
            records = filter(
                None, (instance.get_latest_data_version_record(key, is_source=False) for key in inputs)
            )
            if cursor := max((record.storage_id for record in records), default=None):
                known &= instance.get_materialized_partitions(asset, after_cursor=cursor)
        if unknown := sorted(held - known)[:most]:
            for event in announcements(instance, catalog, asset.path[0], map(places.__getitem__, unknown)):
                instance.report_runless_asset_event(event)
            if (most := most - len(unknown)) == 0:
                return False
    return True


def _has(asset: str, cell: Cell | None) -> bool:
    return cell is not None and (asset == "completions" or cell.graded)
