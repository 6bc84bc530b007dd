"""Which devices this machine has, found without importing torch."""

import os
import platform
import subprocess
import sys
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from typing import NamedTuple

from retcal_assets.errors import RetcalError

_FIRST_WITH_BFLOAT16 = 8.0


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
    rows = []
    for line in output.splitlines():
        row = [part.strip() for part in line.split(",")]
        if len(row) == len(fields.split(",")):
            rows.append(row)
    return rows


@cache
def _installed_gpus() -> tuple[Gpu, ...]:
    gpus = []
    for index, uuid, capability in query_gpus("index,uuid,compute_cap"):
        gpus.append(Gpu(index, uuid, float(capability) if capability[:1].isdigit() else None))
    return tuple(gpus)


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


def is_cuda(device: str) -> bool:
    return device.startswith("cuda:")


def parts_of(device: str) -> list[str]:
    """`cuda:0,1` is made of `cuda:0` and `cuda:1`. Any other device is its only part."""
    if not is_cuda(device):
        return [device]
    return [f"cuda:{number}" for number in _card_numbers(device)]


def joined(cards: list[str]) -> str:
    """One device of all these cards."""
    numbers = sorted(_card_numbers(card)[0] for card in cards)
    return "cuda:" + ",".join(map(str, numbers))


def _card_numbers(device: str) -> list[int]:
    return [int(number) for number in device.removeprefix("cuda:").split(",")]


def gpus_of(device: str) -> list[Gpu]:
    """The cards that a name such as `cuda:0,1` means in this process. None for `cpu` and `mps`."""
    if not is_cuda(device):
        return []
    numbers = _card_numbers(device)
    if len(set(numbers)) < len(numbers):
        raise RetcalError(f"The device {device} names one GPU twice.")
    visible = _visible_selectors()
    if visible is None:
        return [_gpu(str(number), device) for number in numbers]
    if max(numbers) >= len(visible):
        raise RetcalError(f"There is no {device}: CUDA_VISIBLE_DEVICES shows {len(visible)} GPU(s).")
    return [_gpu(visible[number], device) for number in numbers]


def _gpu(selector: str, device: str) -> Gpu:
    installed = _installed_gpus()
    for gpu in installed:
        if selector == gpu.selector or gpu.identity.startswith(selector):
            return gpu
    if installed and not selector.startswith("MIG-"):
        raise RetcalError(f"There is no {device}: nvidia-smi lists no GPU {selector}.")
    return Gpu(selector, f"gpu-{selector}")


def is_older_than(capability: float, device: str) -> bool:
    """Whether any of its cards is known to have a lower compute capability."""
    return any(gpu.capability and gpu.capability < capability for gpu in gpus_of(device))


def lacks_bfloat16(device: str) -> bool:
    """As a T4 or a V100 does."""
    return is_older_than(_FIRST_WITH_BFLOAT16, device)


def is_apple_silicon() -> bool:
    return sys.platform == "darwin" and platform.machine() == "arm64"


def visible_devices() -> list[str]:
    """The GPUs, whether or not torch can use them."""
    if is_apple_silicon():
        return ["mps"]
    installed = _installed_gpus()
    visible = _visible_selectors()
    if not installed:
        return []
    count = len(installed if visible is None else visible)
    return [f"cuda:{number}" for number in range(count)]


def torch_has_cuda() -> bool:
    try:
        return sys.platform != "darwin" and not version("torch").endswith("+cpu")
    except PackageNotFoundError:
        return False


def default_devices() -> list[str]:
    """Every GPU that torch can use, or else the CPU."""
    gpus = visible_devices()
    if not gpus or (is_cuda(gpus[0]) and not torch_has_cuda()):
        return ["cpu"]
    return gpus


def default_device() -> str:
    return default_devices()[0]
