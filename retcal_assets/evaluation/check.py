"""A check, from its request to its answer: bring the models or their logs into the study, and gate them."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from retcal_assets.config import GateConfig
from retcal_assets.errors import ArmError, RetcalError, arm_errors
from retcal_assets.evaluation.advice.repairs import fix_command
from retcal_assets.evaluation.answer import Answer, answer_for_candidates, answer_for_run
from retcal_assets.evaluation.gating import run_gate
from retcal_assets.evaluation.imports.runs import import_runs, shared_screens
from retcal_assets.evaluation.inputs import Inputs
from retcal_assets.evaluation.judge.marking import require_work
from retcal_assets.evaluation.ladder import is_conversion
from retcal_assets.evaluation.looks import Gated
from retcal_assets.evaluation.picks import pick_a_rung, pick_and_confirm
from retcal_assets.evaluation.plans.gate_request import GateRequest, ReadCalibration, checked_request
from retcal_assets.evaluation.probes.training import read_training
from retcal_assets.evaluation.request import CheckRequest
from retcal_assets.evaluation.sources import add_sources, plain_name, study_for
from retcal_assets.evaluation.tasks.task_sets import fix_files, layout_for
from retcal_assets.evaluation.tasks.variants import as_in_production
from retcal_assets.importers.bundle import ImportOptions
from retcal_assets.importers.scores import read_range
from retcal_assets.stats.rules import ANYTIME
from retcal_assets.store.study import Study

log = logging.getLogger(__name__)


def open_study(home: Path, inputs: Inputs) -> Study:
    """The study that keeps the results. It is started if there is none."""
    suite = inputs.built_in[0] if inputs.built_in else "everyday"
    return study_for(home, inputs.sources, suite, inputs.task_files, inputs.machine)


def run_check(
    study: Study, request: CheckRequest, inputs: Inputs, read_calibration: ReadCalibration
) -> Answer:
    """A candidate that cannot be run is one of the answer's errors. What keeps all from a verdict is raised."""
    if inputs.are_logs:
        ask = partial(_gate_request, study, request, inputs, read_calibration)
        parent, *arms = _import_logs(study, request, inputs)
        gated = _gate_logs(study, parent, arms, ask)
    else:
        gate_request = ask_of_models(study, request, inputs, read_calibration)
        (parent,) = gate_request.controls
        gated = _gate_models(study, gate_request, inputs)

    verdicts = gated.verdicts(study.catalog())
    if inputs.run:
        answer = answer_for_run(inputs.run, parent, verdicts)
    else:
        answer = answer_for_candidates(study.catalog(), parent, verdicts)
    return answer.with_errors([ArmError(arm, cause) for arm, cause in gated.failures.items()])


def ask_of_models(
    study: Study, request: CheckRequest, inputs: Inputs, read_calibration: ReadCalibration
) -> GateRequest:
    """Bring the models, the training data and the task files into the study."""
    parent, *arms = add_sources(study, inputs.sources, checkpoints=bool(inputs.run) or request.checkpoint)
    training = read_training(study, inputs.trained_on)
    is_ladder = len(arms) > 1 and all(is_conversion(study.catalog(), arm) for arm in arms)
    return _gate_request(
        study,
        request,
        inputs,
        read_calibration,
        training=training,
        arms=arms,
        against=[parent],
        suites=_fresh_suites(study, inputs),
        screens=_add_task_files(study, request, inputs),
        share_screens=True,
        pick=inputs.is_picked or is_ladder,
        repairs=_fix_commands(study, request, inputs, parent, arms),
        production=inputs.production,
        judge=add_sources(study, [request.judge])[0] if request.judge else None,
    )


def _fix_commands(
    study: Study, request: CheckRequest, inputs: Inputs, parent: str, arms: Sequence[str]
) -> dict[str, str]:
    """By arm, where the files of both are here."""
    pinned = study.catalog().pinned
    sources = (
        [str(study.home / pinned[arm].files.weights.source) for arm in arms]
        if inputs.run
        else inputs.sources[1:]
    )
    return {
        arm: fix_command(request, source, arm)
        for arm, source in zip(arms, sources, strict=True)
        if not pinned[arm].files.server and not pinned[parent].files.server
    }


def _gate_models(study: Study, request: GateRequest, inputs: Inputs) -> Gated:
    if request.confirms is None:
        return run_gate(study, request)
    return pick_and_confirm(study, request) if inputs.run else pick_a_rung(study, request)


def failed_answer(request: CheckRequest, error: Exception) -> Answer:
    candidates = [plain_name(source) for source in request.candidates]
    # Even a request without candidates has an error to tell.
    errors = arm_errors(error, candidates or [plain_name(request.base)])
    return Answer(parent=plain_name(request.base), verdict="error", errors=errors)


def _gate_request(
    study: Study, request: CheckRequest, inputs: Inputs, read_calibration: ReadCalibration, **subject: Any
) -> GateRequest:
    """`subject` names the arms and their tasks. The rule is the request's."""
    return checked_request(
        study.catalog(),
        read_calibration,
        protocol=request.protocol or _default_protocol(study.config.gate, request, inputs),
        band=request.band,
        max_tasks=request.max_tasks,
        redraw=request.redraw,
        floor=request.floor or None,
        tolerance=request.tolerance,
        improve=request.improve,
        advisory=request.advisory,
        never=request.never,
        **subject,
    )


def _default_protocol(settings: GateConfig, request: CheckRequest, inputs: Inputs) -> str:
    if "protocol" in settings.model_fields_set:
        return settings.protocol
    if request.band is None and settings.band is None:
        return ANYTIME
    # A band asks for one of the protocols that have one.
    return "sequential" if inputs.draws_fresh_tasks else settings.protocol


def _fresh_suites(study: Study, inputs: Inputs) -> Sequence[str | None]:
    """None is the study's own."""
    if inputs.built_in or not inputs.draws_fresh_tasks:
        return inputs.built_in
    return [None if study.config.suite.is_own else "everyday"]


def _add_task_files(study: Study, request: CheckRequest, inputs: Inputs) -> list[str]:
    if not inputs.task_files:
        return []
    layout = layout_for(study, list(request.columns), request.scorer or None, request.last_turn)
    layout = replace(layout, judged=bool(request.judge))
    screens = fix_files(study, [Path(name) for name in inputs.task_files], layout)
    if request.judge:
        require_work(study, screens)
    return [as_in_production(study, name, inputs.production) for name in screens]


def _import_logs(study: Study, request: CheckRequest, inputs: Inputs) -> list[str]:
    scores = read_range(request.score_range or None)
    options = ImportOptions(None, None, tuple(request.metrics), tuple(request.filters), None, scores)
    names, imported = import_runs(study, inputs.sources, options)
    for warning in dict.fromkeys(imported.warnings):
        log.warning("%s", warning)
    return names


def _gate_logs(study: Study, parent: str, arms: Sequence[str], ask: partial[GateRequest]) -> Gated:
    """Each is judged on the tasks that it shares with the parent, which its own limit may have cut."""
    by_screens: dict[tuple[str, ...], list[str]] = {}
    gated = Gated()
    for arm in arms:
        try:
            by_screens.setdefault(tuple(shared_screens(study.catalog(), arm, parent)), []).append(arm)
        except RetcalError as error:
            gated.failures[arm] = str(error)
    for screens, alike in by_screens.items():
        gate_request = ask(arms=alike, against=[parent], screens=screens, as_benchmarks=True)
        gated = gated.plus(run_gate(study, gate_request))
    gated.finished.sort(key=lambda plan: arms.index(plan.arm.name))
    return gated
