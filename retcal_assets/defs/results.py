"""The assets that draw conclusions from the calibration, and the report."""

from typing import Any

import dagster as dg
from pydantic import Field

from retcal_assets.calibration.readout import protocol_change, record_readout, study_readout
from retcal_assets.defs import grid
from retcal_assets.defs.metadata import Result, check, checks, preview, result, stored_as
from retcal_assets.store import warehouse_tables as tables
from retcal_assets.store.study import REPORT_FILE, Study


class ReadoutOptions(dg.Config):
    chart: bool = Field(default=True, description="Draw the deltas, which takes a second or two.")


@dg.asset(
    **stored_as(tables.POOLED_READOUT, "results"),
    deps=["grades", "imported_results"],
    description="How far each arm's gap to the parent moves between screens by chance, and so how many screens a "
    "gate needs. Read `summary`, and then launch the job `gate`.",
    check_specs=checks(
        "pooled_readout",
        "lake_intact",
        lake_intact="No batch under data/ is damaged or lost.",
        grid_complete="Every arm is graded on every calibration screen. The job fill_grid runs what is missing.",
        noise_as_expected="Arms pair, the flips explain the noise, and the protocol has enough screens for the band.",
        protocol_unchanged="The latest change of the readout kept the protocol.",
    ),
)
def pooled_readout(config: ReadoutOptions, study: dg.ResourceParam[Study]) -> Result:
    readout = record_readout(study)
    rows = readout.rows if readout else []
    metadata: dict[str, Any] = {"summary": f"The parent, {study.config.parent}, has no cells yet."}
    if readout:
        metadata = {
            name: value for name, value in readout.figures().items() if name in tables.POOLED_READOUT.dtypes
        }
        metadata["summary"] = readout.summary()
        metadata["arms"] = preview(
            rows, ["arm", "deltas", "pooled_delta", "low", "high", "delta_sd", "flip_sd"]
        )
        if rows and config.chart:
            from retcal_assets.report.charts import main_chart_markdown

            metadata["chart"] = dg.MetadataValue.md(main_chart_markdown(readout))
    change = protocol_change(study.catalog())
    doubts = [*readout.refusals, *readout.calibration.warnings] if readout else []
    changed = ["The protocol went from {} to {}.".format(*change)] if change else []
    return result(
        rows,
        {"dagster/row_count": len(rows), **metadata},
        check("lake_intact", study.lake.damage.values()),
        check("grid_complete", grid.missing(study.catalog()), warn=True),
        check("noise_as_expected", doubts, warn=True),
        check("protocol_unchanged", changed, warn=True),
    )


@dg.asset(
    **stored_as(tables.STABILITY_FLAGS, "results"),
    deps=["pooled_readout", "historical_readings"],
    description="Whether noise alone explains each earlier reading that you imported. Gate an arm whose reading "
    "lies outside.",
    check_specs=checks("stability_flags", readings_inside="Noise explains every reading."),
)
def stability_flags(study: dg.ResourceParam[Study]) -> Result:
    flags = readout.flags if (readout := study_readout(study.catalog())) else []
    outside = [
        f"{flag['arm']} on {flag['screen']}: {flag['delta']:+g}" for flag in flags if flag["inside"] is False
    ]
    metadata = {"dagster/row_count": len(flags), "flags": preview(flags, list(tables.STABILITY_FLAGS.dtypes))}
    return result(flags, metadata, check("readings_inside", outside, warn=True))


class ReportOptions(dg.Config):
    path: str = Field(default=REPORT_FILE, description="Where to write it, from the study's folder.")


@dg.asset(
    group_name="results",
    kinds={"html"},
    deps=["pooled_readout", "stability_flags", "gate_verdicts"],
    description="One HTML page with the verdicts, the noise and the lost tasks, to send to a reviewer. Materialize "
    "it, and open the file at `path`.",
)
def report(config: ReportOptions, study: dg.ResourceParam[Study]) -> Result:
    from retcal_assets.report.page import write_report

    write_report(study, path := study.path(config.path))
    return result(
        study.catalog().batches[-1:], {"path": dg.MetadataValue.path(path), "bytes": path.stat().st_size}
    )
