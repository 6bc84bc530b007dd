"""The class that a config names. vLLM and llama.cpp's converter go by it, and transformers ignores it."""

from collections.abc import Iterator

from retcal_assets.engines.private_transformers import generating_class_names
from retcal_assets.models.layout import MODEL_CONFIG
from retcal_assets.models.packaging import Difference
from retcal_assets.models.settings import Settings
from retcal_assets.names import listing


def compare_architectures(ours: Settings, theirs: Settings) -> Iterator[Difference]:
    """Trainers sometimes save their wrapper's name, such as FSDPLlamaForCausalLM."""
    if ours.get("model_type") != theirs.get("model_type") or "auto_map" in ours:
        return
    if _names_a_generating_class(theirs) and not _names_a_generating_class(ours):
        detail = (
            f"{MODEL_CONFIG} has the architecture {listing(_names(ours))} in place of {listing(_names(theirs))}. "
            "Servers choose the model's code by that name, and it names no model that writes text."
        )
        yield Difference("config", detail, "broken", ("architectures",))


def _names(config: Settings) -> list[str]:
    names = config.get("architectures")
    return [str(name) for name in names] if isinstance(names, list) else []


def _names_a_generating_class(config: Settings) -> bool:
    return not generating_class_names().isdisjoint(_names(config))
