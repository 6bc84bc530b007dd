"""Which devices this machine has and what suits them, found without importing torch."""

import os
import subprocess
from functools import cache
from importlib.util import find_spec
from typing import NamedTuple

from retcal_assets.errors import RetcalError


class Gpu(NamedTuple):
    selector: str
    """What `CUDA_VISIBLE_DEVICES` calls it, in PCI bus order."""
    identity: str
    """The same for every process that uses this card, however each numbers it."""
    capability: float | None = None


def query_gpus(fields: str) -> list[list[str]]:
    """A row for each card, from nvidia-smi."""
    command = ["nvidia-smi", f"--query-gpu={fields}", "--format=csv,noheader"]
    try:
        output = subprocess.run(command, capture_output=True, text=True, check=True, timeout=60).stdout
    except (OSError, subprocess.SubprocessError):
        return []
    rows = ([part.strip() for part in line.split(",")] for line in output.splitlines())
    return [row for row in rows if len(row) == fields.count(",") + 1]


@cache
def _installed_gpus() -> tuple[Gpu, ...]:
    rows = query_gpus("index,uuid,compute_cap")
    return tuple(
        Gpu(index, uuid, float(capability) if capability[:1].isdigit() else None)
        for index, uuid, capability in rows
    )


def _visible_selectors() -> list[str] | None:
    """The entries of `CUDA_VISIBLE_DEVICES` up to the first invalid one, as CUDA reads them."""
    value = os.environ.get("CUDA_VISIBLE_DEVICES")
    if value is None:
        return None
    selectors = []
    for entry in map(str.strip, value.split(",")):
        if not (entry.isdigit() or entry.startswith(("GPU-", "MIG-"))):
            break
        selectors.append(entry)
    return selectors


def gpus_of(device: str) -> list[Gpu]:
    """The cards that a name such as `cuda:0,1` means in this process. None for `cpu` and `mps`."""
    if not device.startswith("cuda:"):
        return []
    numbers = [int(number) for number in device.removeprefix("cuda:").split(",")]
    if len(set(numbers)) < len(numbers):
        raise RetcalError(f"The device {device} names one GPU twice.")
    visible = _visible_selectors()
    if visible is not None and max(numbers) >= len(visible):
        raise RetcalError(f"There is no {device}: CUDA_VISIBLE_DEVICES shows {len(visible)} GPU(s).")
    return [_gpu(str(number) if visible is None else visible[number], device) for number in numbers]


def _gpu(selector: str, device: str) -> Gpu:
    installed = _installed_gpus()
    for gpu in installed:
        if selector == gpu.selector or gpu.identity.startswith(selector):
            return gpu
    if installed and not selector.startswith("MIG-"):
        raise RetcalError(f"There is no {device}: nvidia-smi lists no GPU {selector}.")
    return Gpu(selector, f"gpu-{selector}")


def visible_devices() -> list[str]:
    visible = _visible_selectors()
    return [f"cuda:{n}" for n in range(len(_installed_gpus() if visible is None else visible))] * bool(
        _installed_gpus()
    )


def used_mib(device: str) -> int:
    """By every process, on the device's cards."""
    ours = {gpu.identity for gpu in gpus_of(device)}
    rows = query_gpus("uuid,memory.used") if ours else []
    return sum(int(used.split()[0]) for uuid, used in rows if uuid in ours and used[:1].isdigit())


def _torch_has_cuda() -> bool:
    from importlib.metadata import PackageNotFoundError, version

    try:
        return not version("torch").endswith("+cpu")
    except PackageNotFoundError:
        return False


def default_device() -> str:
    """`cuda:0` if a GPU is visible and torch was built for it, else `cpu`."""
    return "cuda:0" if _visible_selectors() != [] and _installed_gpus() and _torch_has_cuda() else "cpu"


def default_devices() -> list[str]:
    """Every GPU that torch can use, or else the CPU."""
    return ["cpu"] if default_device() == "cpu" else visible_devices()


def default_dtype(device: str) -> str:
    """bfloat16 on a GPU, float16 on one too old for that, and float32 elsewhere."""
    if not (gpus := gpus_of(device)):
        return "float32"
    return "float16" if any(gpu.capability and gpu.capability < 8 for gpu in gpus) else "bfloat16"


def detect_engine() -> str:
    """vLLM where it is installed with a GPU, else transformers."""
    return "vllm" if find_spec("vllm") and default_device() != "cpu" else "transformers"
