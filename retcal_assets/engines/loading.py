"""Loading weights into transformers, so that each one is either used or named in an error."""

import re
import warnings
from pathlib import Path
from typing import Any

import torch
from safetensors import safe_open
from transformers import AutoConfig, AutoModelForCausalLM, AutoModelForImageTextToText

from retcal_assets.composites.layout import ADAPTER_WEIGHTS, read_header
from retcal_assets.engines.protocol import EngineSpec
from retcal_assets.errors import RetcalError
from retcal_assets.names import listing

# A checkpoint may carry parts that text generation has no use for, but not spare layers or unmerged LoRA.
_LANGUAGE_WEIGHT = re.compile(r"lora_|\.(layers|h)\.\d+\.")
_SPARE_PART = re.compile(r"visual|vision|audio|mtp|rotary_emb|\.attn\.(masked_)?bias$")


def read_config(spec: EngineSpec) -> Any:
    return AutoConfig.from_pretrained(
        spec.model, trust_remote_code=spec.trust_remote_code, local_files_only=True
    )


def load_model(spec: EngineSpec, device_map: str | None) -> Any:
    """The model, with its adapter in place if it has one."""
    config = read_config(spec)
    model, report = _auto_class(spec, config).from_pretrained(
        spec.model,
        dtype=getattr(torch, spec.dtype),
        device_map=device_map,
        use_safetensors=True,
        local_files_only=True,
        trust_remote_code=spec.trust_remote_code,
        output_loading_info=True,
        ignore_mismatched_sizes=True,  # To name them below.
    )
    problems = _describe(
        {
            "missing": report["missing_keys"],
            "of the wrong shape": [name for name, *_ in report["mismatched_keys"]],
            "without a place in the model": [
                name
                for name in report["unexpected_keys"]
                if _LANGUAGE_WEIGHT.search(name) and not _SPARE_PART.search(name)
            ],
        }
    )
    if problems:
        raise RetcalError(f"{spec.model}: the weights do not fit config.json ({problems}).")
    if spec.adapter:
        model = _apply_adapter(model, spec.adapter, spec.model)
    return model.eval()


def check_adapter(spec: EngineSpec, adapter: Path) -> None:
    """Raise unless the adapter fits its base, by applying it to a model that has shapes but no weights."""
    config = read_config(spec)
    with torch.device("meta"):
        skeleton = _auto_class(spec, config).from_config(config, trust_remote_code=spec.trust_remote_code)
    _apply_adapter(skeleton, adapter, spec.model)


def _auto_class(spec: EngineSpec, config: Any) -> Any:
    """A multimodal checkpoint loads as its language model, unless the adapter was made for the whole."""
    if type(config) in AutoModelForImageTextToText._model_mapping and (
        type(config) not in AutoModelForCausalLM._model_mapping
        or (
            spec.adapter
            and any(".language_model." in n for n in read_header(spec.adapter / ADAPTER_WEIGHTS)[1])
        )
    ):
        return AutoModelForImageTextToText
    return AutoModelForCausalLM


def _apply_adapter(model: Any, adapter: Path, base: Path) -> Any:
    from peft import PeftConfig, PeftModel

    _refuse_untrained(adapter / ADAPTER_WEIGHTS)
    complaint = f"The adapter {adapter} does not apply to its base {base}"
    config = PeftConfig.from_pretrained(str(adapter))
    if getattr(config, "alora_invocation_tokens", None):
        raise RetcalError(f"{complaint}: an activated LoRA leaves prompts without its trigger to the base.")
    config.inference_mode = True
    try:
        wrapped = PeftModel(model, config)
        # It warns once per tensor of a model without weights, and of what is raised below.
        with warnings.catch_warnings(action="ignore"):
            report = wrapped.load_adapter(str(adapter), "default", torch_device="cpu")
    except (ValueError, RuntimeError) as error:
        if isinstance(error, torch.OutOfMemoryError):
            raise
        raise RetcalError(f"{complaint}: {' '.join(str(error).split())[:300]}") from error
    if problems := _describe(
        {"without a place in the base": report.unexpected_keys, "missing": report.missing_keys}
    ):
        raise RetcalError(f"{complaint} ({problems}).")
    # Left unmerged: in 16 bits, adding a small update to a large weight rounds much of it away.
    return wrapped.get_base_model()


def _refuse_untrained(path: Path) -> None:
    """LoRA's B matrices start at zero, and while they stay so the adapter is its base."""
    with safe_open(path, "pt") as tensors:
        names = tensors.keys()
        if not any(tensors.get_tensor(name).any() for name in names if ".lora_A." not in name):
            raise RetcalError(
                f"{path}: the adapter does not apply any change: its lora_B weights are zero or absent. "
                "It is untrained or was saved wrongly."
            )


def _describe(kinds: dict[str, Any]) -> str:
    return "; ".join(f"{kind}: {listing(sorted(names), 3)}" for kind, names in kinds.items() if names)
