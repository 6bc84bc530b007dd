"""Choosing an engine, a dtype and devices that a model fits, and refusing one that fits nowhere."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib.util import find_spec

from retcal_assets.engines.devices import (
    default_devices,
    is_cuda,
    is_older_than,
    joined,
    lacks_bfloat16,
    parts_of,
)
from retcal_assets.engines.locks import is_claimed
from retcal_assets.engines.memory import GIB, ModelSize, memory_of
from retcal_assets.errors import RetcalError

Room = Mapping[str, float]
"""The bytes that an engine could have of each card, of `mps` or of `cpu`. Infinite where that is unknown."""

# Beside its weights, an engine holds its own code, its activations and the cache of keys and values.
_LEAST_SPARE = GIB // 2
_WORKING_SPARE = 1.5 * GIB
_WORKING_SHARE = 1.15
_MOST_WEIGHTS_FOR_A_CPU = 2e9
_OLDEST_CARD_FOR_VLLM = 7.5
# vLLM splits a model by attention heads, whose number these divide.
_VLLM_GROUPS = (2, 4, 8)


@dataclass(frozen=True)
class Load:
    """A model, and how it is to be run."""

    size: ModelSize
    engine: str
    dtype: str
    quantization: str | None = None

    @property
    def weights(self) -> int:
        return self.size.bytes_in(self.dtype, self.quantization)

    def fits(self, device: str, room: Room, easily: bool = False) -> bool:
        """Whether the weights load there. `easily` asks for room for usual batches too."""
        if self.engine == "vllm" and self.dtype == "bfloat16" and lacks_bfloat16(device):
            return False
        spare = _WORKING_SPARE if easily else _LEAST_SPARE
        left = [room[part] - spare for part in parts_of(device)]
        # vLLM gives each card an equal share.
        available = min(left) * len(left) if self.engine == "vllm" else sum(left)
        needed = self.weights * _WORKING_SHARE if easily else self.weights
        return needed <= available


def free_room(devices: Sequence[str]) -> dict[str, float]:
    room = {}
    for part in _all_parts(devices):
        memory = memory_of(part)
        room[part] = memory.free if memory else math.inf
    return room


def expected_room(named: Sequence[str], when_claimed: Room) -> dict[str, float]:
    """What a device will have once it is this arm's turn. The engine that holds it now will be gone then."""
    room = {}
    for part in _all_parts([*(named or default_devices()), "cpu"]):
        memory = memory_of(part)
        if memory is None:
            room[part] = math.inf
        elif is_claimed(part):
            room[part] = when_claimed.get(part, memory.total)
        else:
            room[part] = memory.free
    return room


def _all_parts(devices: Sequence[str]) -> set[str]:
    parts = set()
    for device in devices:
        parts.update(parts_of(device))
    return parts


def choose_devices(load: Load, named: Sequence[str], room: Room) -> list[str]:
    """Those that the model may run on. If it fits none, the one that comes closest.

    Devices that the user named are taken as they are. Otherwise cards are joined, or the CPU stands in.
    """
    offered = list(named or default_devices())
    # Where only some cards have bfloat16, the others would emulate it slowly.
    if not named and load.dtype == "bfloat16":
        offered = [device for device in offered if not lacks_bfloat16(device)] or offered
    for easily in (True, False):
        found = [device for device in offered if load.fits(device, room, easily)]
        if not found and not named:
            found = _joined_cards(load, offered, room, easily)
        if found:
            return found
    is_small = load.size.floats + load.size.packed_bytes <= _MOST_WEIGHTS_FOR_A_CPU
    if not named and is_small and load.engine == "transformers" and load.fits("cpu", room):
        return ["cpu"]
    return [max(offered, key=lambda device: _room_on(device, room))]


def _joined_cards(load: Load, offered: Sequence[str], room: Room, easily: bool) -> list[str]:
    """Groups of the fewest cards that hold it."""
    cards = sorted(filter(is_cuda, offered), key=lambda card: -room[card])
    counts = _VLLM_GROUPS if load.engine == "vllm" else range(2, len(cards) + 1)
    for count in counts:
        starts = range(0, len(cards) - count + 1, count)
        groups = [joined(cards[start : start + count]) for start in starts]
        found = [group for group in groups if load.fits(group, room, easily)]
        if found:
            return found
    return []


def choose_dtype(size: ModelSize, engine: str, named: Sequence[str], room: Room) -> str:
    """bfloat16 on a GPU that has it. Elsewhere float32, which cannot overflow, or 16 bits if that is too large."""
    offered = list(named or default_devices())
    gpus = [device for device in offered if device != "cpu"]

    def fits_any(dtype: str, devices: list[str]) -> bool:
        return any(Load(size, engine, dtype).fits(device, room, easily=True) for device in devices)

    fits_in_float32 = fits_any("float32", gpus or offered)
    if not gpus:
        return "float32" if fits_in_float32 else "bfloat16"
    modern = [device for device in gpus if not lacks_bfloat16(device)]
    if modern == gpus or fits_any("bfloat16", modern):
        return "bfloat16"
    return "float32" if fits_in_float32 and not size.saved_in_float16 else "float16"


def choose_engine(size: ModelSize, named: Sequence[str], room: Room) -> str:
    """vLLM where it is installed, and has cards that it supports and that the model fits."""
    offered = named or default_devices()
    if not find_spec("vllm") or not all(map(is_cuda, offered)):
        return "transformers"
    load = Load(size, "vllm", choose_dtype(size, "vllm", named, room))
    for device in choose_devices(load, named, room):
        if is_older_than(_OLDEST_CARD_FOR_VLLM, device) or not load.fits(device, room, easily=True):
            return "transformers"
    return "vllm"


def require_fit(load: Load, device: str, room: Room) -> None:
    """Raise, with what would help, unless the weights load on the device."""
    if load.fits(device, room):
        return
    if load.engine == "vllm" and load.dtype == "bfloat16" and lacks_bfloat16(device):
        raise RetcalError(
            f'{device} has no bfloat16, and vLLM does not emulate it. Set dtype = "float16" or "float32" '
            "under [engine] in study.toml."
        )
    needed = load.weights + _LEAST_SPARE * len(parts_of(device))
    raise RetcalError(
        f"It needs at least {needed / GIB:.1f} GiB in {load.quantization or load.dtype}, and {device} has "
        f"{_room_on(device, room) / GIB:.1f} GiB free, so it was not loaded. "
        f"What would help: {'; '.join(_remedies(load, device, room))}."
    )


def _remedies(load: Load, device: str, room: Room) -> list[str]:
    remedies = []
    totals = {}
    for part in parts_of(device):
        memory = memory_of(part)
        totals[part] = memory.total if memory else math.inf
    if load.fits(device, totals):
        remedies.append(f"end other programs that use the memory of {device}")
    half = "float16" if lacks_bfloat16(device) else "bfloat16"
    if load.dtype == "float32" and Load(load.size, load.engine, half).fits(device, room):
        remedies.append(f'set dtype = "{half}" under [engine] in study.toml')
    elsewhere = expected_room((), {}) | {part: room[part] for part in parts_of(device)}
    other = choose_devices(load, (), elsewhere)[0]
    if other not in ("cpu", device) and load.fits(other, elsewhere):
        remedies.append(f"--devices {other}")
    if device != "cpu" and Load(load.size, "transformers", load.dtype).fits("cpu", elsewhere):
        remedies.append("--devices cpu, which is slow")
    remedies.append("check a quantized copy, or serve the model elsewhere and give its URL")
    return remedies


def _room_on(device: str, room: Room) -> float:
    return sum(room[part] for part in parts_of(device))
