"""The assets that draw conclusions from the calibration, and the report."""

import dagster as dg
from pydantic import Field

from retcal_assets.defs import summaries
from retcal_assets.defs.launchpad import messages_shown
from retcal_assets.defs.metadata import PARENTS, Result, check_specs, stored_as
from retcal_assets.store import warehouse_tables as tables
from retcal_assets.store.study import REPORT_FILE, Study


class ReadoutOptions(dg.Config):
    chart: bool = Field(default=True, description="Draw the deltas, which takes a second or two.")


@dg.asset(
    **stored_as(tables.POOLED_READOUT, "results"),
    deps=PARENTS["pooled_readout"],
    description="How far each arm's gap to the parent moves between screens by chance, and so how many screens a "
    "gate needs. Read `summary`, and then launch the job `gate`.",
    check_specs=check_specs(
        "pooled_readout",
        "lake_intact",
        lake_intact="No batch under data/ is damaged or lost.",
        grid_complete="Every arm is graded on every calibration screen. The job fill_grid runs what is missing.",
        noise_as_expected="Arms pair, the flips explain the noise, and the protocol has enough screens for the band.",
        protocol_unchanged="The latest change of the readout kept the protocol.",
    ),
)
def pooled_readout(
    context: dg.AssetExecutionContext, config: ReadoutOptions, study: dg.ResourceParam[Study]
) -> Result:
    with messages_shown(context):
        return summaries.of_readout(study, config.chart).as_result()


@dg.asset(
    **stored_as(tables.STABILITY_FLAGS, "results"),
    deps=PARENTS["stability_flags"],
    description="Whether noise alone explains each earlier reading that you imported. Gate an arm whose reading "
    "lies outside.",
    check_specs=check_specs("stability_flags", readings_inside="Noise explains every reading."),
)
def stability_flags(context: dg.AssetExecutionContext, study: dg.ResourceParam[Study]) -> Result:
    with messages_shown(context):
        return summaries.of_flags(study.catalog()).as_result()


class ReportOptions(dg.Config):
    path: str = Field(default=REPORT_FILE, description="Where to write it, from the study's folder.")


@dg.asset(
    group_name="results",
    kinds={"html"},
    deps=PARENTS["report"],
    description="One HTML page with the verdicts, the noise and the lost tasks, to send to a reviewer. Materialize "
    "it, and open the file at `path`.",
)
def report(
    context: dg.AssetExecutionContext, config: ReportOptions, study: dg.ResourceParam[Study]
) -> Result:
    from retcal_assets.report.page import write_report

    path = study.path(config.path)
    with messages_shown(context):
        write_report(study, path)
    return summaries.of_report(study.catalog(), path).as_result()
