"""Linear layers with their weights laid out once for the CPU, which pays most on the few rows of a decoding step."""

from typing import Any

import torch

from retcal_assets.engines.private_torch import can_pack_weights, pack_weight, packed_linear
from retcal_assets.engines.transformers.memory import release_freed_memory

# A second copy of weights buys speed only up to these sizes.
_MOST_HEAD_BYTES = 256 << 20
_MOST_FOLDED_BYTES = 512 << 20
# Plain weights that were replaced are given back to the machine whenever they add up to this.
_MOST_FREED_BYTES = 128 << 20


class PackedLinear(torch.nn.Linear):
    """Stands in for `layer`, and multiplies by `matrix`. To peft it is the same layer, with the same parameters."""

    def __init__(self, layer: torch.nn.Linear, matrix: torch.Tensor, laid_out: bool = True) -> None:
        super().__init__(layer.in_features, layer.out_features, bias=False, device="meta")
        self.weight = layer.weight
        self.bias = layer.bias
        self.packed = pack_weight(matrix.detach()) if laid_out else matrix.detach()

    def reset_parameters(self) -> None:
        """It draws no weights of its own."""

    def forward(self, input: torch.Tensor) -> Any:
        if not input.numel():  # oneDNN takes no empty matrix.
            return input.new_empty(*input.shape[:-1], self.out_features)
        return packed_linear(input, self.packed, self.bias)


def prepack(model: Any, keep_weights: bool) -> None:
    """Replace the model's linear layers. An adapter that is already on it may read the plain weights too."""
    if not can_pack_weights(model.dtype):
        return
    embeddings = model.get_input_embeddings().weight
    freed = 0
    for name, layer in list(model.named_modules()):
        # Subclasses, such as a quantizer's, compute in ways of their own.
        if type(layer) is not torch.nn.Linear or type(layer.weight.data) is not torch.Tensor:
            continue
        is_tied = layer.weight is embeddings
        laid_out = not is_tied or embeddings.nbytes <= _MOST_HEAD_BYTES
        model.set_submodule(name, PackedLinear(layer, layer.weight, laid_out))
        if not keep_weights and not is_tied:
            freed += layer.weight.nbytes
            layer.weight.data = layer.weight.new_empty(0)
        if freed > _MOST_FREED_BYTES:
            release_freed_memory()
            freed = 0
    release_freed_memory()


def fold_adapter(model: Any) -> dict[str, torch.nn.Module]:
    """Replace each LoRA layer, with its three matrices, by one. Returns those replaced, by name."""
    from peft.tuners.lora import Linear as LoraLinear

    if model.dtype != torch.float32:  # In 16 bits, the sum would round much of a small update away.
        return {}
    layers = {}
    for name, layer in model.named_modules():
        is_plain_lora = type(layer) is LoraLinear and not layer.lora_variant
        if is_plain_lora and isinstance(layer.get_base_layer(), PackedLinear):
            layers[name] = layer
    weights = sum(layer.in_features * layer.out_features for layer in layers.values())
    if weights * torch.float32.itemsize > _MOST_FOLDED_BYTES:
        return {}
    for name, layer in layers.items():
        base = layer.get_base_layer()
        merged = base.packed.to_dense() + layer.get_delta_weight("default")
        model.set_submodule(name, PackedLinear(base, merged))
    return layers


def unfold_adapter(model: Any, replaced: dict[str, torch.nn.Module]) -> None:
    """Put the LoRA layers back, so that peft can take them off."""
    for name, layer in replaced.items():
        model.set_submodule(name, layer)
