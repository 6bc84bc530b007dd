"""Checking each checkpoint that a trainer saves. The work is done in another process, from the saved files."""

import inspect
import json
import logging
import os
import re
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from transformers import Trainer, TrainerCallback

from retcal_assets.api import GateResult, StrPath, Tolerance, policy_options, texts
from retcal_assets.errors import RetcalError
from retcal_assets.suites import BUILT_IN

log = logging.getLogger(__name__)

# With these, the libraries in the other process would try to join the training.
_LAUNCHER = re.compile(r"(LOCAL_|GROUP_|ROLE_)?(RANK|WORLD_SIZE)$|MASTER_|TORCHELASTIC_|ACCELERATE_|FSDP_")


class RetentionCallback(TrainerCallback):
    """Checks the model at each save, as `retcal check` does, and logs the result through the trainer.

    `base` is the parent: by default, what the model was loaded from. With `stop`, a fail that is repeated on fresh
    screens ends the training. The other arguments are those of `check`.
    """

    def __init__(
        self,
        base: StrPath | None = None,
        *,
        stop: bool = False,
        suite: StrPath | Sequence[StrPath] | None = None,
        tolerance: Tolerance = None,
        advisory: Sequence[str] = (),
        home: StrPath | None = None,
    ) -> None:
        if stop and not set(texts(suite or [])) <= set(BUILT_IN):
            raise RetcalError("stop needs fresh screens to repeat a fail on, and a task file has none.")
        self._base = None if base is None else os.fspath(base)
        self._question = {"stop": stop, "suites": texts(suite or []), "home": home and os.fspath(home)}
        self._question |= policy_options(tolerance, (), advisory)
        self.results: list[GateResult] = []
        """One for each save that was checked, on the main process."""

    def on_save(self, args: Any, state: Any, control: Any, model: Any = None, **_: Any) -> None:
        stops = [False]
        if state.is_world_process_zero:
            try:
                answer = self._check(model, Path(args.output_dir, f"checkpoint-{state.global_step}"))
                stops[0] = answer["stop"]
                self._tell(answer["result"], answer["stop"])
            except Exception as error:  # Days of training are worth more than one check.
                log.warning(
                    "retcal could not check step %d, and training goes on: %s", state.global_step, error
                )
        if self._question["stop"] and args.world_size > 1:
            torch.distributed.broadcast_object_list(stops, 0)
        control.should_training_stop |= stops[0]

    def _check(self, model: Any, folder: Path) -> dict[str, Any]:
        if not (base := self._base or getattr(model, "name_or_path", None)):
            raise RetcalError(
                "The model does not say what it was loaded from. Give RetentionCallback a base."
            )
        torch.cuda.empty_cache()
        done = subprocess.run(
            [sys.executable, "-P", "-m", "retcal_assets.defs.saves"],
            input=json.dumps(self._question | {"base": base, "folder": str(folder)}),
            stdout=subprocess.PIPE,
            text=True,
            env={name: value for name, value in os.environ.items() if not _LAUNCHER.match(name)},
            check=True,
        )
        answer: dict[str, Any] = json.loads(done.stdout.splitlines()[-1])
        if "error" in answer:
            raise RetcalError(answer["error"])
        return answer

    def _tell(self, result: dict[str, Any], stops: bool) -> None:
        self.results.append(GateResult(result["arm"], result["verdict"], result))
        if result["verdict"] == "fail":
            why = " ".join(result["explanation"]["lines"][:2])
            log.warning("retcal: %s fails%s. %s", result["arm"], ", so training stops" * stops, why)
        metrics = {f"retention/{name}": float(result["verdict"] == name[:4]) for name in ("passed", "failed")}
        for check in (check for check in result["checks"] if check["points"] is not None):
            parts = dict.fromkeys(filter(None, (check["kind"], check["benchmark"], check["name"])))
            metrics["/".join(["retention", *parts])] = check["points"]
        # A callback is not given its trainer, which is further up the stack. TRL's own `log` would empty its averages.
        callers = (frame.frame.f_locals.get("self") for frame in inspect.stack(0))
        if trainer := next((each for each in callers if isinstance(each, Trainer)), None):
            Trainer.log(trainer, metrics)
