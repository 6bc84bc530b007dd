"""The engine settings in force, and the keys that they give to arms and cells."""

import json
from dataclasses import dataclass
from functools import cached_property

from retcal_assets import engines
from retcal_assets.config import ArmConfig, Config
from retcal_assets.hashing import canonical_json, digest
from retcal_assets.study.records import Cell, PinnedArm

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


@dataclass(frozen=True)
class Setup:
    config: Config
    engine: str
    dtype: str

    @cached_property
    def conditions(self) -> str:
        settings = self.config.engine
        options = settings.vllm if self.engine == "vllm" else {}
        return canonical_json(
            {
                "tool": "retcal",
                "engine": self.engine,
                "max_new_tokens": settings.max_new_tokens,
                "thinking": settings.thinking,
                "trust_remote_code": settings.trust_remote_code,
                "options": {name: value for name, value in options.items() if name not in RESOURCE_OPTIONS},
            }
        )

    def precision(self, arm: str) -> tuple[str, str | None]:
        """The arm's dtype and quantization."""
        own = self.config.arms.get(arm, ArmConfig())
        return self.dtype if own.dtype == "auto" else own.dtype, own.quantization

    def identity(self, arm: PinnedArm) -> str:
        return digest([arm.tree_sha256, *self.precision(arm.arm)])

    def cell_key(self, arm: PinnedArm, screen_sha256: str | None) -> str:
        return digest([self.identity(arm), screen_sha256, self.conditions])


def resolve_setup(config: Config, last_run: Cell | None) -> Setup:
    """`auto` looks at the machine only once, so that a study keeps its cells wherever it is opened."""
    engine: str = config.engine.name
    dtype: str = config.engine.dtype
    if engine == "auto":
        engine = json.loads(last_run.conditions)["engine"] if last_run else engines.detect_engine()
    if dtype == "auto" and last_run:
        dtype = json.loads(last_run.provenance)["study_dtype"]
    elif dtype == "auto":
        dtype = engines.default_dtype(next(iter(config.engine.devices), None) or engines.default_device())
    return Setup(config, engine, dtype)
