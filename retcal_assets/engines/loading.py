"""Loading weights into transformers, so that each one is either used or named in an error."""

import re
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import torch
from transformers import (
    MODEL_FOR_CAUSAL_LM_MAPPING,
    MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING,
    AutoConfig,
    AutoModelForCausalLM,
    AutoModelForImageTextToText,
    BitsAndBytesConfig,
)

from retcal_assets.engines.adapters import apply_adapter, refuse_tensors
from retcal_assets.engines.protocol import BITSANDBYTES, EngineSpec
from retcal_assets.errors import RetcalError
from retcal_assets.models.layout import ADAPTER_WEIGHTS, quantization_of, read_header, tensor_shapes

# A checkpoint may carry parts that text generation has no use for, but not spare layers or unmerged LoRA.
_LANGUAGE_WEIGHT = re.compile(r"lora_|\.(layers|h)\.\d+\.")
_SPARE_PART = re.compile(r"visual|vision|audio|mtp|rotary_emb|\.attn\.(masked_)?bias$")
_QUANTIZERS = {
    "compressed-tensors": ["compressed-tensors"],
    "gptq": ["gptqmodel", "optimum"],
    "awq": ["gptqmodel"],
    "bitsandbytes": ["bitsandbytes"],
}


def read_config(spec: EngineSpec) -> Any:
    return AutoConfig.from_pretrained(
        spec.model, trust_remote_code=spec.trust_remote_code, local_files_only=True
    )


def load_model(
    spec: EngineSpec, device_map: str | None, with_adapter: bool = True, model_class: Any = None
) -> Any:
    """The model, with its adapter in place if it has one."""
    _require_quantizer(spec.model)
    quantizing = {"quantization_config": _bitsandbytes(spec)} if spec.quantization else {}
    config = read_config(spec)
    model, report = (model_class or auto_class(spec, config)).from_pretrained(
        spec.model,
        dtype=getattr(torch, spec.dtype),
        device_map=device_map,
        use_safetensors=True,
        local_files_only=True,
        trust_remote_code=spec.trust_remote_code,
        output_loading_info=True,
        ignore_mismatched_sizes=True,  # To name them below.
        **quantizing,
    )
    unused = [name for name in report["unexpected_keys"] if _is_language_weight(name)]
    refuse_tensors(
        f"{spec.model}: the weights do not fit config.json",
        {
            "missing": report["missing_keys"],
            "of the wrong shape": [name for name, *_ in report["mismatched_keys"]],
            "without a place in the model": unused,
        },
    )
    if spec.adapter and with_adapter:
        apply_adapter(model, spec.adapter, spec.model)
    return model.eval()


def _is_language_weight(name: str) -> bool:
    return bool(_LANGUAGE_WEIGHT.search(name)) and not _SPARE_PART.search(name)


def _require_quantizer(folder: Path) -> None:
    method = quantization_of(folder)
    if not method:
        return
    from transformers.quantizers import AutoHfQuantizer  # type: ignore[attr-defined]

    # It knows bitsandbytes only together with a number of bits.
    settings = {"quant_method": method, "load_in_4bit": method == "bitsandbytes"}
    # transformers would only warn, and take the rounded integers for weights.
    if not AutoHfQuantizer.supports_quant_method(settings):  # type: ignore[no-untyped-call]
        raise RetcalError(
            f"{folder} is quantized with {method}, which transformers does not know. Try --engine vllm."
        )
    _require_packages(_QUANTIZERS.get(method, []), f"{folder} is quantized with {method}")


def _require_packages(packages: list[str], reason: str) -> None:
    missing = [name for name in packages if not find_spec(name.replace("-", "_"))]
    if missing:
        raise RetcalError(
            f"{reason}, for which transformers needs {' and '.join(missing)}: pip install {' '.join(missing)}"
        )


def _bitsandbytes(spec: EngineSpec) -> Any:
    """The settings that quantize a model as it is loaded."""
    if spec.quantization not in BITSANDBYTES:
        raise RetcalError(
            f"quantization = {spec.quantization!r} needs the vllm engine. The transformers engine takes "
            f"{', '.join(BITSANDBYTES)}."
        )
    if quantization_of(spec.model):
        raise RetcalError(f"{spec.model} is quantized already, so it takes no {spec.quantization!r}.")
    _require_packages(["bitsandbytes"], f"{spec.model} is to be loaded in {spec.quantization}")
    if spec.quantization == "int8":
        return BitsAndBytesConfig(load_in_8bit=True)  # type: ignore[no-untyped-call]
    kind, _, double = spec.quantization.partition("-")
    return BitsAndBytesConfig(  # type: ignore[no-untyped-call]
        load_in_4bit=True,
        bnb_4bit_quant_type=kind,
        bnb_4bit_use_double_quant=bool(double),
        bnb_4bit_compute_dtype=getattr(torch, spec.dtype),
    )


def check_adapter(spec: EngineSpec, adapter: Path) -> None:
    """Raise unless the adapter fits its base."""
    apply_adapter(_skeleton(spec), adapter, spec.model)


def refuse_missing(spec: EngineSpec) -> None:
    """vLLM takes a fused matrix as loaded if any part of it was. This goes by transformers' names."""
    saved = tensor_shapes(spec.model).keys()
    wanted: set[str] = set()
    tied: set[str] = set()
    with suppress(ValueError, KeyError, OSError):
        skeleton = _skeleton(spec)
        wanted = {name for name, _ in skeleton.named_parameters()}
        tied = {*skeleton.all_tied_weights_keys, *skeleton.all_tied_weights_keys.values()}
        wanted |= tied
    # Other names mean that transformers renames tensors as it loads them, and nothing can be told here.
    if saved <= wanted:
        refuse_tensors(
            f"{spec.model}: the weights do not fit config.json", {"missing": wanted - saved - tied}
        )


def _skeleton(spec: EngineSpec) -> Any:
    """A model that has shapes but no weights."""
    config = read_config(spec)
    with torch.device("meta"):
        return auto_class(spec, config).from_config(config, trust_remote_code=spec.trust_remote_code)


def multimodal_skeleton(spec: EngineSpec) -> Any:
    """The same for the whole of a multimodal model. None for any other."""
    config = read_config(spec)
    if not _is_multimodal(config):
        return None
    with torch.device("meta"):
        return AutoModelForImageTextToText.from_config(config)  # type: ignore[no-untyped-call]


def _is_multimodal(config: Any) -> bool:
    return type(config) in MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING


def auto_class(spec: EngineSpec, config: Any) -> Any:
    """A multimodal checkpoint loads as its language model, unless the adapter was made for the whole."""
    if not _is_multimodal(config):
        return AutoModelForCausalLM
    if type(config) not in MODEL_FOR_CAUSAL_LM_MAPPING:
        return AutoModelForImageTextToText
    adapted = read_header(spec.adapter / ADAPTER_WEIGHTS)[1] if spec.adapter else {}
    if any(".language_model." in name for name in adapted):
        return AutoModelForImageTextToText
    return AutoModelForCausalLM
