"""The caller's side of an engine's process: starting it, talking to it, and noticing its end."""

import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import psutil

from retcal_assets.engines.devices import gpus_of
from retcal_assets.engines.locks import Device
from retcal_assets.engines.protocol import EngineSpec, Generation, Reading
from retcal_assets.errors import RetcalError
from retcal_assets.models.layout import quantization_of
from retcal_assets.tasks import Prompt

_EXIT_SECONDS = 10
# Run as a script, which spares it the imports of its package.
_SUPERVISOR = Path(__file__).with_name("supervisor.py")

# Defaults, which the caller's environment overrides.
TUNED = {
    # A pass through a model frees what the next one needs. glibc keeps up to 1 GiB of it, in huge pages.
    "GLIBC_TUNABLES": (
        f"glibc.malloc.hugetlb=1:glibc.malloc.mmap_threshold={32 << 20}:glibc.malloc.trim_threshold={1 << 30}"
    ),
    # oneDNN keeps a kernel for each shape of pass, and they seldom come again.
    "LRU_CACHE_CAPACITY": "64",
    "ONEDNN_PRIMITIVE_CACHE_CAPACITY": "64",
    # OpenMP's threads spin while they wait. Beside any other busy process, its default is ten times slower.
    "GOMP_SPINCOUNT": "3000",
    # Overflow would otherwise read as wrong answers.
    "VLLM_RAISE_ON_LOGIT_NANS": "1",
    # A Mac's CPU does what its GPU has no operator for.
    "PYTORCH_ENABLE_MPS_FALLBACK": "1",
}

_ISOLATED = {
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_HUB_DISABLE_PROGRESS_BARS": "1",
    "DO_NOT_TRACK": "1",
    "VLLM_NO_USAGE_STATS": "1",
    "VLLM_HOST_IP": "127.0.0.1",
    "VLLM_LOOPBACK_IP": "127.0.0.1",
    "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo",
    "NCCL_SOCKET_IFNAME": "lo",
    # With its scheduler in a second process, vLLM's batches, and so its arithmetic, depend on timing.
    "VLLM_ENABLE_V1_MULTIPROCESSING": "0",
    # The order in which nvidia-smi, and so the locks, number the cards.
    "CUDA_DEVICE_ORDER": "PCI_BUS_ID",
}


class EngineHandle:
    """A loaded engine. Every way in which it can fail is a `RetcalError`."""

    versions: dict[str, str]
    load_seconds: float

    def __init__(
        self, process: subprocess.Popen[bytes], channel: Connection, stall_seconds: float, log: Path
    ):
        self._process = process
        self._channel = channel
        self._stall_seconds = stall_seconds
        self._log = log

    def load(self, spec: EngineSpec, device: Device) -> None:
        self.versions = self._ask("load", (spec, device.name))

    def check(self, prompts: Sequence[Prompt]) -> None:
        """Raise if a prompt and the token limit do not fit the context."""
        self._ask("check", list(prompts))

    def generate(self, prompts: Sequence[Prompt], advance: Callable[[int], None]) -> list[Generation]:
        generations: list[Generation] = self._ask("generate", list(prompts), advance)
        if [generation.task_id for generation in generations] != [prompt.task_id for prompt in prompts]:
            raise RetcalError("The engine did not answer each prompt once and in order.")
        return generations

    def read(self, replies: Sequence[tuple[Prompt, str]]) -> list[Reading]:
        return list(self._ask("read", list(replies)))

    def swap(self, spec: EngineSpec) -> bool:
        """Go on to another arm. After False it is of no more use, and a new engine names any fault."""
        started = time.monotonic()
        with suppress(RetcalError):
            if self._ask("swap", spec):
                self.versions = self.versions_now()
                self.load_seconds = time.monotonic() - started
                return True
        return False

    def versions_now(self) -> dict[str, str]:
        """A server says some of it only with its replies."""
        return dict(self._ask("versions", None))

    def processes(self) -> list[psutil.Process]:
        return psutil.Process(self._process.pid).children(recursive=True)

    def _ask(self, request: str, argument: object, advance: Callable[[int], None] | None = None) -> Any:
        with suppress(ConnectionError):  # The reply says why.
            self._channel.send((request, argument))
        while True:
            kind, value = self._receive()
            if kind == "done":
                return value
            if kind == "refused":
                raise RetcalError(value)
            if kind == "failed":
                raise RetcalError(f"The engine failed with {value} (see {self._log}).")
            if advance:
                advance(value)

    def _receive(self) -> tuple[str, Any]:
        try:
            # In slices, because the system call takes no timeout beyond some weeks.
            deadline = time.monotonic() + self._stall_seconds
            while not self._channel.poll(min(self._stall_seconds, 1)):
                if time.monotonic() >= deadline:
                    raise RetcalError(
                        f"The engine hung: it gave no sign of life for {self._stall_seconds:g} seconds "
                        f"and was stopped (see {self._log}). If it is only slow, raise stall_seconds."
                    )
            reply: tuple[str, Any] = self._channel.recv()
        except (EOFError, OSError):
            raise RetcalError(f"The engine died: {self._cause_of_death()} (see {self._log}).") from None
        return reply

    def _cause_of_death(self) -> str:
        try:
            status = self._process.wait(_EXIT_SECONDS)
        except subprocess.TimeoutExpired:
            return "it closed its connection"
        # A negative status is the signal that ended the supervisor. It reports the engine's as 128 more.
        number = -status if status < 0 else status - 128
        if number == signal.SIGKILL:
            return "it was killed by SIGKILL, which often means that memory ran out"
        if number in set(signal.Signals):
            return f"it was killed by {signal.Signals(number).name}"
        return f"it exited with status {status}"


