"""What `vllm.LLM` is given."""

from pathlib import Path
from typing import Any

import vllm

from retcal_assets.engines.devices import parts_of
from retcal_assets.engines.memory import GIB, memory_of
from retcal_assets.engines.protocol import EngineSpec
from retcal_assets.engines.vllm.limits import lora_rank
from retcal_assets.engines.vllm.private_vllm import Probe
from retcal_assets.errors import RetcalError
from retcal_assets.models.layout import ADAPTER_WEIGHTS, MODEL_CONFIG, read_header, read_object
from retcal_assets.names import listing

_LONGEST_THAT_FITS = -1
# vLLM's own default is up to 1024, and a hybrid model will not start with fewer cache blocks than that.
_DEFAULT_SEQUENCES = 64
_USUAL_SHARE = 0.92
# CUDA takes about this much before vLLM looks at what is free.
_CUDA_ITSELF = GIB

# Each of these would run files, or decode in a way, that the cell's record does not show.
_RESERVED = {
    "model",
    "tokenizer",
    "hf_config_path",
    "model_weights",
    "revision",
    "override_generation_config",
    "logits_processors",
    "enable_lora",
}


def llm_arguments(spec: EngineSpec, device: str) -> dict[str, Any]:
    """All but the model's path: defaults, the study's `[engine.vllm]` options, and what no option may change."""
    defaults: dict[str, Any] = {
        "seed": 0,
        "tensor_parallel_size": len(parts_of(device)),
        "max_num_seqs": spec.batch_size or _DEFAULT_SEQUENCES,
    }
    if device == "cpu":
        # Left alone, vLLM compiles for minutes and takes most of the machine's memory.
        defaults |= {"enforce_eager": True, "kv_cache_memory_bytes": 2 * GIB}
    if "vision_config" in read_object(spec.model / MODEL_CONFIG):
        defaults["language_model_only"] = True
    fixed: dict[str, Any] = {
        "dtype": spec.dtype,
        "quantization": spec.quantization,
        "max_model_len": spec.max_model_len or _LONGEST_THAT_FITS,
        "trust_remote_code": spec.trust_remote_code,
        "load_format": "safetensors",
        "generation_config": "vllm",
        "worker_extension_cls": f"{Probe.__module__}.{Probe.__name__}",
    }
    clashes = sorted(spec.options.keys() & (fixed.keys() | _RESERVED))
    if clashes:
        raise RetcalError(
            f"study.toml: [engine.vllm] cannot set {listing(clashes)}. retcal sets that from the arm "
            "and from the settings under [engine] and [arms]."
        )
    if spec.adapter:
        defaults |= _newer_lora_options(spec.adapter)
        fixed |= {"enable_lora": True, "max_lora_rank": lora_rank(spec.adapter)}
    return defaults | dict(spec.options) | fixed


def _newer_lora_options(adapter: Path) -> dict[str, Any]:
    """Without these, a later vLLM than the extra's adds in any order, and skips adapted embeddings."""
    _, names = read_header(adapter / ADAPTER_WEIGHTS)
    adapts_embeddings = any(".lm_head." in name or ".lora_embedding_" in name for name in names)
    options = {"lora_split_k_reduction": "kernel", "enable_lora_embedding_modules": adapts_embeddings}
    return {name: value for name, value in options.items() if hasattr(vllm.EngineArgs, name)}


def memory_arguments(device: str) -> dict[str, float]:
    """vLLM asks for a share of each card's whole memory, and will not start if less than that is free."""
    if device == "cpu":
        return {}
    share = _USUAL_SHARE
    # The engine's process sees only its own cards, numbered from zero.
    for number in range(len(parts_of(device))):
        memory = memory_of(f"cuda:{number}")
        if memory:
            share = min(share, (memory.free - _CUDA_ITSELF) / memory.total)
    return {"gpu_memory_utilization": max(share, 0.01)}
