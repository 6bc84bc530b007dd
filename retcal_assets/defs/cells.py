"""The assets that are partitioned by arm and screen."""

import logging
import warnings
from collections.abc import Iterator, Sequence

import dagster as dg

from retcal_assets.defs import partitions
from retcal_assets.defs.inputs import STORED, authenticated_composites, frozen_screens, imported_results
from retcal_assets.defs.leases import POOL
from retcal_assets.defs.metadata import Result, check, columns
from retcal_assets.errors import RetcalError
from retcal_assets.names import listing, name_order
from retcal_assets.store import tables
from retcal_assets.study.folder import Study
from retcal_assets.study.marking import plan_grades
from retcal_assets.study.publishing import publish
from retcal_assets.study.running import run_arm

warnings.filterwarnings("ignore", "Parameter `backfill_policy`", dg.BetaWarning)

log = logging.getLogger(__name__)

GPU_QUEUE = "gpu"
Events = Iterator[dg.AssetMaterialization | dg.AssetCheckResult | Result]


class CellsConfig(dg.Config):
    screens: list[str] = []  # noqa: RUF012
    """Only these screens of the run's range. Empty means all of it."""


@dg.asset(
    group_name="cells",
    kinds={*STORED, "pytorch"},
    deps=[frozen_screens, authenticated_composites],
    partitions_def=partitions.GRID,
    backfill_policy=dg.BackfillPolicy.single_run(),
    pool=POOL,
    op_tags={"dagster-celery/queue": GPU_QUEUE},
    output_required=False,
    description=tables.COMPLETIONS.doc,
    metadata=columns(tables.COMPLETIONS),
)
def completions(
    context: dg.AssetExecutionContext, config: CellsConfig, study: dg.ResourceParam[Study]
) -> Events:
    wanted, problems = _wanted(context, config), []
    for arm, screens in visits(wanted, study.config.engine.order):
        try:
            run_arm(study, arm, screens)
        except RetcalError as error:
            problems.append(str(error))
    # This step may run on a cluster worker, so it leaves the warehouse to `grades`.
    yield from _conclude(context, study, "completions", wanted, problems)


@dg.asset(
    group_name="cells",
    kinds=STORED,
    deps=[completions, imported_results],
    partitions_def=partitions.GRID,
    backfill_policy=dg.BackfillPolicy.single_run(),
    output_required=False,
    description=tables.GRADES.doc,
    metadata=columns(tables.GRADES),
    check_specs=[
        dg.AssetCheckSpec("answers_found", asset="grades", description="Most completions have an answer.")
    ],
)
def grades(context: dg.AssetExecutionContext, config: CellsConfig, study: dg.ResourceParam[Study]):  # type: ignore[no-untyped-def]
    # With a check it has two outputs, and Dagster then rejects a generator's annotation.
    wanted = _wanted(context, config)
    with study.writing() as catalog:
        cells = {(arm, screen): catalog.grid.get(arm, {}).get(screen) for arm, screen in wanted}
        study.lake.commit(plan_grades(catalog, filter(None, cells.values())))
    publish(study)
    unanswered = [
        f"{arm} on {screen}: {grading.unparsed} unparsed and {grading.cap_contacts} cap contacts in {cell.size} tasks"
        for arm, screen in wanted
        if (cell := study.catalog().grid.get(arm, {}).get(screen)) and (grading := cell.grading)
        if 2 * (grading.unparsed or 0) > cell.size
    ]
    for cell_text in unanswered:
        log.warning("%s. Check max_new_tokens, and the format that the prompts ask for.", cell_text)
    yield check("answers_found", unanswered, warn=True)
    lacking = [f"{arm} on {screen}" for (arm, screen), cell in cells.items() if cell is None]
    problems = [f"There are no completions to grade for {listing(lacking)}."] if lacking else []
    yield from _conclude(context, study, "grades", wanted, problems)


def visits(cells: Sequence[tuple[str, str]], order: str) -> list[tuple[str, list[str]]]:
    """Each load of a model, with the screens that it serves."""
    if order == "screen-major":
        return [
            (arm, [screen]) for arm, screen in sorted(cells, key=lambda cell: (name_order(cell[1]), cell[0]))
        ]
    screens: dict[str, list[str]] = {}
    for arm, screen in sorted(cells, key=lambda cell: (cell[0], name_order(cell[1]))):
        screens.setdefault(arm, []).append(screen)
    return list(screens.items())


def _wanted(context: dg.AssetExecutionContext, config: CellsConfig) -> list[tuple[str, str]]:
    return [
        cell for cell in partitions.targeted_cells(context) if not config.screens or cell[1] in config.screens
    ]


def _conclude(
    context: dg.AssetExecutionContext,
    study: Study,
    asset: str,
    wanted: Sequence[tuple[str, str]],
    problems: Sequence[str],
) -> Events:
    """One result marks the run's whole range as done, so a run that did less reports cell by cell."""
    events = partitions.announcements(study.catalog(), asset, wanted)
    if problems or len(events) < len(context.partition_keys):
        yield from events
        if problems:
            raise RetcalError("\n".join(dict.fromkeys(problems)))
        return
    for event in events:
        context.add_asset_metadata(event.metadata, partition_key=event.partition)
    yield dg.MaterializeResult()
