"""The job `check`. The command, the Python API, the callback and the Launchpad each make one run of it."""

import logging
import os
from collections.abc import Mapping
from contextlib import chdir
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import dagster as dg

from retcal_assets.calibration.readout import read_calibration
from retcal_assets.defs import showing, summaries
from retcal_assets.defs.instance import QUIET_CONSOLE, open_instance, own_run
from retcal_assets.defs.launchpad import markdown_with_field_names, messages_shown
from retcal_assets.defs.runs import POOL, cancellable, published, resources, wait_for_slot
from retcal_assets.errors import RetcalError, arm_errors
from retcal_assets.evaluation.answer import Answer
from retcal_assets.evaluation.check import failed_answer, open_study, run_check
from retcal_assets.evaluation.inputs import Inputs, resolve
from retcal_assets.evaluation.request import CheckRequest
from retcal_assets.evaluation.running.arms import verify_arms
from retcal_assets.evaluation.running.changed_weights import changed_weights
from retcal_assets.models.server import refuse_secrets
from retcal_assets.report.markdown import check_markdown
from retcal_assets.store.study import REPORT_FILE, Study

log = logging.getLogger(__name__)

WORKING_FOLDER_VARIABLE = "RETCAL_UI_FOLDER"
"""Where `retcal ui` was started."""


def check(home: Path, request: CheckRequest) -> Answer:
    """An error is part of the answer."""
    try:
        # The run is recorded in the study. So a mistake, or a secret in a URL, is refused before there is either.
        study = open_study(home, resolve(request))
        with own_run(study) as run_id:
            result = check_job.execute_in_process(
                as_config(request), open_instance(study), resources=resources(study), run_id=run_id
            )
    except Incomplete as incomplete:
        return incomplete.answer
    except (RetcalError, OSError) as error:
        return failed_answer(request, error)
    answer: Answer = result.output_for_node("publish_answer")
    return answer


def _option(kind: Any, description: str) -> dg.Field:
    return dg.Field(kind, is_required=False, description=description)


FIELDS = {
    "base": dg.Field(
        str, description="The parent: a folder or Hub id, a GGUF file, a server's URL, or logs."
    ),
    "candidates": dg.Field([str], description="What to check: any of those, an adapter, or a training run."),
    "suites": _option(
        [str], "Built-in suites and task files, in one verdict. Unset, everyday or the study's own."
    ),
    "models": _option([str], "A server's model: one for all URLs, or one for each."),
    "final": _option(bool, "Of a training run's folder, check only the model that it holds itself."),
    "checkpoint": _option(bool, "The candidate is one save of a run that is still training."),
    "tolerance": _option([str], "Points of loss that a pass must rule out, as in '1' or 'mmlu=1'."),
    "improve": _option([str], "Benchmarks that must gain."),
    "advisory": _option([str], "Benchmarks, skills or checks that only report."),
    "trained_on": _option(
        [str], "Files of training data, to keep out of the tasks and probe for recitation."
    ),
    "never": _option([str], "Regular expressions. One reply that matches fails the candidate."),
    "system": _option(str, "Production's system prompt, for both models, or @ and a file that holds it."),
    "temperature": _option(float, "Production's temperature, for both models."),
    "judge": _option(str, "A model or a URL that grades rubrics and prose, and compares replies to prompts."),
    "max_tasks": _option(int, "Be undecided after so many fresh tasks. Unset, 2000."),
    "protocol": _option(str, "anytime, calibrated, sequential, single_screen or pooled_kN. Unset, anytime."),
    "band": _option(float, "Tasks per screen that a candidate may lose, under the protocols with a band."),
    "redraw": _option(bool, "Make a new attempt. The earlier ones stay on record."),
    "floor": _option(str, "Also run the base against itself: order, transformers or vllm."),
    "scorer": _option(str, "What scores a task file's replies: a built-in one, or module:function."),
    "columns": _option([str], "What a task file's columns hold, as in answer=Result."),
    "last_turn": _option(bool, "A chat's last message is the expected answer."),
    "metrics": _option([str], "The logs' metrics or scorers to take."),
    "filters": _option([str], "The lm-eval filters to take."),
    "score_range": _option(str, "The worst score and the best, as in '1:10'."),
    "engine": _option(str, "What runs the folders: auto, transformers, vllm or a plugin."),
    "devices": _option([str], "cpu, mps, cuda:0, or cuda:0,1 for two cards as one."),
    "load_in": _option(str, "A quantization that the models get as they are loaded."),
    "working_folder": _option(str, "What relative paths start from. Unset, where `retcal ui` was started."),
}
"""Those of `CheckRequest`, which has the defaults, and the working folder."""


def as_config(request: CheckRequest) -> dict[str, Any]:
    """What the Launchpad would pass, so that the run can be re-executed from the UI."""
    config: dict[str, Any] = {"working_folder": str(Path.cwd())}
    for name, value in asdict(request).items():
        if isinstance(value, list | tuple):
            value = list(value) or None
        if value is not None and value is not False:
            config[name] = value
    return config


