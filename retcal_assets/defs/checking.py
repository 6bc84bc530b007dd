"""`check`, as runs of the jobs: one that brings the arms in, the gate, and the report."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from retcal_assets.arms import is_complete
from retcal_assets.defs.launch import Launch, gate, write_report
from retcal_assets.errors import ArmsFailed, RetcalError, error_rows
from retcal_assets.stats.verdict import worst
from retcal_assets.store.schema import Row
from retcal_assets.study.checkpoints import is_run
from retcal_assets.study.curve import checkpoint_results, onsets
from retcal_assets.study.folder import Study
from retcal_assets.study.gate.policy import read_policy
from retcal_assets.study.gate.wording import overall
from retcal_assets.study.imports.runs import shared_screens
from retcal_assets.study.ladder import rungs, smallest_passing
from retcal_assets.study.machine import read_machine
from retcal_assets.study.sources import are_logs, plain_name, study_for, with_models
from retcal_assets.suites import BUILT_IN

Answers = tuple[str, list[Row], RetcalError | None]
_FOR_LOGS = ("metrics", "filters", "score_range")
_FOR_FILES = ("scorer", "columns", "last_turn")


def check(
    home: Path, base: str, candidates: Sequence[str], suites: Sequence[str] = (), **options: Any
) -> tuple[Row, RetcalError | None]:
    """What `retcal check --json` prints, and the error that kept any candidate from a verdict."""
    answer: Row = {"parent": plain_name(base), "results": [], "report": None}
    answer |= {"ladder": None, "pick": None, "onsets": None, "confirmation": None}
    try:
        study, found, error = _check(home, base, candidates, suites, options)
        answer |= found
        answer["report"] = str(write_report(study))
    except RetcalError as failure:
        error = failure
    answer["errors"] = error_rows(error, [plain_name(source) for source in candidates])
    if error:
        answer["verdict"] = "error"
    return answer, error


def _check(
    home: Path, base: str, candidates: Sequence[str], suites: Sequence[str], options: Row
) -> tuple[Study, Row, RetcalError | None]:
    if not candidates:
        raise RetcalError("Name at least one candidate to check.")
    machine = read_machine(*(options.pop(name, None) for name in ("engine", "devices", "load_in")))
    base, *rest = with_models([base, *candidates], options.pop("models", None) or ())
    sources = [base, *dict.fromkeys(rest)]
    options = {
        name: value for name, value in options.items() if value or (name == "band" and value is not None)
    }
    read_policy(options.get("tolerance", ()), (), ())
    runs = [] if options.pop("final", False) else [source for source in sources[1:] if is_run(source)]
    if runs and len(sources) > 2:
        raise RetcalError(
            f"{runs[0]} is a training run, which is checked on its own. --final takes only its model."
        )
    logs, built_in = are_logs(sources), [name for name in suites if name in BUILT_IN]
    files = [name for name in suites if name not in BUILT_IN]
    if built_in[1:] or (built_in and files and not runs):
        raise RetcalError(f"--suite {built_in[0]} draws fresh screens, so it goes with no other --suite.")
    _require_options_apply(options, logs, suites, files)
    study = study_for(home, sources, next(iter(built_in), "everyday"), files, machine)
    # What study.toml sets stands. Where it is silent, fresh screens are drawn only until the evidence decides.
    is_fresh = not logs and (runs or not files)
    if is_fresh and "protocol" not in study.config.gate.model_fields_set:
        options.setdefault("protocol", "sequential")
    if logs:
        parent, results, error = _logs(study, sources, options)
    else:
        parent, results, error = _models(study, sources, built_in, files, options | {"pick": bool(runs)})
    found = _of_run(runs[0], results) if runs else _of_candidates(study, parent, results)
    return study, found | {"parent": parent}, error


def _require_options_apply(options: Row, logs: bool, suites: Sequence[str], files: Sequence[str]) -> None:
    if logs and (suites or options.keys() & _FOR_FILES):
        raise RetcalError(
            "Logs bring their own tasks and scores, so --suite, --scorer and --column do not apply."
        )
    if not logs and options.keys() & _FOR_LOGS:
        raise RetcalError("--metric, --filter and --range apply to logs, and these sources are models.")
    if not files and options.keys() & _FOR_FILES:
        raise RetcalError("--scorer, --column and --last-turn go with --suite FILE.")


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


def _models(study: Study, sources: list[str], built_in: list[str], files: list[str], options: Row) -> Answers:
    pinning = {"sources": sources, "checkpoints": options["pick"] or options.pop("checkpoint", False)}
    parent, *arms = Launch(study, "add_arm", authenticated_composites=pinning).run().reported("names")
    if built_in or not (files or study.config.suite.is_own):
        options["suite"] = next(iter(built_in), "everyday")
    return parent, *gate(study, arms=arms, against=[parent], share_screens=True, task_files=files, **options)


def _logs(study: Study, sources: list[str], options: Row) -> Answers:
    config = {"paths": sources, "arm_each": True} | {
        name: options.pop(name) for name in _FOR_LOGS if name in options
    }
    parent, *arms = (
        Launch(study, "import_results", imported_results=config, pooled_readout={"chart": False})
        .run()
        .reported("names")
    )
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
            study, arms=alike, against=[parent], screens=list(screens), as_benchmarks=True, **options
        )
        results += judged
    results.sort(key=lambda result: arms.index(result["arm"]))
    return parent, results, ArmsFailed(failures) if failures else None
