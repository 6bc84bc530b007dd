"""An engine that does what a prompt's task id tells it to, and a caller for tests to kill."""

import os
import re
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from multiprocessing.shared_memory import SharedMemory
from pathlib import Path

from retcal_assets.engines import EngineSpec, Generation, claim_device, start_engine
from retcal_assets.errors import RetcalError
from retcal_assets.tasks import Message, Prompt


class Unruly:
    def __init__(self, spec, device):
        print("noise")

    def versions(self):
        # Like vLLM's workers, this child inherits no lock and outlives a parent that is killed.
        child = subprocess.Popen(["sleep", "600"])
        return {
            "pids": f"{os.getpid()} {child.pid}",
            "modules": " ".join(sys.modules),
            "SIGTERM": signal.getsignal(signal.SIGTERM).name,
            **os.environ,
        }

    def check(self, prompts):
        if any(prompt.task_id == "long" for prompt in prompts):
            raise RetcalError("too long")

    def generate(self, prompts, advance):
        for prompt in prompts:
            self._misbehave(prompt, advance)
            advance(1)
        return [Generation(p.task_id, p.question, 1, 1, "stop") for p in prompts if p.task_id != "skip"]

    def _misbehave(self, prompt, advance):
        match prompt.task_id:
            case "exit":
                os._exit(7)
            case "kill":
                os.kill(os.getpid(), signal.SIGKILL)
            case "raise":
                raise KeyError("no such thing")
            case "hang":
                advance(0)
                re.match("(a+)+b", "a" * 99)  # Native code that lets no other thread run.
            case "share":
                self.memory = SharedMemory(prompt.question, create=True, size=8)
            case "deaf":
                signal.signal(signal.SIGTERM, signal.SIG_IGN)
            case "tidy":
                signal.signal(signal.SIGTERM, lambda *_: sys.exit(print("tidied")))
            case "slow":
                for _ in range(25):
                    time.sleep(0.1)
                    advance(0)


def prompts(*task_ids):
    return [Prompt(task_id, (Message("user", task_id.upper()),)) for task_id in task_ids]


@contextmanager
def running(folder, engine="retcal_assets_tests.engines.unruly:Unruly", device="cpu"):
    spec = EngineSpec(engine, folder, None, "float32", 8)
    with (
        claim_device([device], print) as claimed,
        start_engine(spec, claimed, stall_seconds=60, log=folder / "log") as handle,
    ):
        yield handle


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    try:
        with running(Path(sys.argv[1])) as handle:
            handle.generate(prompts("hang"), lambda _: print(handle.versions["pids"], flush=True))
    except KeyboardInterrupt:
        sys.exit(130)
