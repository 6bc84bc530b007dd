"""How two model folders differ in their config, and in the settings that prepare images and audio."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from retcal_assets.models.layout import MODEL_CONFIG, optional_object
from retcal_assets.models.packaging import Difference
from retcal_assets.models.parts import CONNECTOR, LANGUAGE_MODEL, Parts, is_unexercised, named_part
from retcal_assets.models.settings import (
    Change,
    Settings,
    changed_settings,
    settings_difference,
    text_settings,
)
from retcal_assets.models.tensors import Tensors
from retcal_assets.models.weights import layer_numbers

_PROCESSOR = "the processor that prepares images or audio"
_CONNECTOR_SETTINGS = ("scale_factor", "spatial_merge_size", "downsample_ratio", "mrope_section")
_TRAINING_ONLY = ("dropout", "initializer_range", "gradient_checkpointing")
# Each is a file of its own or, from transformers 5, a section of processor_config.json.
_PROCESSOR_FILES = {
    "image_processor": "preprocessor_config.json",
    "feature_extractor": "preprocessor_config.json",
    "video_processor": "video_preprocessor_config.json",
}


def compare_configs(ours: Settings, theirs: Settings) -> Iterator[Difference]:
    by_part: dict[str | None, list[Change]] = {}
    for change in changed_settings(ours, theirs):
        by_part.setdefault(_unexercised_part(change), []).append(change)
    for part, changes in by_part.items():
        yield settings_difference("config", MODEL_CONFIG, changes, unexercised=part)


def compare_quantization(ours: Settings, theirs: Settings) -> Iterator[Difference]:
    """For two folders that were quantized by one method."""
    new = text_settings(ours).get("quantization_config") or {}
    old = text_settings(theirs).get("quantization_config") or {}
    changes = [change for change in changed_settings(new, old) if change.is_set_in_both]
    named = [change._replace(name=f"quantization_config.{change.name}") for change in changes]
    if named:
        yield settings_difference("config", MODEL_CONFIG, named)


def config_faults(config: Settings, tensors: Tensors) -> dict[str, Difference]:
    """By the setting at fault."""
    faults = {}
    settings = text_settings(config)
    layers = settings.get("num_hidden_layers")
    held = len(layer_numbers(Parts(tensors).split(tensors)[LANGUAGE_MODEL]))
    # Some models number their draft head as one more layer.
    drafts = settings.get("num_nextn_predict_layers") or 0
    if isinstance(layers, int) and held not in (layers, layers + drafts):
        faults["num_hidden_layers"] = f"has {layers} layers, and the weights have {held}"

    old_theta = settings.get("rope_theta")
    new_theta = (settings.get("rope_parameters") or {}).get("rope_theta")
    if old_theta and new_theta and old_theta != new_theta:
        faults["rope_theta"] = (
            f"has rope_theta = {old_theta}, and {new_theta} under rope_parameters. Loaders differ in which they read"
        )
    return {
        name: Difference("config", f"{MODEL_CONFIG} {fault}.", "broken", (name,))
        for name, fault in faults.items()
    }


def compare_processors(ours: Sequence[Path], theirs: Sequence[Path], may_lack: bool) -> Iterator[Difference]:
    """Each arm's folders, with an adapter's before its base's."""
    new = _processor_settings(ours)
    old = _processor_settings(theirs)
    if old and not new and not may_lack:
        detail = f"It lacks the settings of {_PROCESSOR}: preprocessor_config.json or processor_config.json."
        yield Difference("config", detail, unexercised=_PROCESSOR)
    # Saving a processor again writes out defaults, and may rename its class.
    changes = [change for change in changed_settings(new, old) if change.is_set_in_both]
    changes = [change for change in changes if not change.name.endswith(("_type", "_class"))]
    if changes:
        yield settings_difference("config", f"the settings of {_PROCESSOR}", changes, unexercised=_PROCESSOR)


def _unexercised_part(change: Change) -> str | None:
    # A part that came or went shows in the weights.
    if not change.is_set_in_both or change.name.endswith(_TRAINING_ONLY):
        return None
    if change.name.rpartition(".")[2] in _CONNECTOR_SETTINGS:
        return CONNECTOR
    part = named_part(change.name)
    return part if part and is_unexercised(part) else None


def _processor_settings(folders: Sequence[Path]) -> dict[str, Any]:
    for folder in folders:
        settings = optional_object(folder / "processor_config.json")
        for section, file in _PROCESSOR_FILES.items():
            own_file = optional_object(folder / file)
            is_audio = "feature_extractor_type" in own_file and "image_processor_type" not in own_file
            if own_file and is_audio == (section == "feature_extractor"):
                settings.setdefault(section, own_file)
        if settings.keys() & _PROCESSOR_FILES.keys():
            return settings
    return {}
