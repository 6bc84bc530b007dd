"""The floors that have been measured: the flips of a control against a second run of itself."""

from collections.abc import Sequence

from retcal_assets.evaluation.evidence.pairing import pair
from retcal_assets.evaluation.verdicts.verdict import Floor
from retcal_assets.stats.pairs import Differences
from retcal_assets.store.catalog import Catalog


def measured_floors(catalog: Catalog, control: str, screen_names: Sequence[str]) -> list[Floor]:
    pinned = catalog.pinned.get(control)
    if not pinned:
        return []
    screens = [catalog.screens[name] for name in screen_names if name in catalog.screens]
    floors = []
    for twin in catalog.pinned.values():
        way = twin.files.floor
        if not way or twin is pinned or twin.tree_sha256 != pinned.tree_sha256:
            continue
        by_skill: list[Differences] = []
        for screen in pair(catalog, twin.arm, control, screens).screens(catalog.config.grading.rule):
            by_skill += (screen.skills or {}).values()
        if by_skill:
            tasks, lost, gained, *_ = Differences.pooled(by_skill)
            floors.append(
                Floor(arm=twin.arm, against=control, way=way, tasks=tasks, lost=lost, gained=gained)
            )
    return floors
