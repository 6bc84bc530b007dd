"""What a study holds, as plain rows."""

import json
from collections.abc import Iterator

from retcal_assets.evaluation.verdicts.history import History
from retcal_assets.store.catalog import Catalog
from retcal_assets.store.records import PinnedArm
from retcal_assets.store.schema import Row


def composite_rows(catalog: Catalog) -> list[Row]:
    arms = [catalog.pinned[name] for name in catalog.arms if name in catalog.pinned]
    return [_composite_row(catalog, arm) for arm in arms]


def _composite_row(catalog: Catalog, arm: PinnedArm) -> Row:
    composite = arm.files
    return {
        **vars(arm),
        "source": composite.weights.source,
        "tree_sha256": None if composite.server else arm.tree_sha256,
        "model": composite.server and composite.server.model,
        "engine": catalog.setup.engine_of(arm),
        "revision": composite.weights.revision,
        "base_source": composite.base and composite.base.source,
        "base_sha256": composite.base and composite.base.sha256,
        "manifest": json.dumps([vars(file) for file in composite.weights.files]),
    }


def arm_rows(catalog: Catalog) -> list[Row]:
    pinned = {row["arm"]: row for row in composite_rows(catalog)}
    keys = ("tree_sha256", "source", "revision", "base_source", "model", "engine")
    rows = []
    for name, cells in catalog.grid.items():
        files = pinned.get(name, {})
        authenticated = bool(files.get("tree_sha256")) and all(cell.authenticated for cell in cells.values())
        row = {
            "arm": name,
            "parent": name == catalog.config.parent,
            "cells": len(cells),
            "authenticated": authenticated,
        }
        rows.append(row | {key: files.get(key) for key in keys})
    return rows


def screen_rows(catalog: Catalog) -> list[Row]:
    keys = ("screen", "role", "suite", "seed", "size", "screen_sha256")
    uses = History(catalog).uses()
    rows = []
    for screen in catalog.screens.values():
        row = {key: getattr(screen, key) for key in keys}
        row["receipt"] = json.loads(screen.receipt or "null")
        row["uses"] = uses[screen.screen]
        row["scorer"] = catalog.scorers.get(screen.screen, {}).get("scorer")
        rows.append(row)
    return rows


def cell_rows(catalog: Catalog) -> Iterator[Row]:
    """The cells that are stored, and those that the calibration lacks."""
    for arm, cells in catalog.grid.items():
        calibrated = not catalog.gated_only(arm)
        for name, screen in catalog.screens.items():
            cell = cells.get(name)
            if cell or (calibrated and screen.role == "calibration"):
                state = "missing"
                if cell:
                    state = "done" if cell.graded else "ungraded"
                yield {
                    "arm": arm,
                    "screen": name,
                    "state": state,
                    "correct": cell and cell.correct(catalog.config.grading.rule),
                    "size": screen.size,
                    "authenticated": cell and cell.authenticated,
                }
