"""Stepping back towards the base: each weight keeps a share of what the tune changed in it.

An even share is WiSE-FT (Wortsman et al., 2022), and one that grows with depth is LiNeS (Wang et al., 2024).
"""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from retcal_assets.evaluation.diff import Files
from retcal_assets.models.layout import ADAPTER_WEIGHTS, loaded_weights, read_header
from retcal_assets.models.parts import LANGUAGE_MODEL, Parts, bare_name
from retcal_assets.models.tensors import Tensor, Tensors, read_tensors, stored_as
from retcal_assets.models.weights import embedding_and_output, layer_numbers
from retcal_assets.repair.copies import own_copy

_CHUNK = 1 << 22
_PLAIN_INITS = ("true", "false", "gaussian", "eva", "orthogonal")
_SCALED = (".lora_B.", ".lora_embedding_B")
_UPPER = 0.6
"""The depth above which a heal trains."""


@dataclass(frozen=True)
class Step:
    label: str
    sentence: str
    share: Callable[[float], float]
    """Of the tune's change to the language model, by depth from 0 to 1."""
    restored: Collection[str] = ()
    """Other parts, which go back to the base's."""

    @property
    def mean_share(self) -> float:
        return self.share(0.5)


def even(share: float) -> Step:
    return Step(f"scaled {share:g}", f"Scaled the tune's change to {share:g}.", lambda _: share)


def by_depth(top: float) -> Step:
    sentence = f"Scaled the tune's change by depth, from nothing at the first layer to {top:g} at the last."
    return Step(f"by depth {top:g}", sentence, lambda depth: top * depth)


def after_a_heal(share: float) -> Step:
    return Step(
        f"healed, scaled {share:g}", f"Scaled what is left of the change to {share:g}.", lambda _: share
    )


def upper_layers() -> Step:
    sentence = f"Took the lower {_UPPER:.0%} of the layers back to the base."
    return Step("upper layers", sentence, lambda depth: float(depth >= _UPPER))


def restoring(parts: Collection[str]) -> Step:
    return Step("restored", f"Restored {' and '.join(sorted(parts))} from the base.", lambda _: 1, parts)


def obstacle(ours: Files, base: Files) -> str | None:
    """Why its weights cannot be moved towards the base's."""
    if ours.gguf or base.gguf or ours.composite.quantization or base.composite.quantization:
        return "Quantized or converted weights cannot be repaired. Repair the model that they were made from."
    if base.adapter:
        return "The base is an adapter itself. Merge it into its own base first."
    adapter = ours.read_adapter()
    if not adapter:
        same_layers = layer_numbers(ours.tensors()) == layer_numbers(base.tensors())
        return (
            None
            if same_layers and _pairs(ours.tensors(), base.tensors())
            else "Its layers are not its base's."
        )
    if ours.model.files != base.model.files:
        return (
            "The adapter runs on another model than this base. Merge it first, or name that one as the base."
        )
    init = str(adapter.settings.get("init_lora_weights") or False).lower()
    is_lora = adapter.settings.get("peft_type", "LORA") == "LORA"
    if not is_lora or adapter.settings.get("use_dora") or init not in _PLAIN_INITS:
        return "Only a plain LoRA adapter can be scaled. Merge this one into its base, and repair that."
    return None


def take(step: Step, base: Files, copy: Path) -> list[str]:
    """In place, a few million weights at a time."""
    is_adapter = (copy / ADAPTER_WEIGHTS).exists()
    names = [ADAPTER_WEIGHTS] if is_adapter else loaded_weights(copy)
    ours, theirs = read_tensors(copy / name for name in names), base.tensors()
    shares = _shares(step, ours, theirs)
    originals = _pairs(ours, theirs)

    for file in names:
        start, header = read_header(copy / file)
        for name, entry in header.items():
            is_scaled = any(mark in name for mark in _SCALED)
            if shares[name] != 1 and ours[name].is_float and (is_scaled or name in originals):
                own_copy(copy / file)
                _blend(
                    copy / file,
                    start + entry["data_offsets"][0],
                    ours[name],
                    originals.get(name),
                    shares[name],
                )
    return [step.sentence]


def healed_layers(ours: Files, base: Files) -> frozenset[int]:
    """Those that `upper_layers` leaves tuned."""
    own = read_tensors([ours.spec.adapter / ADAPTER_WEIGHTS]) if ours.spec.adapter else ours.tensors()
    return frozenset(layer for layer, depth in _depths(own, base.tensors()).items() if depth >= _UPPER)


def _depths(ours: Tensors, theirs: Tensors) -> dict[int, float]:
    """Of each tuned layer. An adapter on some layers counts as if those were the model's last."""
    parts = Parts([*theirs, *ours])
    tuned, whole = (layer_numbers(parts.split(one)[LANGUAGE_MODEL]) for one in (ours, theirs))
    count = max(len(tuned), len(whole))
    return {layer: (count - above) / count for above, layer in enumerate(reversed(tuned))}


def _shares(step: Step, ours: Tensors, theirs: Tensors) -> dict[str, float]:
    parts = Parts([*theirs, *ours])
    depths = _depths(ours, theirs)
    shares = {}
    for name in ours:
        if parts.of(name) != LANGUAGE_MODEL:
            shares[name] = 0.0 if parts.of(name) in step.restored else 1.0
            continue
        # An output layer may be tied to the embedding, and must then move with it.
        is_last = "norm" in name
        own = layer_numbers([name])
        shares[name] = step.share(depths[own[0]] if own else float(is_last))
    return shares


def _pairs(ours: Tensors, theirs: Tensors) -> dict[str, Tensor]:
    """The base's tensor for each of ours that has one. Ours may have further rows, for added tokens."""
    by_name = {bare_name(name): tensor for name, tensor in theirs.items()}
    embedding, output = embedding_and_output(theirs)
    if embedding and not output:
        by_name["lm_head.weight"] = theirs[embedding]
    pairs = {}
    for name, tensor in ours.items():
        original = by_name.get(bare_name(name))
        if original and original.is_float and original.shape[1:] == tensor.shape[1:]:
            pairs[name] = original
    return pairs


def _blend(path: Path, offset: int, tensor: Tensor, original: Tensor | None, share: float) -> None:
    """Without an original, towards zero."""
    size = min(tensor.size, original.size) if original else tensor.size
    with path.open("r+b") as file:
        file.seek(offset)
        for start in range(0, size, _CHUNK):
            count = min(_CHUNK, size - start)
            towards = original.values(start, count) if original else np.zeros(count, np.float32)
            values = towards + np.float32(share) * (tensor.values(start, count) - towards)
            file.write(stored_as(values, tensor.dtype))
