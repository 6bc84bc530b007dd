"""Showing in the UI what a check or a gate did.

Its looks are a loop in one op, which pins, draws, runs and grades. So that op reports to the assets of those steps.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import dagster as dg

from retcal_assets.defs import grid, private_dagster, summaries
from retcal_assets.defs.metadata import Summary, last_materialized, last_reported, preview
from retcal_assets.errors import RetcalError
from retcal_assets.evaluation.verdicts.history import History
from retcal_assets.evaluation.verdicts.verdict import Verdict
from retcal_assets.report.verdict_rows import verdict_rows
from retcal_assets.store import lake_tables
from retcal_assets.store.catalog import Catalog
from retcal_assets.store.records import Cell
from retcal_assets.store.schema import Row
from retcal_assets.store.study import REPORT_FILE, Study

VERDICT_TAG = "retcal/verdict"
MOST_CELLS = 50
"""Of those that a run makes, it reports this many. The sensor `catch_up` reports the rest."""
_MOST_VERDICTS = 20


@contextmanager
def work_shown(context: dg.OpExecutionContext, study: Study) -> Iterator[None]:
    """Afterwards, the arms, screens and cells that the run has made are on their assets, also after an error."""
    try:
        yield
    except RetcalError:
        _show_work(context, study)
        raise
    _show_work(context, study)


def _show_work(context: dg.OpExecutionContext, study: Study) -> None:
    catalog, instance = study.catalog(), context.instance
    new_batches = {batch for batch in catalog.batches if batch > study.opened_at}

    # In the order of the lineage, or Dagster would take the cells for stale.
    arms_shown = last_materialized(instance, "authenticated_composites")
    if catalog.rows(lake_tables.ARMS, new_batches) or (catalog.pinned and not arms_shown):
        summaries.of_arms(study).log(context)

    frozen = [screen for screen in catalog.screens.values() if screen.frozen]
    drawn = [screen.screen for screen in frozen if screen.batch in new_batches]
    if drawn or (frozen and not last_materialized(instance, "frozen_screens")):
        summaries.of_screens(study, instance, drawn).log(context)

    made = [(arm, cell) for arm, cell in catalog.cells() if cell.batch in new_batches]
    imported_arms = dict.fromkeys(arm for arm, cell in made if not cell.ran_here)
    if imported_arms:
        summaries.of_imports(catalog, [f"The logs of {arm}." for arm in imported_arms]).log(context)

    graded = [(arm, cell) for arm, cell in catalog.cells() if _graded_in(cell) in new_batches]
    grid.register(instance, catalog)
    for asset, cells in (("completions", made), ("grades", graded)):
        places = [grid.Place(arm, cell.screen) for arm, cell in cells[:MOST_CELLS]]
        for event in grid.cell_events(instance, catalog, asset, places):
            context.log_event(event)
    if graded:
        private_dagster.log_evaluation(context, summaries.answers_found(catalog).as_event())


def _graded_in(cell: Cell) -> str:
    return cell.grading.batch if cell.grading else cell.batch


def update_asset_checks(instance: dg.DagsterInstance, study: Study) -> None:
    """Two checks can be changed by any run or command, and not only by their own assets."""
    for finding in (summaries.weights_unchanged(study), summaries.grid_complete(study.catalog())):
        shown = last_reported(instance, finding.asset, finding.check, "problems")
        if shown is None and finding.severity == dg.AssetCheckSeverity.WARN:
            continue  # A calibration that has never been read out is not incomplete yet.
        if (shown or "") != finding.metadata.get("problems", ""):
            instance.report_runless_asset_event(finding.as_event())


def of_verdicts(study: Study, answer: Row | None = None) -> Summary:
    """`answer` is that of `answer_metadata`. A run that asked nothing has none, and lists the verdicts on record."""
    rows = verdict_rows(History(study.catalog()))
    columns = ["arm", "against", "attempt", "verdict", "pooled_delta", "low", "high"]
    metadata = {
        **(answer or {}),
        "report": dg.MetadataValue.path(study.path(REPORT_FILE)),
        "dagster/row_count": len(rows),
        "verdicts_on_record": preview(rows, columns),
    }
    return Summary("gate_verdicts", [[row["attempt_id"], row["verdict"]] for row in rows], metadata)


def answer_metadata(catalog: Catalog, status: str, verdicts: Sequence[Verdict], markdown: str) -> Row:
    return {
        "arms": ", ".join(dict.fromkeys(verdict.arm for verdict in verdicts)),
        "verdict": status,
        "explanation": dg.MetadataValue.md(markdown),
        "reason": "\n".join(_reasons(verdicts)),
        "scores": preview(_score_rows(catalog, verdicts), ["arm", "screen", "score"]),
    }


def mark_run(context: dg.OpExecutionContext, status: str, verdicts: Sequence[Verdict]) -> None:
    """A run succeeds whatever its verdict, so its tag and its log say which it was."""
    private_dagster.tag_run(context.instance, context.run.run_id, {VERDICT_TAG: status})
    context.log.info("\n".join([f"Verdict: {status}.", *_reasons(verdicts)]))


def _reasons(verdicts: Sequence[Verdict]) -> list[str]:
    lines = []
    for verdict in verdicts[:_MOST_VERDICTS]:
        for control, outcome in verdict.against.items():
            lines.append(f"{verdict.arm} against {control}: {outcome.verdict}. {outcome.reason}")
        if verdict.void:
            lines.append(f"{verdict.arm}: {verdict.void}")
    return lines


def _score_rows(catalog: Catalog, verdicts: Sequence[Verdict]) -> list[Row]:
    rows = {}
    for verdict in verdicts[:_MOST_VERDICTS]:
        for arm in (*verdict.against, verdict.arm):
            for screen in verdict.screens:
                cell = catalog.grid.get(arm, {}).get(screen)
                if cell and cell.graded:
                    score = grid.score_metadata(cell, verdict.grading)["score"]
                    rows[screen, arm] = {"arm": arm, "screen": screen, "score": score}
    return list(rows.values())
