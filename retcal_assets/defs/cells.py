"""The assets that are partitioned by arm and screen. A run names its cells by partition, by config, or not at all."""

import logging
import warnings
from collections.abc import Sequence
from typing import Any

import dagster as dg
from pydantic import Field

from retcal_assets.defs import grid, summaries
from retcal_assets.defs.launchpad import messages_shown
from retcal_assets.defs.metadata import PARENTS, Events, Summary, check_specs, stored_as
from retcal_assets.defs.runs import POOL, cancellable
from retcal_assets.defs.showing import MOST_CELLS
from retcal_assets.errors import RetcalError
from retcal_assets.evaluation.running.arms import renew_visits
from retcal_assets.evaluation.running.cells import Work, fill, pending_work, raise_failures
from retcal_assets.evaluation.running.grades import grade_cells
from retcal_assets.names import listing
from retcal_assets.store import warehouse_tables as tables
from retcal_assets.store.catalog import Catalog
from retcal_assets.store.study import Study

warnings.filterwarnings("ignore", "Parameter `backfill_policy`", dg.BetaWarning)

log = logging.getLogger(__name__)


class CellChoice(dg.Config):
    arms: list[str] = Field(
        default=[], description="Only these arms. By default, all but those pinned only to be gated."
    )
    screens: list[str] = Field(default=[], description="Only these screens. By default, the calibration's.")


@dg.asset(
    **stored_as(tables.COMPLETIONS, "cells"),
    deps=PARENTS["completions"],
    code_version=grid.CODE_VERSIONS["completions"],
    partitions_def=grid.GRID,
    backfill_policy=dg.BackfillPolicy.single_run(),
    output_required=False,
    pool=POOL,
    description="What each arm wrote on each screen. This is where models run, and no cell runs twice. The job "
    "`fill_grid` runs all that the calibration lacks. A check runs only the cells that it needs, and leaves gaps.",
)
def completions(
    context: dg.AssetExecutionContext, config: CellChoice, study: dg.ResourceParam[Study]
) -> Events:
    op_context = context.op_execution_context
    partitions = _partitions(op_context)
    with messages_shown(context, CellChoice.model_fields), cancellable(context):
        if partitions:
            work = _work_in_partitions(study, config, partitions)
        else:
            work = _missing_work(study, config, context.job_name)
        places = []
        for arm, screens in work.items():
            places += [grid.Place(arm, screen) for screen in screens]
        catalog = study.catalog()
        count = sum(arm not in catalog.grid or catalog.lacks(arm, screen) for arm, screen in places)
        log.info("%s", f"{count} cells to run." if count else "Every cell is stored, so no model is loaded.")
        try:
            raise_failures(fill(study, work))
            # A result marks all of the run's partitions as done, so a run that did less only reports cell by cell.
            if len(places) >= len(partitions):
                yield Summary("completions", places, {"cells_run": count}).as_result()
        finally:
            yield from _cell_events(op_context, study, "completions", places)


def _work_in_partitions(study: Study, config: CellChoice, partitions: Sequence[grid.Place]) -> Work:
    catalog = study.catalog()
    arms = set(config.arms or grid.calibration_arms(catalog))
    screens = set(config.screens or grid.calibration_screens(catalog))
    work = Work()
    for arm, screen in partitions:
        # A stored cell needs no work, but counts as done. The config may narrow the run, though.
        is_stored = screen in catalog.grid.get(arm, {}) and not (config.arms or config.screens)
        if is_stored or (arm in arms and screen in screens):
            work.setdefault(arm, []).append(screen)
    passed_over = len(partitions) - sum(map(len, work.values()))
    if passed_over:
        log.info(
            "%d of the chosen cells are passed over. A check's or a gate's own run only if `arms` and `screens` "
            "name them.",
            passed_over,
        )
    renew_visits(study, [arm for arm in work if arm in arms])
    return work


def _missing_work(study: Study, config: CellChoice, job: str) -> Work:
    arms = config.arms
    schedule = study.config.schedule
    if not arms and job == "rescreen" and schedule and schedule.arms:
        arms = [study.config.parent, *schedule.arms]
    renew_visits(study, arms or grid.calibration_arms(study.catalog()))
    return pending_work(study.catalog(), arms, config.screens)


@dg.op(ins={name: dg.In(dg.Nothing) for name in PARENTS["grades"]})
def grade(context: dg.OpExecutionContext, study: dg.ResourceParam[Study]) -> list[Any]:
    """Grades the stored completions that need it."""
    with messages_shown(context):
        graded = grade_cells(study, set(_partitions(context)))
    return [grid.Place(arm, cell.screen) for arm, cell in graded]


@dg.op(out={"result": dg.Out(dg.Nothing, is_required=False), "grades_answers_found": dg.Out(dg.Any)})
def tell(context: dg.OpExecutionContext, study: dg.ResourceParam[Study], graded: list[Any]):  # type: ignore[no-untyped-def]
    """Shows each cell's score."""
    # Dagster rejects a generator's annotation where there are two outputs.
    catalog = study.catalog()
    partitions = _partitions(context)
    empty = [place for place in partitions if place.screen not in catalog.grid.get(place.arm, {})]
    imported = _imported_since(catalog, study.opened_at)[:MOST_CELLS]

    yield summaries.answers_found(catalog).as_result()
    if not empty:
        yield Summary("grades", catalog.batches[-1:], {"cells_graded": len(graded)}).as_result()
    yield from _cell_events(context, study, "completions", imported)
    yield from _cell_events(context, study, "grades", partitions or [*imported, *graded])

    # Gaps between a check's cells are no fault, unless nothing else was chosen.
    arms, screens = set(grid.calibration_arms(catalog)), set(grid.calibration_screens(catalog))
    lacking = [place for place in empty if place.arm in arms and place.screen in screens]
    if lacking or (empty and empty == partitions):
        cells = listing(f"{arm} on {screen}" for arm, screen in lacking or empty)
        with messages_shown(context):
            raise RetcalError(f"There are no completions to grade for {cells}.")


def _imported_since(catalog: Catalog, batch: str) -> list[grid.Place]:
    return [
        grid.Place(arm, cell.screen)
        for arm, cell in catalog.cells()
        if cell.batch > batch and not cell.ran_here
    ]


# Two ops, since one that both takes a partitioned input and gives an asset cannot run without partitions.
@dg.graph_asset(
    **stored_as(tables.GRADES, "cells"),
    ins={name: dg.AssetIn(dagster_type=dg.Nothing) for name in PARENTS["grades"]},
    code_version=grid.CODE_VERSIONS["grades"],
    partitions_def=grid.GRID,
    backfill_policy=dg.BackfillPolicy.single_run(),
    description="Whether each answer was right. Under Partitions, choose an arm and a screen to see that cell's "
    "`score`. Grading needs no model. Query the table with `retcal sql`, or go on to `pooled_readout`.",
    check_specs=check_specs("grades", answers_found="Most completions have an answer."),
)
def grades(completions: None, imported_results: None) -> Any:
    result, answers_found = tell(grade(completions=completions, imported_results=imported_results))
    return {"result": result, "grades_answers_found": answers_found}


def _partitions(context: dg.OpExecutionContext) -> list[grid.Place]:
    if not context.has_partition_key and not context.has_partition_key_range:
        return []
    return [grid.Place.of(key) for key in context.partition_keys]


def _cell_events(
    context: dg.OpExecutionContext, study: Study, asset: str, places: Sequence[grid.Place]
) -> Events:
    if places:
        grid.register(context.instance, study.catalog())
        yield from grid.cell_events(context.instance, study.catalog(), asset, places)
