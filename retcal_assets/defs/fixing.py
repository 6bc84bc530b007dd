"""The asset `repairs`, and the job `fix`. The command, the Python API and the Launchpad each make one run of it."""

from collections.abc import Mapping
from contextlib import chdir
from pathlib import Path
from typing import Any

import dagster as dg

from retcal_assets.calibration.readout import read_calibration
from retcal_assets.defs import checking, private_dagster, showing, summaries
from retcal_assets.defs.instance import QUIET_CONSOLE, open_instance, own_run
from retcal_assets.defs.launchpad import messages_shown
from retcal_assets.defs.metadata import PARENTS, Summary
from retcal_assets.defs.runs import POOL, cancellable, published, resources, wait_for_slot
from retcal_assets.errors import RetcalError
from retcal_assets.evaluation.check import open_study
from retcal_assets.evaluation.request import FixRequest
from retcal_assets.repair.fix import failed_repair, resolve_fix, run_fix
from retcal_assets.repair.result import Repair, recorded
from retcal_assets.report.markdown import repair_markdown
from retcal_assets.store.study import REPORT_FILE, Study

_OF_A_CHECK_ALONE = (
    "models",
    "checkpoint",
    "redraw",
    "floor",
    "metrics",
    "filters",
    "score_range",
    "protocol",
    "band",
)
FIELDS = {
    **{name: field for name, field in checking.FIELDS.items() if name not in _OF_A_CHECK_ALONE},
    "candidates": dg.Field(
        [str], description="The one model to repair: a folder, an adapter or a GGUF file."
    ),
    "out": dg.Field(str, description="A new folder for the repaired copy."),
    "replay": dg.Field(str, is_required=False, description="Prompts on which a heal holds it to the base."),
}

repairs = dg.AssetSpec(
    "repairs",
    deps=PARENTS["repairs"],
    group_name="results",
    description="Copies of failed models that pass. Launch the job `fix` with a base, a model and a new folder. "
    "Each entry under Events is one repair, with all that it tried.",
)


def fix(home: Path, request: FixRequest) -> Repair:
    """An error is part of the answer."""
    try:
        study = open_study(home, resolve_fix(request))
        instance = open_instance(study)
        wait_for_slot(study.home, instance)
        with own_run(study) as run_id:
            config = checking.as_config(request)
            result = fix_job.execute_in_process(config, instance, resources=resources(study), run_id=run_id)
    except (RetcalError, OSError) as error:
        return failed_repair(request, error)
    repair: Repair = result.output_for_node("repair_model")
    return repair


def _run_config(config: Mapping[str, Any]) -> dict[str, Any]:
    checking.refuse_for_the_record(config)
    return {"ops": {"repair_model": {"config": config}}, **QUIET_CONSOLE}


@dg.op(config_schema=FIELDS, pool=POOL, description="Mends, steps back or heals, and confirms the copy.")
def repair_model(context: dg.OpExecutionContext, home: dg.ResourceParam[Path]) -> Repair:
    from retcal_assets.report.page import write_report

    options = dict(context.op_config)
    with messages_shown(context, FIELDS), cancellable(context), chdir(checking.working_folder(options)):
        request = FixRequest(**options)
        inputs = resolve_fix(request)
        study = open_study(home, inputs)
        with published(study, context.instance), showing.work_shown(context, study):
            repair = run_fix(study, request, inputs, read_calibration)

        showing.of_verdicts(study).log(context)
        _summary(study, repair).log(context)
        private_dagster.tag_run(context.instance, context.run.run_id, {showing.VERDICT_TAG: repair.verdict})
        path = study.path(REPORT_FILE).resolve()
        try:
            write_report(study, path)
        except RetcalError as error:  # The copy is written, and stands.
            context.log.warning(str(error))
            return repair
        summaries.of_report(study.catalog(), path).log(context)
    return repair.model_copy(update={"report": str(path)})


def _summary(study: Study, repair: Repair) -> Summary:
    on_record = recorded(study.catalog())
    metadata = {
        "model": repair.model,
        "verdict": repair.verdict,
        "fixed": repair.fixed,
        "gain_kept": repair.gain_kept,
        "explanation": dg.MetadataValue.md(repair_markdown(repair)),
        "dagster/row_count": len(on_record),
    }
    return Summary("repairs", [one.sha256 for one in on_record], metadata)


@dg.job(
    name="fix",
    config=dg.ConfigMapping(_run_config, FIELDS),
    description="From a fail to a copy that passes. Name `base`, `candidates` and `out` in the Launchpad. The run "
    "succeeds whether or not it finds one, and the answer is on the asset repairs.",
)
def fix_job() -> None:
    repair_model()
