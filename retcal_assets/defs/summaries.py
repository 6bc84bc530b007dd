"""Each asset as it now stands: its version, its metadata and its asset checks."""

import logging
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

import dagster as dg

from retcal_assets.calibration.readout import protocol_change, record_readout, study_readout
from retcal_assets.defs import grid
from retcal_assets.defs.metadata import Finding, Summary, last_reported, preview
from retcal_assets.evaluation.running.changed_weights import changed_weights
from retcal_assets.evaluation.running.grades import unanswered
from retcal_assets.evaluation.tasks.screens import verify_screens
from retcal_assets.report.status import composite_rows
from retcal_assets.store import warehouse_tables as tables
from retcal_assets.store.catalog import Catalog
from retcal_assets.store.study import Study

log = logging.getLogger(__name__)

_ERROR = dg.AssetCheckSeverity.ERROR


def of_arms(study: Study, problems: Mapping[str, str] | None = None) -> Summary:
    """`problems` are those of arms that were verified just now."""
    catalog = study.catalog()
    rows = composite_rows(catalog)
    return Summary(
        "authenticated_composites",
        version={name: arm.tree_sha256 for name, arm in catalog.pinned.items()},
        metadata={
            "dagster/row_count": len(rows),
            "arms": preview(rows, ["arm", "tree_sha256", "source", "revision"]),
        },
        findings=[weights_unchanged(study, problems), _digests_distinct(catalog)],
    )


def weights_unchanged(study: Study, problems: Mapping[str, str] | None = None) -> Finding:
    found = {**changed_weights(study), **(problems or {})}
    return Finding("authenticated_composites", "weights_unchanged", sorted(found.values()), _ERROR)


def _digests_distinct(catalog: Catalog) -> Finding:
    arms = catalog.pinned.values()
    # A floor, and an arm with an engine of its own, are other runs of the same weights on purpose.
    uses = Counter(arm.tree_sha256 for arm in arms if not arm.files.floor and not arm.files.engine)
    twins = [
        f"{arm.arm} shares the digest {arm.tree_sha256[:12]}" for arm in arms if uses[arm.tree_sha256] > 1
    ]
    return Finding("authenticated_composites", "digests_distinct", twins)


def of_screens(study: Study, instance: dg.DagsterInstance, names: list[str]) -> Summary:
    """The screens of `names` are verified, with those that failed last time. With no names, all are."""
    catalog = study.catalog()
    frozen = {name: screen for name, screen in catalog.screens.items() if screen.frozen}
    failed_before = last_reported(instance, "frozen_screens", "screens_intact", "failing") or ""
    suspects = {*names, *failed_before.splitlines()} if names else set(frozen)
    problems = verify_screens(catalog, [name for name in frozen if name in suspects])
    for problem in problems.values():
        log.warning("%s", problem)

    rows = [vars(screen) for screen in sorted(frozen.values(), key=lambda screen: screen.batch)]
    distinct_problems = sorted(set(problems.values()))
    return Summary(
        "frozen_screens",
        # A gate's screens make nothing stale.
        version={name: row.screen_sha256 for name, row in frozen.items() if row.role == "calibration"},
        metadata={
            "dagster/row_count": sum(screen.size for screen in frozen.values()),
            "names": names,
            "screens": preview(rows, ["screen", "role", "suite", "size", "screen_sha256"]),
        },
        findings=[Finding("frozen_screens", "screens_intact", distinct_problems, _ERROR, failing=problems)],
    )


def of_imports(catalog: Catalog, lines: Sequence[str]) -> Summary:
    cells = [cell.cell for _, cell in catalog.cells() if not cell.ran_here]
    return Summary("imported_results", cells, {"dagster/row_count": len(cells), "imported": list(lines)})


def of_readings(catalog: Catalog) -> Summary:
    rows = catalog.reading_rows()
    return Summary("historical_readings", rows, {"dagster/row_count": len(rows)})


def answers_found(catalog: Catalog) -> Finding:
    return Finding("grades", "answers_found", unanswered(catalog, catalog.cells()))


def of_readout(study: Study, chart: bool) -> Summary:
    """The readout goes on record as well."""
    readout = record_readout(study)
    rows = readout.rows if readout else []
    metadata: dict[str, object] = {"dagster/row_count": len(rows)}
    noise_problems = []
    if readout:
        figures = readout.figures()
        metadata |= {name: figures[name] for name in figures if name in tables.POOLED_READOUT.dtypes}
        metadata["summary"] = readout.summary()
        columns = ["arm", "deltas", "pooled_delta", "low", "high", "delta_sd", "flip_sd"]
        metadata["arms"] = preview(rows, columns)
        noise_problems = [*readout.refusals, *readout.calibration.warnings]
    else:
        metadata["summary"] = f"The parent, {study.config.parent}, has no cells yet."
    if readout and rows and chart:
        from retcal_assets.report.charts import main_chart_markdown

        metadata["chart"] = dg.MetadataValue.md(main_chart_markdown(readout))

    change = protocol_change(study.catalog())
    protocol_problems = [f"The protocol went from {change[0]} to {change[1]}."] if change else []
    findings = [
        Finding("pooled_readout", "lake_intact", list(study.lake.damage.values()), _ERROR),
        grid_complete(study.catalog()),
        Finding("pooled_readout", "noise_as_expected", noise_problems),
        Finding("pooled_readout", "protocol_unchanged", protocol_problems),
    ]
    return Summary("pooled_readout", rows, metadata, findings)


def grid_complete(catalog: Catalog) -> Finding:
    return Finding("pooled_readout", "grid_complete", grid.missing(catalog))


def of_flags(catalog: Catalog) -> Summary:
    readout = study_readout(catalog)
    flags = readout.flags if readout else []
    outside = [
        f"{flag['arm']} on {flag['screen']}: {flag['delta']:+g}" for flag in flags if flag["inside"] is False
    ]
    metadata = {"dagster/row_count": len(flags), "flags": preview(flags, list(tables.STABILITY_FLAGS.dtypes))}
    return Summary(
        "stability_flags", flags, metadata, [Finding("stability_flags", "readings_inside", outside)]
    )


def of_report(catalog: Catalog, path: Path) -> Summary:
    metadata = {"path": dg.MetadataValue.path(path), "bytes": path.stat().st_size}
    return Summary("report", catalog.batches[-1:], metadata)
