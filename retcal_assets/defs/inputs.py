"""The assets that a study starts from: screens, weights and imports."""

from collections import Counter

import dagster as dg

from retcal_assets.defs import partitions
from retcal_assets.defs.metadata import Result, check, columns, preview
from retcal_assets.store import lake_tables, tables
from retcal_assets.store.lake import Changes
from retcal_assets.study.arms import verify_arms
from retcal_assets.study.catalog import Catalog
from retcal_assets.study.folder import Study
from retcal_assets.study.freezing import verify_screens
from retcal_assets.study.publishing import publish
from retcal_assets.study.status import composite_rows

STORED = {"parquet", "duckdb"}


def store(context: dg.AssetExecutionContext, study: Study, changes: Changes) -> Catalog:
    with study.writing():
        study.lake.commit(changes)
    partitions.register(context.instance, study.catalog())
    publish(study)
    return study.catalog()


@dg.asset(
    group_name="inputs",
    kinds=STORED,
    description=tables.FROZEN_SCREENS.doc,
    metadata=columns(tables.FROZEN_SCREENS),
    check_specs=[
        dg.AssetCheckSpec(
            "screens_intact", asset="frozen_screens", description="Hashes match; no prompt is shared."
        )
    ],
)
def frozen_screens(
    context: dg.AssetExecutionContext, study: dg.ResourceParam[Study], pending: dg.ResourceParam[Changes]
) -> Result:
    catalog = store(context, study, pending)
    frozen = [screen for screen in catalog.screens.values() if screen.frozen]
    checked = [row["screen"] for row in pending.rows[lake_tables.SCREENS]] or [s.screen for s in frozen]
    return dg.MaterializeResult(
        metadata={
            "dagster/row_count": sum(screen.size for screen in frozen),
            "screens": preview(
                [vars(s) for s in frozen], ["screen", "role", "suite", "size", "screen_sha256"]
            ),
        },
        check_results=[check("screens_intact", verify_screens(catalog, checked))],
    )


@dg.asset(
    group_name="inputs",
    kinds=STORED,
    description=tables.AUTHENTICATED_COMPOSITES.doc,
    metadata=columns(tables.AUTHENTICATED_COMPOSITES),
    check_specs=[
        dg.AssetCheckSpec(
            "weights_unchanged", asset="authenticated_composites", description="Bytes match digests."
        ),
        dg.AssetCheckSpec(
            "digests_distinct", asset="authenticated_composites", description="No two arms are one."
        ),
    ],
)
def authenticated_composites(
    context: dg.AssetExecutionContext, study: dg.ResourceParam[Study], pending: dg.ResourceParam[Changes]
) -> Result:
    catalog = store(context, study, pending)
    # A command hashed the weights that it pins a moment ago. From the UI, all are hashed again.
    problems = (
        [] if pending else [problem for problem in verify_arms(study, catalog.pinned).values() if problem]
    )
    uses = Counter(arm.tree_sha256 for arm in catalog.pinned.values())
    twins = [
        f"{a.arm} shares the digest {a.tree_sha256[:12]}"
        for a in catalog.pinned.values()
        if uses[a.tree_sha256] > 1
    ]
    return dg.MaterializeResult(
        metadata={
            "dagster/row_count": len(catalog.pinned),
            "arms": preview(composite_rows(catalog), ["arm", "tree_sha256", "source", "revision"]),
        },
        check_results=[check("weights_unchanged", problems), check("digests_distinct", twins, warn=True)],
    )


@dg.asset(
    group_name="inputs",
    kinds=STORED,
    description="Results made elsewhere, which `retcal import` stores whole or not at all. One row of `cells` each.",
)
def imported_results(
    context: dg.AssetExecutionContext, study: dg.ResourceParam[Study], pending: dg.ResourceParam[Changes]
) -> Result:
    catalog = store(context, study, pending)
    cells = [(row["arm"], row["screen"]) for row in pending.rows[lake_tables.CELLS]]
    for asset in ("completions", "grades"):
        for event in partitions.announcements(catalog, asset, cells[: partitions.MOST_EVENTS]):
            context.log_event(event)
    imported = sum(not cell.authenticated for _, cell in catalog.cells())
    return dg.MaterializeResult(metadata={"dagster/row_count": imported, "new_cells": len(cells)})


@dg.asset(
    group_name="inputs",
    kinds=STORED,
    deps=[imported_results],
    description=tables.HISTORICAL_READINGS.doc,
    metadata=columns(tables.HISTORICAL_READINGS),
)
def historical_readings(study: dg.ResourceParam[Study]) -> Result:
    publish(study)
    return dg.MaterializeResult(metadata={"dagster/row_count": len(study.catalog().readings)})
