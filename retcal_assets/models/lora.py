"""How two arms differ in their LoRA adapters."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from retcal_assets.models.layout import ADAPTER_CONFIG, ADAPTER_WEIGHTS, optional_object
from retcal_assets.models.packaging import Difference
from retcal_assets.models.parts import Parts, bare_name, is_unexercised
from retcal_assets.models.settings import Change, Settings, changed_settings, settings_difference
from retcal_assets.models.tensors import Tensor, Tensors, read_tensors
from retcal_assets.models.weights import changes, describe_names, unusable_tensors

# These say where the adapter came from, or matter only in training.
_WITHOUT_EFFECT = (
    "auto_mapping",
    "base_model_name_or_path",
    "inference_mode",
    "lora_dropout",
    "megatron_core",
    "qalora_group_size",
    "revision",
    "task_type",
)


@dataclass(frozen=True)
class Adapter:
    settings: Settings
    tensors: Tensors

    @staticmethod
    def read(folder: Path) -> "Adapter":
        return Adapter(optional_object(folder / ADAPTER_CONFIG), read_tensors([folder / ADAPTER_WEIGHTS]))


def compare_adapters(ours: Adapter | None, theirs: Adapter | None, base: Tensors) -> Iterator[Difference]:
    """`base` has the tensors of the model that the adapters go on."""
    new = ours.tensors if ours else {}
    old = theirs.tensors if theirs else {}
    yield from unusable_tensors(new, old)

    if ours and _is_dead(ours, base) and not (theirs and _is_dead(theirs, base)):
        detail = (
            "Its LoRA adapter changes nothing: the lora_B weights are zero or absent. "
            "It is untrained, or was saved wrongly."
        )
        yield Difference("weights", detail, "broken")
        return

    changed_config = []
    if ours and theirs:
        for detail in changes(new, old):
            yield Difference("weights", f"In the LoRA adapter, {detail}")
        changed_config = list(compare_adapter_settings(ours.settings, theirs.settings))
        yield from changed_config
    elif ours:
        yield Difference("weights", _describe(ours))
    else:
        yield Difference("weights", "It lacks the LoRA adapter.")

    parts = Parts([*base, *new, *old])
    our_parts = parts.split(_effective(new, base))
    their_parts = parts.split(_effective(old, base))
    for part in filter(is_unexercised, {**their_parts, **our_parts}):
        in_ours = our_parts.get(part, {})
        in_theirs = their_parts.get(part, {})
        if changed_config or any(changes(in_ours, in_theirs)):
            detail = f"Through the LoRA adapter, it differs in {part}: {_modules(in_ours or in_theirs)}."
            yield Difference("weights", detail, unexercised=part)


def compare_adapter_settings(ours: Settings, theirs: Settings, since: str = "") -> Iterator[Difference]:
    """`since` names the earlier checkpoint that `theirs` is of, if that is not the control."""
    changed = changed_settings(_comparable(ours), _comparable(theirs))
    changed = [change for change in changed if _matters(change)]
    if not changed:
        return
    new_scale = _scale(ours)
    old_scale = _scale(theirs)
    note = ""
    if new_scale and old_scale and not math.isclose(new_scale, old_scale):
        note = f"So the adapter's update is multiplied by {round(new_scale, 3):g} in place of {round(old_scale, 3):g}."
    where = f"{ADAPTER_CONFIG}, since {since}" if since else ADAPTER_CONFIG
    yield settings_difference("config", where, changed, note)


def _is_dead(adapter: Adapter, base: Tensors) -> bool:
    # DoRA also trains each row's length, which needs no B.
    return not adapter.settings.get("use_dora") and not _effective(adapter.tensors, base)


def _describe(adapter: Adapter) -> str:
    settings = adapter.settings
    size = f"rank {settings.get('r')} and alpha {settings.get('lora_alpha')}"
    if settings.get("use_rslora"):
        size += " with use_rslora"
    return f"It has a LoRA adapter of its own, of {size}, on {_modules(adapter.tensors)}."


def _modules(tensors: Tensors) -> str:
    return describe_names({bare_name(name).partition(".lora_")[0] for name in tensors})


def _effective(tensors: Tensors, base: Tensors) -> dict[str, Tensor]:
    """Those that change the base. Training on text leaves a LoRA on the vision tower at zero, and so without effect."""
    originals = {bare_name(name): tensor for name, tensor in base.items()}
    trained_modules = set()
    for name, tensor in tensors.items():
        module, _, matrix = name.partition(".lora_")
        # LoRA starts with B at zero, and on an embedding with A.
        if matrix.startswith(("B", "embedding_A")) and not tensor.is_zero():
            trained_modules.add(module)

    effective = {}
    for name, tensor in tensors.items():
        module, _, matrix = name.partition(".lora_")
        if matrix:
            has_effect = module in trained_modules
        else:
            original = originals.get(bare_name(name))
            has_effect = original is None or not tensor.is_cast_of(original)
        if has_effect:
            effective[name] = tensor
    return effective


def _comparable(settings: Settings) -> Settings:
    comparable = {name: value for name, value in settings.items() if name not in _WITHOUT_EFFECT}
    for name in ("target_modules", "exclude_modules", "modules_to_save", "target_parameters"):
        # peft keeps these as sets, and so writes them in any order.
        if isinstance(comparable.get(name), list):
            comparable[name] = sorted(comparable[name], key=str)
    return comparable


def _matters(change: Change) -> bool:
    """A later release of peft writes out more settings, all switched off."""
    return bool(change.old or change.new)


def _scale(settings: Settings) -> float | None:
    rank = settings.get("r")
    alpha = settings.get("lora_alpha")
    if not isinstance(rank, int) or rank <= 0 or not isinstance(alpha, int | float):
        return None
    return alpha / (math.sqrt(rank) if settings.get("use_rslora") else rank)