@contextmanager
def start_engine(
    spec: EngineSpec, device: Device, *, stall_seconds: float, log: Path
) -> Iterator[EngineHandle]:
    """Load `spec` in a new process. On leaving, that process and all that it started are gone."""
    started = time.monotonic()
    with ExitStack() as stack:
        ours, theirs = socket.socketpair()
        channel = stack.enter_context(Connection(ours.detach()))
        with theirs:
            process = _spawn(spec, theirs.fileno(), device, log)
        stack.callback(_stop, process)
        handle = EngineHandle(process, channel, stall_seconds, log)
        handle.load(spec, device)
        handle.load_seconds = time.monotonic() - started
        yield handle


def needs_kernels(spec: EngineSpec) -> bool:
    """transformers gets the kernels for MXFP4, FP8 and the like from the Hub, and cannot do without them."""
    return spec.engine == "transformers" and quantization_of(spec.model) not in (None, "bitsandbytes")


def environment_for(spec: EngineSpec, device: Device) -> dict[str, str]:
    environment = {
        **TUNED,
        **os.environ,
        **_ISOLATED,
        "CUDA_VISIBLE_DEVICES": ",".join(gpu.selector for gpu in gpus_of(device.name)),
        "PYTHONPATH": os.pathsep.join(filter(None, sys.path)),
    }
    # Online, transformers would fetch optional kernels for any model, and replies could change with them.
    if not needs_kernels(spec):
        environment["HF_HUB_OFFLINE"] = "1"
    return environment


def _spawn(spec: EngineSpec, channel: int, device: Device, log: Path) -> subprocess.Popen[bytes]:
    environment = environment_for(spec, device)
    try:
        log.parent.mkdir(parents=True, exist_ok=True)
        with log.open("ab") as output:
            return subprocess.Popen(
                [sys.executable, "-P", str(_SUPERVISOR), str(channel)],
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=output,
                env=environment,
                pass_fds=(channel, *device.descriptors),
                # Ctrl-C then reaches only the caller, who ends the engine.
                start_new_session=True,
            )
    except OSError as error:
        raise RetcalError(f"The engine could not start: {error}.") from error


def _stop(process: subprocess.Popen[bytes]) -> None:
    """Close the supervisor's standard input, as the caller's death would."""
    if process.stdin:
        process.stdin.close()
    # A process that is stuck in a driver cannot be killed. It keeps the device's lock, as it should.
    with suppress(subprocess.TimeoutExpired):
        process.wait(_EXIT_SECONDS)
