"""The engine settings in force, and the keys that they give to arms and cells."""

import json
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from retcal_assets.config import ArmConfig, Config
from retcal_assets.engines.protocol import LLAMA_CPP, SERVED
from retcal_assets.hashing import canonical_json, digest
from retcal_assets.store.records import Cell, PinnedArm

# These size or place the work. Every other vLLM option may change an answer, and is part of a cell's key.
RESOURCE_OPTIONS = frozenset(
    {
        "cpu_offload_gb",
        "disable_log_stats",
        "enforce_eager",
        "gpu_memory_utilization",
        "kv_cache_memory_bytes",
        "max_num_batched_tokens",
        "max_num_seqs",
        "tensor_parallel_size",
    }
)
FLOOR_SUFFIX = r" \((reordered|transformers|vllm)\)$"
"""A control's second run has the control's precision."""


class Automatic(NamedTuple):
    """What `auto` means on this machine."""

    engine: str
    dtype: str


@dataclass(frozen=True)
class Setup:
    config: Config
    engine: str
    dtype: str

    @cached_property
    def conditions(self) -> str:
        return self._conditions(self.engine)

    def engine_of(self, arm: PinnedArm) -> str:
        if arm.files.server:
            return SERVED
        if arm.files.gguf:
            return LLAMA_CPP
        return arm.files.engine or self.engine

    def conditions_of(self, arm: PinnedArm) -> str:
        engine = self.engine_of(arm)
        return self.conditions if engine == self.engine else self._conditions(engine)

    def _conditions(self, engine: str) -> str:
        settings = self.config.engine
        options = settings.vllm if engine == "vllm" else {}
        conditions = {
            "tool": "retcal",
            "engine": engine,
            "max_new_tokens": settings.max_new_tokens,
            "thinking": settings.thinking,
            "trust_remote_code": settings.trust_remote_code,
            "options": {name: value for name, value in options.items() if name not in RESOURCE_OPTIONS},
        }
        if settings.temperature:
            conditions["sampling"] = settings.model_dump(include={"temperature", "top_p", "repeats", "seed"})
        return canonical_json(conditions)

    def record(self) -> dict[str, object]:
        """For a cell's provenance, from which `resolve_setup` reads it back."""
        asked = {"engine": self.config.engine.name, "dtype": self.config.engine.dtype}
        return {
            "engine": self.engine,
            "dtype": self.dtype,
            "auto": [name for name in asked if asked[name] == "auto"],
        }

    def precision(self, arm: str) -> tuple[str, str | None]:
        """The arm's dtype and quantization."""
        own = self.config.arms.get(re.sub(FLOOR_SUFFIX, "", arm), ArmConfig())
        dtype = self.dtype if own.dtype == "auto" else own.dtype
        return dtype, own.quantization

    def lasting_identity(self, arm: PinnedArm) -> str:
        """What attempts know the arm by, and seeds follow from."""
        dtype, quantization = self.precision(arm.arm)
        # Those that are unset are left out, which keeps the identities of format 1.
        extras = [extra for extra in (arm.files.engine, arm.files.floor, arm.files.load_in) if extra]
        return digest([arm.tree_sha256, dtype, quantization, *extras])

    def identity(self, arm: PinnedArm) -> str:
        """What cells are kept under."""
        lasting = self.lasting_identity(arm)
        return digest([lasting, arm.files.visit]) if arm.files.visit else lasting

    def cell_key(self, arm: PinnedArm, screen_sha256: str | None) -> str:
        return digest([self.identity(arm), screen_sha256, self.conditions_of(arm)])


def resolve_setup(config: Config, runs: Sequence[Cell], automatic: Callable[[], Automatic]) -> Setup:
    """`auto` looks at the machine only once, so that a study keeps its cells wherever it is opened."""
    settings = config.engine
    engine = _earlier(runs, "engine") if settings.name == "auto" else settings.name
    dtype = _earlier(runs, "dtype") if settings.dtype == "auto" else settings.dtype
    return Setup(config, engine or automatic().engine, dtype or automatic().dtype)


def _earlier(runs: Sequence[Cell], setting: str) -> str | None:
    """What `auto` last meant or, if it was never used, what the study last ran with."""
    latest = None
    for cell in reversed(runs):
        recorded = json.loads(cell.provenance)["setup"]
        if setting in recorded["auto"]:
            return str(recorded[setting])
        latest = latest or recorded[setting]
    return latest
