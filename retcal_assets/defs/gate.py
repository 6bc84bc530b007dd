"""The gate as an asset. Its looks are a loop inside one op, since stopping when the evidence allows fits no graph."""

from pathlib import Path

import dagster as dg
from pydantic import Field

from retcal_assets.calibration.readout import read_calibration
from retcal_assets.defs.inputs import TaskLayout
from retcal_assets.defs.metadata import Events, preview, result, stored_as
from retcal_assets.defs.runs import cancellable
from retcal_assets.evaluation.looks import Gated, run_gate
from retcal_assets.evaluation.picks import pick_and_confirm
from retcal_assets.evaluation.plans.gate_request import checked_request
from retcal_assets.evaluation.running.cells import raise_failures
from retcal_assets.evaluation.tasks.task_sets import fix_files, layout_for
from retcal_assets.evaluation.verdicts.history import History
from retcal_assets.evaluation.verdicts.recording import record_verdicts
from retcal_assets.report.verdict_rows import verdict_rows
from retcal_assets.report.wording import as_plain_text
from retcal_assets.stats.verdict import worst
from retcal_assets.store import warehouse_tables as tables
from retcal_assets.store.schema import Row
from retcal_assets.store.study import REPORT_FILE, Study


class GateQuestion(TaskLayout):
    arms: list[str] = Field(
        default=[], description="The arms to gate. With none, passes are checked against the corpora."
    )
    against: list[str] = Field(default=[], description="The controls. By default, the study's parent.")
    screens: list[str] = Field(
        default=[], description="Stored screens to judge. By default, fresh ones are drawn and run."
    )
    protocol: str | None = Field(
        default=None, description="calibrated, sequential, single_screen or pooled_kN."
    )
    band: float | None = Field(
        default=None, description="Tasks per screen that an arm may lose. By default, 5 in 104."
    )
    redraw: bool = Field(default=False, description="Make a new attempt. The earlier ones stay on record.")
    suite: str | None = Field(
        default=None, description="A built-in suite to draw from. By default, the study's."
    )
    fail_on_skill_loss: bool | None = Field(
        default=None, description="Fail an arm that lost any one skill. By default, as study.toml says."
    )
    share_screens: bool = Field(
        default=False,
        description="Draw the screens that other arms' attempts got, so that the controls run once.",
    )
    task_files: list[str] = Field(default=[], description="Task files to run and judge, each a benchmark.")
    tolerance: list[str] = Field(
        default=[], description="Points of loss that a pass must rule out, as in '1' or 'mmlu=1'."
    )
    improve: list[str] = Field(default=[], description="Benchmarks that must gain.")
    advisory: list[str] = Field(
        default=[], description="Benchmarks, skills or health checks that only report."
    )
    floor: str | None = Field(
        default=None, description="Also run the controls against themselves: order, transformers or vllm."
    )
    pick: bool = Field(
        default=False, description="The arms are a run's checkpoints in order: pick one, and confirm it."
    )
    as_benchmarks: bool = Field(default=False, description="Judge even a single screen as a benchmark.")


def gate_asset(pool: str | None) -> dg.AssetsDefinition:
    """A command that judges stored screens needs no device, and so does without the pool."""

    @dg.asset(
        **stored_as(tables.GATE_VERDICTS, "results"),
        deps=["frozen_screens", "authenticated_composites", "grades", "pooled_readout"],
        pool=pool,
        description="May this arm ship? It runs beside its parent on fresh screens until the rule says pass, fail "
        "or undecided. Launch the job `gate` with its name, and then read `verdict` and `reason` here.",
    )
    def gate_verdicts(
        context: dg.AssetExecutionContext, config: GateQuestion, study: dg.ResourceParam[Study]
    ) -> Events:
        outcome = ask_gate(context.op_execution_context, config, study)
        if outcome.finished or not outcome.failures:
            yield result(*verdicts(context.op_execution_context, study, outcome))
        raise_failures(outcome.failures)

    return gate_verdicts


def ask_gate(context: dg.OpExecutionContext, question: GateQuestion, study: Study) -> Gated:
    if not question.arms:
        record_verdicts(study)
        return Gated()
    asked = question.model_dump(exclude={"task_files", *TaskLayout.model_fields})
    if question.task_files:
        layout = layout_for(study, question.columns, question.scorer, question.last_turn)
        asked["screens"] += fix_files(study, [Path(name) for name in question.task_files], layout)
    with cancellable(context):
        return (pick_and_confirm if question.pick else run_gate)(
            study, checked_request(study.catalog(), read_calibration, **asked)
        )


def verdicts(context: dg.OpExecutionContext, study: Study, outcome: Gated) -> tuple[object, Row]:
    """The asset's version and metadata. A run that asked nothing shows the latest verdict."""
    history = History(study.catalog())
    rows, ids = verdict_rows(history), [plan.attempt_id for plan in outcome.finished]
    latest = set(ids or list(history.records)[-1:])
    metadata: Row = {}
    if judged := [row for row in rows if row["attempt_id"] in latest]:
        reasons = [
            f"{r['arm']} against {r['against']}: {r['control_verdict']}. {r['reason']}" for r in judged[:20]
        ]
        metadata = {"verdict": worst(row["verdict"] for row in judged), "reason": "\n".join(reasons)}
        told = map(history.verdict, [plan for plan in history.plans if plan.attempt_id in latest][:20])
        metadata["explanation"] = "\n".join(
            line for each in told for line in (each.arm, *as_plain_text(each))
        )
    if ids:
        context.instance.add_run_tags(context.run.run_id, {"retcal/verdict": metadata["verdict"]})
        context.log.info(metadata["reason"])
    return [[row["attempt_id"], row["verdict"]] for row in rows], metadata | {
        "report": dg.MetadataValue.path(study.path(REPORT_FILE)),
        "next": "The asset report writes that page. The job gate does so after each verdict.",
        "dagster/row_count": len(rows),
        "attempts": ids,
        "verdicts": preview(rows, ["arm", "against", "attempt", "verdict", "pooled_delta", "low", "high"]),
    }
