"""The assets that are partitioned by arm and screen. A run names its cells by partition, by config, or not at all."""

import logging
import warnings
from collections.abc import Sequence
from typing import Any

import dagster as dg
from pydantic import Field

from retcal_assets.defs import grid
from retcal_assets.defs.metadata import Events, check, checks, result, stored_as
from retcal_assets.defs.runs import POOL, cancellable
from retcal_assets.errors import RetcalError
from retcal_assets.evaluation.running.arms import renew_visits
from retcal_assets.evaluation.running.cells import Work, fill, pending_work, raise_failures
from retcal_assets.evaluation.running.grades import grade_cells, unanswered
from retcal_assets.names import listing
from retcal_assets.store import warehouse_tables as tables
from retcal_assets.store.study import Study

warnings.filterwarnings("ignore", "Parameter `backfill_policy`", dg.BetaWarning)

log = logging.getLogger(__name__)

_MOST_IMPORTED = 50
"""Imported cells that a run tells Dagster of. The `catch_up` sensor tells of the rest."""


class CellChoice(dg.Config):
    arms: list[str] = Field(
        default=[], description="Only these arms. By default, all but those pinned only to be gated."
    )
    screens: list[str] = Field(default=[], description="Only these screens. By default, the calibration's.")


@dg.asset(
    **stored_as(tables.COMPLETIONS, "cells"),
    deps=grid.PARENTS["completions"],
    code_version=grid.CODE_VERSIONS["completions"],
    partitions_def=grid.GRID,
    backfill_policy=dg.BackfillPolicy.single_run(),
    output_required=False,
    pool=POOL,
    description="What each arm wrote on each calibration screen. This is where models run, and no cell runs twice. "
    "The job `fill_grid` runs all that are missing, and then the readout.",
)
def completions(
    context: dg.AssetExecutionContext, config: CellChoice, study: dg.ResourceParam[Study]
) -> Events:
    catalog, work, partitions = study.catalog(), Work(), _partitions(context.op_execution_context)
    for arm, screen in partitions:
        if arm in (config.arms or [arm]) and screen in (config.screens or [screen]):
            work.setdefault(arm, []).append(screen)
    listed = study.config.schedule.arms if study.config.schedule and context.job_name == "rescreen" else []
    arms = config.arms or (listed and [study.config.parent, *listed])
    renew_visits(
        study, work if partitions else arms or [a for a in catalog.pinned if not catalog.gated_only(a)]
    )
    catalog = study.catalog()
    work = work if partitions else pending_work(catalog, arms, config.screens)
    places = [(arm, screen) for arm in work for screen in work[arm]]
    count = sum(arm not in catalog.grid or catalog.lacks(arm, screen) for arm, screen in places)
    log.info("%s", f"{count} cells to run." if count else "Every cell is stored, so no model is loaded.")
    try:
        with cancellable(context):
            raise_failures(fill(study, work))
        # A result marks all of the run's partitions as done, so a run that did less only reports cell by cell.
        if len(places) >= len(partitions):
            yield result(places, {"cells_run": count})
    finally:
        yield from _announce(context.op_execution_context, study, "completions", places)


@dg.op(ins={name: dg.In(dg.Nothing) for name in grid.PARENTS["grades"]})
def grade(context: dg.OpExecutionContext, study: dg.ResourceParam[Study]) -> list[grid.Place]:
    return [(arm, cell.screen) for arm, cell in grade_cells(study, set(_partitions(context)))]


@dg.op(out={"result": dg.Out(dg.Nothing, is_required=False), "grades_answers_found": dg.Out(dg.Any)})
def tell(context: dg.OpExecutionContext, study: dg.ResourceParam[Study], graded: list[Any]):  # type: ignore[no-untyped-def]
    # Dagster rejects a generator's annotation where there are two outputs.
    catalog, places = study.catalog(), _partitions(context)
    new = [(arm, c.screen) for arm, c in catalog.cells() if c.batch > study.opened_at and not c.ran_here]
    yield check("answers_found", unanswered(catalog, catalog.cells()), warn=True)
    if not (
        lacking := [f"{arm} on {screen}" for arm, screen in places if screen not in catalog.grid.get(arm, {})]
    ):
        yield result(catalog.batches[-1:], {"cells_graded": len(graded)})
    yield from _announce(context, study, "completions", new[:_MOST_IMPORTED])
    yield from _announce(context, study, "grades", places or [*new[:_MOST_IMPORTED], *graded])
    if lacking:
        raise RetcalError(f"There are no completions to grade for {listing(lacking)}.")


# Two ops, since one that both takes a partitioned input and gives an asset cannot run without partitions.
@dg.graph_asset(
    **stored_as(tables.GRADES, "cells"),
    ins={name: dg.AssetIn(dagster_type=dg.Nothing) for name in grid.PARENTS["grades"]},
    code_version=grid.CODE_VERSIONS["grades"],
    partitions_def=grid.GRID,
    backfill_policy=dg.BackfillPolicy.single_run(),
    description="Whether each answer was right. Grading needs no model, and is redone when the grader changes. "
    "Query the table with `retcal sql`, or go on to `pooled_readout`.",
    check_specs=checks("grades", answers_found="Most completions have an answer."),
)
def grades(completions: None, imported_results: None) -> Any:
    return tell(grade(completions=completions, imported_results=imported_results))._asdict()


def _partitions(context: dg.OpExecutionContext) -> list[grid.Place]:
    if not context.has_partition_key and not context.has_partition_key_range:
        return []
    keys = [grid.GRID.get_partition_key_from_str(key).keys_by_dimension for key in context.partition_keys]
    return [(key["arm"], key["screen"]) for key in keys]


def _announce(
    context: dg.OpExecutionContext, study: Study, asset: str, places: Sequence[grid.Place]
) -> Events:
    if places:
        grid.register(context.instance, study.catalog())
        yield from grid.announcements(context.instance, study.catalog(), asset, places)
