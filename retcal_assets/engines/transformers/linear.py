"""Linear layers with their weights laid out once for the CPU, which pays most on the few rows of a decoding step."""

from functools import partial
from typing import Any

import torch

_USUAL_ROWS = 64


def prepack(model: Any, keep_weights: bool) -> None:
    """Use the oneDNN operators that torch's own compiler does. An adapter may read the plain weights too."""
    if not torch.backends.mkldnn.is_available():  # type: ignore[no-untyped-call]
        return
    if model.dtype not in [torch.float32, *[torch.bfloat16] * torch.ops.mkldnn._is_mkldnn_bf16_supported()]:
        return
    embeddings = model.get_input_embeddings().weight
    for layer in model.modules():
        if type(layer) is torch.nn.Linear and type(layer.weight.data) is torch.Tensor:
            packed = _packed(layer.weight.detach())
            layer.forward = partial(_linear, packed, layer.bias, layer.out_features)  # type: ignore[method-assign]
            if not keep_weights and layer.weight is not embeddings:
                layer.weight.data = layer.weight.new_empty(0)


def fold_adapter(model: Any) -> None:
    """Give each LoRA layer one matrix in place of three. Only in float32, which keeps a small update whole."""
    from peft.tuners.lora import Linear

    for layer in model.modules() if model.dtype == torch.float32 else ():
        plain = type(layer) is Linear and not layer.lora_variant
        if plain and isinstance(packed := layer.base_layer.forward, partial):
            weight, *rest = packed.args
            merged = weight.to_dense() + layer.get_delta_weight("default").detach()
            layer.forward = partial(_linear, _packed(merged), *rest)


def _packed(weight: torch.Tensor) -> Any:
    return torch.ops.mkldnn._reorder_linear_weight(weight.contiguous(), _USUAL_ROWS)


def _linear(weight: torch.Tensor, bias: torch.Tensor | None, width: int, rows: torch.Tensor) -> Any:
    if not rows.numel():
        return rows.new_empty(*rows.shape[:-1], width)
    return torch.ops.mkldnn._linear_pointwise(rows, weight, bias, "none", [], "")