def working_folder(options: dict[str, Any]) -> str:
    """Take it out of an op's config."""
    folder = options.pop("working_folder", None) or os.environ.get(WORKING_FOLDER_VARIABLE, ".")
    if not Path(folder).is_dir():
        raise RetcalError(f"working_folder: {folder} is not a folder.")
    return str(folder)


def refuse_for_the_record(config: Mapping[str, Any]) -> None:
    """Dagster maps a job's config before it stores the run, so what is refused there is never on record."""
    sources = [config["base"], *config["candidates"]]
    if len(sources) < 2 or not all(sources):
        raise RetcalError("Name the base, and at least one candidate.")
    for source in (*sources, config.get("judge", "")):
        refuse_secrets(source)


def _run_config(config: Mapping[str, Any]) -> dict[str, Any]:
    refuse_for_the_record(config)
    return {"ops": {"read_request": {"config": config}}, **QUIET_CONSOLE}


@dataclass(frozen=True)
class Question:
    study: Study
    request: CheckRequest
    inputs: Inputs
    working_folder: str


@dataclass(frozen=True)
class Judged:
    study: Study
    answer: Answer


class Incomplete(RetcalError):
    """The run fails, since the answer holds errors. It may hold other candidates' verdicts too."""

    def __init__(self, answer: Answer) -> None:
        super().__init__("\n".join(dict.fromkeys(error.message for error in answer.errors)))
        self.answer = answer


@dg.op(
    config_schema=FIELDS,
    out={"models": dg.Out(Question, is_required=False), "logs": dg.Out(Question, is_required=False)},
    description="Finds out what the sources are, and starts the study if there is none.",
)
def read_request(context: dg.OpExecutionContext, home: dg.ResourceParam[Path]):  # type: ignore[no-untyped-def]
    # Dagster rejects a generator's annotation where there are two outputs.
    options = dict(context.op_config)
    with messages_shown(context, FIELDS), cancellable(context):
        folder = working_folder(options)
        request = CheckRequest(**options)
        with chdir(folder):
            inputs = resolve(request)
            study = open_study(home, inputs)
        if not inputs.are_logs:
            wait_for_slot(home, context.instance)
    yield dg.Output(Question(study, request, inputs, folder), "logs" if inputs.are_logs else "models")


@dg.op(
    pool=POOL, description="Pins the models, and draws, runs and grades screens until the evidence decides."
)
def check_models(context: dg.OpExecutionContext, question: Question) -> Judged:
    study = question.study
    with messages_shown(context, FIELDS), cancellable(context), published(study, context.instance):
        with showing.work_shown(context, study), chdir(question.working_folder):
            changed_before = changed_weights(study)
            answer = run_check(study, question.request, question.inputs, read_calibration)
            # Files that an earlier run found changed may have been restored since.
            for problem in verify_arms(study, changed_before.keys() & changed_weights(study)).values():
                log.warning("%s", problem)
        return Judged(study, answer)


@dg.op(description="Imports the logs and judges them, which needs no device.")
def check_logs(context: dg.OpExecutionContext, question: Question) -> Judged:
    study = question.study
    with messages_shown(context, FIELDS), cancellable(context), published(study, context.instance):
        try:
            with showing.work_shown(context, study), chdir(question.working_folder):
                return Judged(study, run_check(study, question.request, question.inputs, read_calibration))
        finally:
            # Imported results are part of the calibration, whatever the verdict.
            summaries.of_readout(study, chart=False).log(context)
            summaries.of_flags(study.catalog()).log(context)


@dg.op(description="Shows the verdict on gate_verdicts, and writes the report.")
def publish_answer(context: dg.OpExecutionContext, judged: list[Judged]) -> Answer:
    from retcal_assets.report.page import write_report

    study, answer = judged[0].study, judged[0].answer  # Only one of the two ops before this has run.
    with messages_shown(context, FIELDS), cancellable(context):
        markdown = markdown_with_field_names(check_markdown(answer), FIELDS)
        shown = showing.answer_metadata(study.catalog(), answer.verdict, answer.deciding, markdown)
        showing.of_verdicts(study, shown).log(context)

        path = study.path(REPORT_FILE).resolve()
        try:
            write_report(study, path)
        except RetcalError as error:
            answer = answer.with_errors(arm_errors(error, [verdict.arm for verdict in answer.results]))
        else:
            summaries.of_report(study.catalog(), path).log(context)
            answer = answer.model_copy(update={"report": str(path)})

        showing.mark_run(context, answer.verdict, answer.deciding)
        if answer.errors:
            raise Incomplete(answer)
    return answer


@dg.job(
    name="check",
    config=dg.ConfigMapping(_run_config, FIELDS),
    description="May I ship this, and if not, what broke? Name `base` and `candidates` in the Launchpad. The run "
    "succeeds whatever the verdict, which is in its log and on the asset gate_verdicts.",
)
def check_job() -> None:
    models, logs = read_request()
    publish_answer([check_models(models), check_logs(logs)])
