"""`check`, as runs of the jobs: one that brings the arms in, the gate, and the report."""

from pathlib import Path
from typing import Any

from retcal_assets.defs.launch import Launch, gate, write_report
from retcal_assets.errors import ArmsFailed, RetcalError, error_rows
from retcal_assets.evaluation.curve import checkpoint_results, onsets
from retcal_assets.evaluation.imports.runs import shared_screens
from retcal_assets.evaluation.inputs import Inputs, resolve
from retcal_assets.evaluation.ladder import rungs, smallest_passing
from retcal_assets.evaluation.request import CheckRequest
from retcal_assets.evaluation.sources import plain_name, study_for
from retcal_assets.models import is_complete
from retcal_assets.report.wording import overall
from retcal_assets.stats.verdict import worst
from retcal_assets.store.schema import Row
from retcal_assets.store.study import Study

Answers = tuple[str, list[Row], RetcalError | None]


def check(home: Path, request: CheckRequest) -> tuple[Row, RetcalError | None]:
    """What `retcal check --json` prints, and the error that kept any candidate from a verdict."""
    answer: Row = {"parent": plain_name(request.base), "results": [], "report": None}
    answer |= {"ladder": None, "pick": None, "onsets": None, "confirmation": None}
    try:
        study, found, error = _check(home, request)
        answer |= found
        answer["report"] = str(write_report(study))
    except RetcalError as failure:
        error = failure
    answer["errors"] = error_rows(error, [plain_name(source) for source in request.candidates])
    if error:
        answer["verdict"] = "error"
    return answer, error


def _check(home: Path, request: CheckRequest) -> tuple[Study, Row, RetcalError | None]:
    inputs = resolve(request)
    study = study_for(home, inputs.sources, inputs.built_in or "everyday", inputs.task_files, inputs.machine)
    if inputs.are_logs:
        parent, results, error = _logs(study, request, inputs)
    else:
        parent, results, error = _models(study, request, inputs)
    found = _of_run(inputs.run, results) if inputs.run else _of_candidates(study, parent, results)
    return study, found | {"parent": parent}, error


def _rule(study: Study, request: CheckRequest, inputs: Inputs) -> Row:
    """The part of the gate's config that logs and models share."""
    protocol = request.protocol or None
    # What study.toml sets stands. Where it is silent, fresh screens are drawn only until the evidence decides.
    if not protocol and inputs.draws_fresh_tasks and "protocol" not in study.config.gate.model_fields_set:
        protocol = "sequential"
    return {
        "protocol": protocol,
        "band": request.band,
        "redraw": request.redraw,
        "floor": request.floor or None,
        "tolerance": list(request.tolerance),
        "improve": list(request.improve),
        "advisory": list(request.advisory),
    }


def _of_candidates(study: Study, parent: str, results: list[Row]) -> Row:
    ladder = rungs(study.catalog(), parent, results)
    verdict = overall(results) if results else "undecided"
    return {
        "results": results,
        "ladder": ladder,
        "pick": ladder and smallest_passing(ladder),
        "verdict": verdict,
    }


def _of_run(folder: str, gates: list[Row]) -> Row:
    """The verdict is the pick's. It is never a pass for a folder whose own model may not ship."""
    results, confirmation = checkpoint_results(gates)
    pick = confirmation["arm"] if confirmation and confirmation["verdict"] == "pass" else None
    own = [each["verdict"] for each in results[-1:] if is_complete(Path(folder).expanduser())]
    unpicked = "fail" if any(each["verdict"] == "fail" for each in results) else "undecided"
    verdicts: list[Any] = [confirmation["verdict"] if confirmation else unpicked, *own]
    return {
        "results": results,
        "onsets": onsets(results),
        "confirmation": confirmation,
        "pick": pick,
        "verdict": worst(verdicts),
    }


def _models(study: Study, request: CheckRequest, inputs: Inputs) -> Answers:
    pinning = {"sources": inputs.sources, "checkpoints": bool(inputs.run) or request.checkpoint}
    parent, *arms = Launch(study, "add_arm", authenticated_composites=pinning).run().reported("names")
    suite = inputs.built_in
    if not (suite or inputs.task_files or study.config.suite.is_own):
        suite = "everyday"
    results, error = gate(
        study,
        arms=arms,
        against=[parent],
        suite=suite,
        share_screens=True,
        pick=bool(inputs.run),
        task_files=inputs.task_files,
        scorer=request.scorer or None,
        columns=list(request.columns),
        last_turn=request.last_turn,
        **_rule(study, request, inputs),
    )
    return parent, results, error


def _logs(study: Study, request: CheckRequest, inputs: Inputs) -> Answers:
    config = {
        "paths": inputs.sources,
        "arm_each": True,
        "metrics": list(request.metrics),
        "filters": list(request.filters),
        "score_range": request.score_range or None,
    }
    importing = Launch(study, "import_results", imported_results=config, pooled_readout={"chart": False})
    parent, *arms = importing.run().reported("names")
    rule = _rule(study, request, inputs)
    by_screens: dict[tuple[str, ...], list[str]] = {}
    failures: dict[str, str] = {}
    for arm in arms:
        try:
            by_screens.setdefault(tuple(shared_screens(study.catalog(), arm, parent)), []).append(arm)
        except RetcalError as error:
            failures[arm] = str(error)
    results = []
    for screens, alike in by_screens.items():
        judged, _ = gate(
            study, arms=alike, against=[parent], screens=list(screens), as_benchmarks=True, **rule
        )
        results += judged
    results.sort(key=lambda result: arms.index(result["arm"]))
    return parent, results, ArmsFailed(failures) if failures else None
