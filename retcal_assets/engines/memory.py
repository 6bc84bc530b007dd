"""How much memory a device has, and how much a model's weights take."""

import math
import re
import sys
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import psutil

from retcal_assets.engines.devices import gpus_of, is_cuda, query_gpus
from retcal_assets.models.layout import loaded_weights, read_header

MIB = 2**20
GIB = 2**30
_FLOATS = ("F64", "F32", "F16", "BF16")
# Parts that an engine may leave unloaded when it is asked for text.
_SPARE_PART = re.compile(r"visual|vision|audio|mtp")
_CONTAINER = Path("/sys/fs/cgroup")
# macOS makes room by compressing other programs' memory, so what is free at the moment says little.
_SHARE_OF_A_MAC = 0.75


class Memory(NamedTuple):
    total: int
    free: int


@dataclass(frozen=True)
class ModelSize:
    floats: int
    """The weights that are loaded in the engine's dtype."""
    packed_bytes: int = 0
    """Those that were saved quantized, and stay so."""
    saved_in_float16: bool = False

    def bytes_in(self, dtype: str, quantization: str | None = None) -> int:
        """The least that it takes. No quantization goes much below 4 bits."""
        if quantization:
            return self.packed_bytes + self.floats // 2
        return self.packed_bytes + self.floats * (4 if dtype == "float32" else 2)


def measure(folder: Path) -> ModelSize:
    """From the headers of its weights."""
    floats: Counter[str] = Counter()
    packed_bytes = 0
    for file in loaded_weights(folder):
        for name, tensor in read_header(folder / file)[1].items():
            if _SPARE_PART.search(name):
                continue
            if tensor["dtype"] in _FLOATS:
                floats[tensor["dtype"]] += math.prod(tensor["shape"])
            else:
                start, end = tensor["data_offsets"]
                packed_bytes += end - start
    return ModelSize(floats.total(), packed_bytes, saved_in_float16=floats["F16"] > floats.total() / 2)


def memory_of(part: str) -> Memory | None:
    """Of one card, `mps` or `cpu`. None where the driver does not say, as for a MIG slice."""
    if not is_cuda(part):
        return _main_memory()
    (gpu,) = gpus_of(part)
    for uuid, total, free in query_gpus("uuid,memory.total,memory.free"):
        if uuid == gpu.identity and total[:1].isdigit() and free[:1].isdigit():
            return Memory(int(total.split()[0]) * MIB, int(free.split()[0]) * MIB)
    return None


def _main_memory() -> Memory:
    machine = psutil.virtual_memory()
    if sys.platform == "darwin":
        return Memory(machine.total, int(_SHARE_OF_A_MAC * machine.total))
    # A container's limit reads "max" if it has none. Files that it has cached make way.
    with suppress(OSError, ValueError, KeyError):
        limit = int((_CONTAINER / "memory.max").read_text())
        counts = dict(line.split() for line in (_CONTAINER / "memory.stat").read_text().splitlines())
        return Memory(min(machine.total, limit), min(machine.available, limit - int(counts["anon"])))
    return Memory(machine.total, machine.available)
