"""How the model's settings in a GGUF file differ from those of a folder, or of another such file."""

import math
from collections.abc import Collection, Iterator
from typing import Any

from retcal_assets.models.conversion import Model
from retcal_assets.models.gguf_files import Gguf
from retcal_assets.models.packaging import Difference
from retcal_assets.models.settings import (
    Change,
    Settings,
    changed_settings,
    settings_difference,
    text_settings,
)

# A GGUF setting, and its name in config.json.
_CONFIG_NAMES = {
    "block_count": "num_hidden_layers",
    "context_length": "max_position_embeddings",
    "embedding_length": "hidden_size",
    "attention.head_count": "num_attention_heads",
    "attention.head_count_kv": "num_key_value_heads",
    "attention.layer_norm_rms_epsilon": "rms_norm_eps",
    "attention.sliding_window": "sliding_window",
    "attention.scale": "attention_multiplier",
    "attn_logit_softcapping": "attn_logit_softcapping",
    "final_logit_softcapping": "final_logit_softcapping",
    "embedding_scale": "embedding_multiplier",
    "residual_scale": "residual_multiplier",
    "logit_scale": "logits_scaling",
    "expert_used_count": "num_experts_per_tok",
    "rope.freq_base": "rope_theta",
    "rope.scaling.type": "rope_scaling.rope_type",
    "rope.scaling.factor": "rope_scaling.factor",
    "rope.scaling.original_context_length": "rope_scaling.original_max_position_embeddings",
}
_ROPE_TYPE = "rope_scaling.rope_type"
_ROPE_FACTOR = "rope_scaling.factor"
# llama.cpp's values for what a file leaves out.
_DEFAULTS = {"rope_theta": 10000, _ROPE_TYPE: "none"}
# These kinds of scaling are converted to a tensor, and not to settings.
_SCALING_TENSORS = {"llama3": "rope_freqs.weight", "longrope": "rope_factors_long.weight"}


def compare_settings(ours: Model, theirs: Model) -> Iterator[Difference]:
    changes = changed_settings(_settings(ours, theirs), _settings(theirs, ours))
    changes = [change for change in changes if not _is_same_number(change)]
    if not (isinstance(ours, Gguf) and isinstance(theirs, Gguf)):
        # Each format has settings that the other lacks, and some are a list in one and a number in the other.
        changes = [change for change in changes if change.is_set_in_both and _is_scalar(change)]
    if changes:
        yield settings_difference("config", "the model's settings", changes)


def as_in(model: Model, file: Gguf, names: Collection[str]) -> dict[str, Any]:
    """The values that `model` has for these settings, under the keys of `file`."""
    keys = {name: key for key, name in _CONFIG_NAMES.items()}
    values = _settings(model, file)
    right = {}
    for name in names:
        value = values.get(name)
        is_float = name in ("rope_theta", _ROPE_FACTOR) and value is not None
        if name != "general.architecture":
            right[f"{file.architecture}.{keys.get(name, name)}"] = float(value) if is_float else value  # type: ignore[arg-type]
    return right


def _settings(model: Model, other: Model) -> dict[str, Any]:
    """Under the names of config.json, where it has them."""
    if isinstance(model, Gguf):
        return _gguf_settings(model)
    assert isinstance(other, Gguf)
    return _folder_settings(model.config, other)


def _gguf_settings(file: Gguf) -> dict[str, Any]:
    prefix = f"{file.architecture}."
    settings: dict[str, Any] = {"general.architecture": file.architecture}
    for key, value in file.settings.items():
        if key.startswith(prefix):
            name = key.removeprefix(prefix)
            # A float32 has about seven digits, and Python prints it with sixteen.
            shown = float(f"{value:.7g}") if isinstance(value, float) else value
            settings[_CONFIG_NAMES.get(name, name)] = shown
    if settings.get(_ROPE_FACTOR) not in (None, 0, 1):
        settings.setdefault(_ROPE_TYPE, "linear")
    for kind, tensor in _SCALING_TENSORS.items():
        if tensor in file.tensors:
            settings.setdefault(_ROPE_TYPE, kind)
    return _DEFAULTS | settings


def _folder_settings(config: Settings, converted: Gguf) -> dict[str, Any]:
    settings = text_settings(config)
    rope = settings.get("rope_scaling") or settings.get("rope_parameters") or {}
    # Where layers have ropes of two kinds, llama.cpp's main settings are those of full attention.
    rope = rope.get("full_attention") or rope
    settings["rope_theta"] = rope.get("rope_theta") or settings.get("rope_theta")
    for name in ("factor", "original_max_position_embeddings"):
        settings[f"rope_scaling.{name}"] = rope.get(name)

    kind = rope.get("rope_type") or rope.get("type") or "default"
    if kind in ("linear", "yarn", *_SCALING_TENSORS):
        settings[_ROPE_TYPE] = kind
    elif kind == "default":
        settings[_ROPE_TYPE] = "none"

    if settings.get("use_sliding_window") is False or not converted.setting("attention.sliding_window"):
        settings["sliding_window"] = None
    drafts = converted.setting("nextn_predict_layers")
    if drafts and isinstance(settings.get("num_hidden_layers"), int):
        settings["num_hidden_layers"] += drafts
    return {name: settings.get(name) for name in _CONFIG_NAMES.values()}


def _is_scalar(change: Change) -> bool:
    return not isinstance(change.old, list) and not isinstance(change.new, list)


def _is_same_number(change: Change) -> bool:
    if isinstance(change.old, int | float) and isinstance(change.new, int | float):
        return math.isclose(change.old, change.new, rel_tol=1e-6)
    return False
