"""What a request's sources and suites turn out to be. Options that do not apply to them are refused here."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from retcal_assets.errors import RetcalError
from retcal_assets.evaluation.checkpoints import is_run
from retcal_assets.evaluation.plans.policy import read_policy
from retcal_assets.evaluation.request import CheckRequest
from retcal_assets.evaluation.sources import are_logs, with_models
from retcal_assets.files import check_file, read_lines
from retcal_assets.files.text import storable
from retcal_assets.forbidden import check_patterns
from retcal_assets.models.server import refuse_secrets
from retcal_assets.scoring import JUDGE
from retcal_assets.store.machine import Machine, read_machine
from retcal_assets.suites import BUILT_IN
from retcal_assets.suites.production import Production

_MOST_SYSTEM_BYTES = 1 << 20
_HOTTEST = 10


@dataclass(frozen=True)
class Inputs:
    sources: list[str]
    """The base, and then each candidate once."""
    are_logs: bool
    run: str | None
    """The folder of a training run, which is then the only candidate."""
    built_in: list[str]
    """In a fixed order, with `everyday` first."""
    task_files: list[str]
    machine: Machine
    trained_on: list[Path]
    production: Production
    is_picked: bool = False
    """Whether what ships is chosen among several, as of a run or a repair."""

    @property
    def draws_fresh_tasks(self) -> bool:
        """A pick is confirmed on fresh tasks, also where task files rank those that it is chosen from."""
        return not self.are_logs and bool(self.is_picked or self.built_in or not self.task_files)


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

    built_in = [name for name in BUILT_IN if name in request.suites]
    task_files = [name for name in dict.fromkeys(request.suites) if name not in BUILT_IN]

    inputs = Inputs(
        sources, logs, run, built_in, task_files, machine, trained_on, _production(request), bool(run)
    )
    _require_options_apply(request, inputs)
    return inputs


def _production(request: CheckRequest) -> Production:
    system, temperature = request.system, request.temperature
    if system and system.startswith("@"):
        path = Path(system[1:]).expanduser()
        try:
            system = "".join(read_lines(path, _MOST_SYSTEM_BYTES))
        except RetcalError as error:
            raise RetcalError(f"--system: {error}") from error
    if system is not None and not system.strip():
        raise RetcalError("--system is empty. Give the system prompt, or @ and a file that holds it.")
    if temperature is not None and not 0 <= temperature <= _HOTTEST:
        raise RetcalError(f"--temperature takes a number from 0 to {_HOTTEST}, and not {temperature:g}.")
    return Production(system=system and storable(system.strip()), temperature=temperature)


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
    if inputs.are_logs and (inputs.production or request.judge):
        raise RetcalError("--system, --temperature and --judge apply to models, and these sources are logs.")
    if request.judge:
        refuse_secrets(request.judge)
    if request.judge and not inputs.task_files:
        raise RetcalError("--judge grades tasks of your own, so it goes with --suite FILE.")
    if request.scorer == JUDGE and not request.judge:
        raise RetcalError("--scorer judge needs --judge, which names the model.")
    if for_logs and not inputs.are_logs:
        raise RetcalError("--metric, --filter and --range apply to logs, and these sources are models.")
    if for_files and not inputs.task_files:
        raise RetcalError("--scorer, --column and --last-turn go with --suite FILE.")
