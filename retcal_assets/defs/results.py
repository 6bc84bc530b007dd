"""The assets that draw conclusions from the grades."""

from typing import Any

import dagster as dg

from retcal_assets.defs.cells import grades
from retcal_assets.defs.inputs import STORED, historical_readings, imported_results, store
from retcal_assets.defs.metadata import Result, check, columns, preview
from retcal_assets.store import tables
from retcal_assets.store.lake import Changes
from retcal_assets.study.folder import Study
from retcal_assets.study.gate.history import History
from retcal_assets.study.pairing import missing_notices
from retcal_assets.study.publishing import publish, readout_rows
from retcal_assets.study.readout import plan_history, protocol_change, study_readout

_READOUT_CHECKS = {
    "lake_intact": "No file under data/ is damaged.",
    "grid_complete": "Every arm pairs with the parent on every calibration screen.",
    "noise_as_expected": "The flips explain the noise, and the protocol has enough screens for the band.",
    "protocol_unchanged": "The latest change of the readout kept the protocol.",
}


@dg.asset(
    group_name="results",
    kinds=STORED,
    deps=[grades, imported_results],
    description=tables.POOLED_READOUT.doc,
    metadata=columns(tables.POOLED_READOUT),
    check_specs=[
        dg.AssetCheckSpec(name, asset="pooled_readout", description=d) for name, d in _READOUT_CHECKS.items()
    ],
)
def pooled_readout(study: dg.ResourceParam[Study]) -> Result:
    with study.writing() as catalog:
        readout = study_readout(catalog)
        study.lake.commit(plan_history(catalog, readout))
    publish(study)
    rows = readout_rows(readout)
    metadata: dict[str, Any] = {
        "dagster/row_count": len(rows),
        "summary": f"The parent, {study.config.parent}, has no cells yet.",
    }
    if readout:
        metadata |= {
            "summary": readout.summary(),
            **{
                name: value
                for name, value in readout.figures().items()
                if name in tables.POOLED_READOUT.dtypes
            },
            "arms": preview(rows, ["arm", "deltas", "pooled_delta", "low", "high", "delta_sd", "flip_sd"]),
        }
    if readout and rows:
        from retcal_assets.report.charts import main_chart_markdown

        metadata["chart"] = dg.MetadataValue.md(main_chart_markdown(readout))
    change = protocol_change(study.catalog())
    return dg.MaterializeResult(
        metadata=metadata,
        check_results=[
            check("lake_intact", list(study.lake.damage.values())),
            check(
                "grid_complete",
                [*missing_notices(readout.missing), *readout.refusals] if readout else [],
                warn=True,
            ),
            check("noise_as_expected", readout.calibration.warnings if readout else [], warn=True),
            check(
                "protocol_unchanged",
                ["The protocol went from {} to {}.".format(*change)] if change else [],
                warn=True,
            ),
        ],
    )


@dg.asset(
    group_name="results",
    kinds=STORED,
    deps=[pooled_readout, historical_readings],
    description=tables.STABILITY_FLAGS.doc,
    metadata=columns(tables.STABILITY_FLAGS),
    check_specs=[
        dg.AssetCheckSpec(
            "readings_inside", asset="stability_flags", description="Noise explains every reading."
        )
    ],
)
def stability_flags(study: dg.ResourceParam[Study]) -> Result:
    publish(study)
    readout = study_readout(study.catalog())
    flags = readout.flags if readout else []
    outside = [
        f"{flag['arm']} on {flag['screen']}: {flag['delta']:+g}" for flag in flags if flag["inside"] is False
    ]
    return dg.MaterializeResult(
        metadata={
            "dagster/row_count": len(flags),
            "flags": preview(flags, list(tables.STABILITY_FLAGS.dtypes)),
        },
        check_results=[check("readings_inside", outside, warn=True)],
    )


@dg.asset(
    group_name="results",
    kinds=STORED,
    deps=[grades, pooled_readout],
    description=tables.GATE_VERDICTS.doc,
    metadata=columns(tables.GATE_VERDICTS),
)
def gate_verdicts(
    context: dg.AssetExecutionContext, study: dg.ResourceParam[Study], pending: dg.ResourceParam[Changes]
) -> Result:
    rows = History(store(context, study, pending)).rows()
    shown = ["arm", "against", "attempt", "verdict", "protocol", "band", "pooled_delta", "low", "high"]
    return dg.MaterializeResult(metadata={"dagster/row_count": len(rows), "verdicts": preview(rows, shown)})


class ReportConfig(dg.Config):
    path: str = "report.html"
    """Relative to the study folder."""


@dg.asset(
    group_name="results",
    kinds={"html"},
    deps=[pooled_readout, stability_flags, gate_verdicts],
    description="One HTML page that shows the study, and opens offline.",
)
def report(config: ReportConfig, study: dg.ResourceParam[Study]) -> Result:
    from retcal_assets.report.page import write_report

    path = study.path(config.path)
    write_report(study, path)
    return dg.MaterializeResult(metadata={"path": dg.MetadataValue.path(path), "bytes": path.stat().st_size})
