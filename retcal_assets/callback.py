"""Checking each checkpoint that a trainer saves. The work is done in another process, from the saved files."""

import inspect
import json
import logging
import math
import os
import re
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import psutil
import torch
from transformers import Trainer, TrainerCallback

from retcal_assets.api import GateResult, StrPath, Tolerance, policy_options, texts
from retcal_assets.engines.private_torch import group_timeout_seconds
from retcal_assets.errors import RetcalError
from retcal_assets.suites import BUILT_IN
from retcal_assets.system import require_supported_system

log = logging.getLogger(__name__)

# With these, the libraries in the other process would try to join the training.
_LAUNCHER = re.compile(r"(LOCAL_|GROUP_|ROLE_)?(RANK|WORLD_SIZE)$|MASTER_|TORCHELASTIC_|ACCELERATE_|FSDP_")
_CHECKING = [sys.executable, "-P", "-m", "retcal_assets.defs.saves"]
# The other ranks also wait for the save itself, and for the check's engine to end.
_SHARE_OF_THE_RANKS_TIMEOUT = 0.7
_ENDING_SECONDS = 15


class RetentionCallback(TrainerCallback):
    """Checks the model at each save, as `retcal check` does, and logs the result through the trainer.

    `base` is the parent: by default, what the model was loaded from. With `stop`, a fail that is repeated on fresh
    screens ends the training. A check is given up after `timeout` seconds, and always before other ranks would give
    up waiting for it. The other arguments are those of `check`.
    """

    def __init__(
        self,
        base: StrPath | None = None,
        *,
        stop: bool = False,
        suite: StrPath | Sequence[StrPath] | None = None,
        tolerance: Tolerance = None,
        advisory: Sequence[str] = (),
        trained_on: StrPath | Sequence[StrPath] = (),
        never: str | Sequence[str] = (),
        system: str | None = None,
        temperature: float | None = None,
        home: StrPath | None = None,
        devices: str | Sequence[str] = (),
        timeout: float | None = None,
    ) -> None:
        require_supported_system()
        suites = texts(suite or [])
        if stop and not set(suites) <= set(BUILT_IN):
            raise RetcalError("stop needs fresh screens to repeat a fail on, and a task file has none.")
        if timeout is not None and not timeout > 0:
            raise RetcalError(f"timeout is a number of seconds above 0, and not {timeout!r}.")
        self._base = None if base is None else os.fspath(base)
        self._timeout = timeout or math.inf
        self._question = {
            "stop": stop,
            "suites": suites,
            "home": home and os.fspath(home),
            "devices": texts(devices),
            "trained_on": texts(trained_on),
            "never": texts(never),
            "system": system,
            "temperature": None if temperature is None else float(temperature),
            **policy_options(tolerance, (), advisory),
        }
        self.results: list[GateResult] = []
        """One for each save that was checked, on the main process."""

    def on_save(self, args: Any, state: Any, control: Any, model: Any = None, **_: Any) -> None:
        stops = [False]  # A list, for the broadcast to fill in on the other ranks.
        if state.is_world_process_zero:
            try:
                folder = Path(args.output_dir, f"checkpoint-{state.global_step}")
                answer = self._check(model, folder, min(self._timeout, _time_limit(args)))
                stops[0] = answer["stop"]
                self._tell(answer["result"], answer["stop"])
            except Exception as error:  # Days of training are worth more than one check.
                log.warning(
                    "retcal could not check step %d, and training goes on: %s", state.global_step, error
                )
        if self._question["stop"] and args.world_size > 1:
            torch.distributed.broadcast_object_list(stops, 0)
        control.should_training_stop |= stops[0]

    def _check(self, model: Any, folder: Path, seconds: float) -> dict[str, Any]:
        base = self._base or getattr(model, "name_or_path", None)
        if not base:
            raise RetcalError(
                "The model does not say what it was loaded from. Give RetentionCallback a base."
            )
        torch.cuda.empty_cache()
        question = self._question | {"base": base, "folder": str(folder), "load_in": _loaded_in(model)}
        output = _run_check(json.dumps(question), seconds)
        answer: dict[str, Any] = json.loads(output.splitlines()[-1])
        if "error" in answer:
            raise RetcalError(answer["error"])
        return answer

    def _tell(self, result: dict[str, Any], stops: bool) -> None:
        self.results.append(GateResult(result["arm"], result["verdict"], result))
        if result["verdict"] == "fail":
            outcome = "fails, so training stops" if stops else "fails"
            log.warning(
                "retcal: %s %s. %s", result["arm"], outcome, " ".join(result["explanation"]["lines"][:2])
            )
        trainer = _calling_trainer()
        if trainer:
            Trainer.log(trainer, _metrics(result))  # TRL's own `log` would empty its averages.


def _time_limit(args: Any) -> float:
    """Ranks that wait longer than their process group allows abort the training."""
    if args.world_size == 1:
        return math.inf
    # A group that the script or Accelerate made has a limit of its own.
    timeout = group_timeout_seconds(args.device) or float(args.ddp_timeout)
    return _SHARE_OF_THE_RANKS_TIMEOUT * timeout


def _loaded_in(model: Any) -> str | None:
    """How bitsandbytes holds the model in training. A 16-bit base would not be that model, nor fit beside it."""
    settings = getattr(getattr(model, "config", None), "quantization_config", None)
    if settings is None:
        return None
    if not isinstance(settings, dict):
        settings = settings.to_dict()
    if settings.get("load_in_8bit"):
        return "int8"
    if not settings.get("load_in_4bit"):
        return None
    kind = str(settings["bnb_4bit_quant_type"])
    return f"{kind}-double" if settings["bnb_4bit_use_double_quant"] else kind


def _run_check(question: str, seconds: float) -> str:
    environment = {name: value for name, value in os.environ.items() if not _LAUNCHER.match(name)}
    with subprocess.Popen(
        _CHECKING, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=environment
    ) as process:
        try:
            output, _ = process.communicate(question, None if math.isinf(seconds) else seconds)
        except subprocess.TimeoutExpired:
            raise RetcalError(
                f"It was given up after {seconds:g} seconds. Finished screens are kept, so the next check has "
                "less to do. For more time, raise the callback's timeout and the trainer's ddp_timeout."
            ) from None
        finally:
            _end(process)
    if process.returncode:
        raise RetcalError(f"The check ended with status {process.returncode}.")
    return output


def _end(process: subprocess.Popen[str]) -> None:
    """Its engine ends with it. Training needs that engine's memory back before it goes on."""
    if process.poll() is None:
        children = psutil.Process(process.pid).children(recursive=True)
        process.kill()
        psutil.wait_procs(children, _ENDING_SECONDS)


def _metrics(result: dict[str, Any]) -> dict[str, float]:
    metrics = {
        "retention/passed": float(result["verdict"] == "pass"),
        "retention/failed": float(result["verdict"] == "fail"),
    }
    for check in result["checks"]:
        if check["points"] is not None:
            parts = [part for part in (check["kind"], check["benchmark"], check["name"]) if part]
            # The total's kind is also its name, and is written once.
            name = "/".join(dict.fromkeys(parts))
            metrics[f"retention/{name}"] = check["points"]
    return metrics


def _calling_trainer() -> Trainer | None:
    """A callback is not given its trainer, which is further up the stack."""
    for caller in inspect.stack(0):
        owner = caller.frame.f_locals.get("self")
        if isinstance(owner, Trainer):
            return owner
    return None
