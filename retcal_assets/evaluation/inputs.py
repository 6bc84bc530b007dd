"""What a request's sources and suites turn out to be. Options that do not apply to them are refused here."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from retcal_assets.errors import RetcalError
from retcal_assets.evaluation.checkpoints import is_run
from retcal_assets.evaluation.plans.policy import read_policy
from retcal_assets.evaluation.request import CheckRequest
from retcal_assets.evaluation.sources import are_logs, with_models
from retcal_assets.files import check_file
from retcal_assets.forbidden import check_patterns
from retcal_assets.store.machine import Machine, read_machine
from retcal_assets.suites import BUILT_IN


@dataclass(frozen=True)
class Inputs:
    sources: list[str]
    """The base, and then each candidate once."""
    are_logs: bool
    run: str | None
    """The folder of a training run, which is then the only candidate."""
    built_in: str | None
    task_files: list[str]
    machine: Machine
    trained_on: list[Path]

    @property
    def draws_fresh_tasks(self) -> bool:
        """A run's pick is confirmed on fresh tasks, also where task files rank its checkpoints."""
        return not self.are_logs and bool(self.run or not self.task_files)


def resolve(request: CheckRequest) -> Inputs:
    """Nothing is stored yet, so a mistake leaves no study behind."""
    if not request.candidates:
        raise RetcalError("Name at least one candidate to check.")
    machine = read_machine(request.engine, request.devices, request.load_in)
    base, *named = with_models([request.base, *request.candidates], request.models)
    candidates = list(dict.fromkeys(named))
    read_policy(request.tolerance, (), ())
    check_patterns(request.never)
    trained_on = [Path(name).expanduser().absolute() for name in dict.fromkeys(request.trained_on)]
    for path in trained_on:
        check_file(path, None, 0)
    run = None if request.final else _training_run(candidates)
    sources = [base, *candidates]
    logs = are_logs(sources)

    built_in = [name for name in request.suites if name in BUILT_IN]
    task_files = [name for name in request.suites if name not in BUILT_IN]
    if len(built_in) > 1 or (built_in and task_files and not run):
        raise RetcalError(f"--suite {built_in[0]} draws fresh screens, so it goes with no other --suite.")

    inputs = Inputs(sources, logs, run, built_in[0] if built_in else None, task_files, machine, trained_on)
    _require_options_apply(request, inputs)
    return inputs


def _training_run(candidates: Sequence[str]) -> str | None:
    runs = [source for source in candidates if is_run(source)]
    if runs and len(candidates) > 1:
        raise RetcalError(
            f"{runs[0]} is a training run, which is checked on its own. --final takes only its model."
        )
    return runs[0] if runs else None


def _require_options_apply(request: CheckRequest, inputs: Inputs) -> None:
    for_files = request.scorer or request.columns or request.last_turn
    for_logs = request.metrics or request.filters or request.score_range
    if inputs.are_logs and (request.suites or for_files):
        raise RetcalError(
            "Logs bring their own tasks and scores, so --suite, --scorer and --column do not apply."
        )
    if inputs.are_logs and request.trained_on:
        raise RetcalError("--trained-on probes a model, and these sources are logs.")
    if for_logs and not inputs.are_logs:
        raise RetcalError("--metric, --filter and --range apply to logs, and these sources are models.")
    if for_files and not inputs.task_files:
        raise RetcalError("--scorer, --column and --last-turn go with --suite FILE.")
