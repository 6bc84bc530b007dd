"""What a study holds, as plain rows."""

import json

from retcal_assets.arms import Composite
from retcal_assets.store.catalog import Catalog
from retcal_assets.store.schema import Row


def composite_rows(catalog: Catalog) -> list[Row]:
    rows = []
    for arm in (catalog.pinned[name] for name in catalog.arms if name in catalog.pinned):
        composite = Composite.from_json(arm.composite)
        rows.append(
            {
                "arm": arm.arm,
                "tree_sha256": arm.tree_sha256,
                "source": composite.weights.source,
                "revision": composite.weights.revision,
                "base_source": composite.base and composite.base.source,
                "base_sha256": composite.base and composite.base.sha256,
                "manifest": json.dumps([vars(file) for file in composite.weights.files]),
                "created_at": arm.created_at,
            }
        )
    return rows


def arm_rows(catalog: Catalog) -> list[Row]:
    pinned = {row["arm"]: row for row in composite_rows(catalog)}
    return [
        {
            "arm": name,
            "parent": name == catalog.config.parent,
            "cells": len(cells),
            "authenticated": name in pinned and all(cell.authenticated for cell in cells.values()),
            **{
                key: pinned.get(name, {}).get(key)
                for key in ("tree_sha256", "source", "revision", "base_source")
            },
        }
        for name, cells in catalog.grid.items()
    ]


def screen_rows(catalog: Catalog) -> list[Row]:
    return [
        {
            **{
                key: getattr(screen, key)
                for key in ("screen", "role", "suite", "seed", "size", "screen_sha256")
            },
            "receipt": screen.receipt and json.loads(screen.receipt),
        }
        for screen in catalog.screens.values()
    ]


def cell_rows(catalog: Catalog) -> list[Row]:
    """The cells that are stored, and those that the calibration lacks."""
    rule, rows = catalog.config.grading.rule, []
    for arm, cells in catalog.grid.items():
        calibrated = not catalog.gated_only(arm)
        for name, screen in catalog.screens.items():
            cell = cells.get(name)
            if cell or (calibrated and screen.role == "calibration"):
                correct = cell and cell.correct(rule)
                state = "missing" if not cell else "ungraded" if correct is None else "done"
                rows.append(
                    {
                        "arm": arm,
                        "screen": name,
                        "state": state,
                        "correct": correct,
                        "size": screen.size,
                        "authenticated": cell and cell.authenticated,
                    }
                )
    return rows
