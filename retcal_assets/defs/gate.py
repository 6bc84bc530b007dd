"""The gate as an asset. Its looks are a loop inside one op, since stopping when the evidence allows fits no graph."""

import logging
from pathlib import Path

import dagster as dg
from pydantic import Field

from retcal_assets.calibration.readout import read_calibration
from retcal_assets.defs import private_dagster, showing
from retcal_assets.defs.inputs import TaskLayout
from retcal_assets.defs.launchpad import markdown_with_field_names, messages_shown
from retcal_assets.defs.metadata import PARENTS, Events, Summary, stored_as
from retcal_assets.defs.runs import cancellable
from retcal_assets.errors import ArmError
from retcal_assets.evaluation.gating import run_gate
from retcal_assets.evaluation.looks import Gated
from retcal_assets.evaluation.plans.gate_request import checked_request
from retcal_assets.evaluation.running.cells import raise_failures
from retcal_assets.evaluation.tasks.task_sets import fix_files, layout_for
from retcal_assets.evaluation.verdicts.recording import record_verdicts
from retcal_assets.report.markdown import gate_markdown
from retcal_assets.stats.verdict import worst
from retcal_assets.store import warehouse_tables as tables
from retcal_assets.store.study import Study

log = logging.getLogger(__name__)

_NO_ARM = "No arm was named, so none was judged. To gate one, set `arms` in the Launchpad of the job gate."


class GateQuestion(TaskLayout):
    arms: list[str] = Field(
        default=[], description="The arms to gate. With none, passes are checked against the corpora."
    )
    against: list[str] = Field(default=[], description="The controls. By default, the study's parent.")
    screens: list[str] = Field(
        default=[], description="Stored screens to judge. By default, fresh ones are drawn and run."
    )
    protocol: str | None = Field(
        default=None, description="anytime, calibrated, sequential, single_screen or pooled_kN."
    )
    band: float | None = Field(
        default=None, description="Tasks per screen that an arm may lose. By default, 5 in 104."
    )
    max_tasks: int | None = Field(
        default=None, description="Under anytime, be undecided after so many fresh tasks. By default, 2000."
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


def gate_asset(pool: str | None) -> dg.AssetsDefinition:
    """A command that judges stored screens needs no device, and so does without the pool."""

    @dg.asset(
        **stored_as(tables.GATE_VERDICTS, "results"),
        deps=PARENTS["gate_verdicts"],
        pool=pool,
        description="May this model ship? It runs beside its parent until the rule says pass, fail or undecided. "
        "Launch the job `check` with two sources, or the job `gate` with an arm. Each entry under Events is one "
        "run's answer: `arms` says whose, and `explanation` says why.",
    )
    def gate_verdicts(
        context: dg.AssetExecutionContext, config: GateQuestion, study: dg.ResourceParam[Study]
    ) -> Events:
        op_context = context.op_execution_context
        with messages_shown(context, GateQuestion.model_fields), cancellable(context):
            if not config.arms:
                record_verdicts(study)
                log.info(_NO_ARM)
                yield showing.of_verdicts(study, {"note": _NO_ARM}).as_result()
                return
            with showing.work_shown(op_context, study):
                gated = ask_gate(study, config)
            if gated.finished or not gated.failures:
                # Dagster looked at the inputs when the op began, and the op has added to them since.
                made_from = private_dagster.input_tags(context.instance, PARENTS["gate_verdicts"])
                yield gate_summary(op_context, study, gated).as_result(made_from)
            raise_failures(gated.failures)

    return gate_verdicts


def ask_gate(study: Study, question: GateQuestion) -> Gated:
    asked = question.model_dump(exclude={"task_files", "suite", *TaskLayout.model_fields})
    if question.task_files:
        layout = layout_for(study, question.columns, question.scorer, question.last_turn)
        asked["screens"] += fix_files(study, [Path(name) for name in question.task_files], layout)
    suites = [] if asked["screens"] else [question.suite]
    return run_gate(study, checked_request(study.catalog(), read_calibration, suites=suites, **asked))


def gate_summary(context: dg.OpExecutionContext, study: Study, gated: Gated) -> Summary:
    """The run is tagged with the verdict as well."""
    verdicts = gated.verdicts(study.catalog())
    errors = [ArmError(arm, cause) for arm, cause in gated.failures.items()]
    status = "error" if errors else worst(verdict.verdict for verdict in verdicts)
    showing.mark_run(context, status, verdicts)
    markdown = markdown_with_field_names(gate_markdown(verdicts, errors), GateQuestion.model_fields)
    shown = showing.answer_metadata(study.catalog(), status, verdicts, markdown)
    return showing.of_verdicts(study, shown | {"attempts": [plan.attempt_id for plan in gated.finished]})
