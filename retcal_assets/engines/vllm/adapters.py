"""An adapter of a multimodal model, under the names that vLLM looks for.

One that was trained on the text model alone calls its layers `model.layers`, and vLLM would apply none of it.
One that was trained on all linear layers has weights for the vision tower, which vLLM does not load for text.
"""

import shutil
from pathlib import Path
from typing import Any

from safetensors.torch import load_file, save_file

from retcal_assets.engines.loading import multimodal_skeleton
from retcal_assets.engines.protocol import EngineSpec
from retcal_assets.errors import RetcalError
from retcal_assets.models.layout import ADAPTER_CONFIG, ADAPTER_WEIGHTS, read_header

_PEFT_PREFIX = "base_model.model."


def as_vllm_reads_it(spec: EngineSpec, adapter: Path) -> Path:
    """The staged adapter, or a copy beside it that answers text in the same way."""
    model = multimodal_skeleton(spec)
    if model is None:
        return adapter
    _, saved = read_header(adapter / ADAPTER_WEIGHTS)
    names = _text_names(model, list(saved))
    if names == {name: name for name in saved}:
        return adapter
    if not names:
        raise RetcalError(
            f"The adapter {adapter} changes no part of the model that reads text, so vLLM would run its base. "
            "Use --engine transformers."
        )
    copy = adapter.with_name("text-adapter")
    copy.mkdir()
    shutil.copy(adapter / ADAPTER_CONFIG, copy)
    tensors = load_file(adapter / ADAPTER_WEIGHTS)
    save_file({new: tensors[old] for old, new in names.items()}, copy / ADAPTER_WEIGHTS)
    return copy


def _text_names(model: Any, saved: list[str]) -> dict[str, str]:
    """For each tensor that bears on text, its name in the whole model."""
    decoder = model.get_decoder()
    decoder_path = next(path for path, module in model.named_modules() if module is decoder)
    text_parts = dict(decoder.named_children())
    towers = [name for name, part in model.base_model.named_children() if decoder not in part.modules()]
    if decoder is model.base_model:
        return {name: name for name in saved}
    names = {}
    for name in saved:
        inner = name.removeprefix(_PEFT_PREFIX).removeprefix("model.")
        part = inner.partition(".")[0]
        if part in text_parts:
            names[name] = f"{_PEFT_PREFIX}{decoder_path}.{inner}"
        elif part not in towers:
            names[name] = name
    return names
