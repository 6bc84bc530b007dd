"""Which part of a model a tensor or a setting belongs to. Text tasks run only the language model."""

import re
from collections.abc import Iterable, Mapping
from typing import TypeVar

T = TypeVar("T")

LANGUAGE_MODEL = "the language model"
DRAFT_HEAD = "the draft head for speculative decoding"
VISION_TOWER = "the vision tower"
CONNECTOR = "the connector that brings images or audio into the language model"
AUDIO_ENCODER = "the audio encoder"

# A name belongs to the first part that has one of its words.
_WORDS = {
    DRAFT_HEAD: "mtp|nextn",
    "the speech generator": "talker|token2wav|code2wav|vocoder|tts",
    "the image generator": "vqmodel|generation_(aligner|embeddings|head)",
    "the connector of the audio encoder": "embed_audio|audio_(projectors?|projection|connector|adapter)",
    CONNECTOR: (
        "connector|projectors?|merger|resampler|aligner|qformer|mlp1|mm|embed_vision"
        "|vision_adapter|vision_projection|cross_attn"
    ),
    AUDIO_ENCODER: "audio|speech|acoustic|apm",
    VISION_TOWER: "vision|visual|image|video|vit|vpm",
}
_PATTERNS = {part: re.compile(rf"(?:^|[._])(?:{words})(?:$|[._])") for part, words in _WORDS.items()}
_NESTED_TEXT = {"language_model", "text_model", "llm"}
# Libraries and their releases differ in which of these they put into a tensor's name.
_WRAPPERS = {"model", "base_model", "base_layer", "modules_to_save", *_NESTED_TEXT}
_OUTPUT_LAYERS = {"lm_head", "embed_out", "unembed", "output", "head"}


def named_part(name: str) -> str | None:
    """The part that the words of a name point to, if that is not the language model."""
    for part, pattern in _PATTERNS.items():
        if pattern.search(name):
            return part
    return None


def bare_name(name: str) -> str:
    """A tensor's name without the wrappers around its module."""
    name = name.replace("vision_tower.vision_model.", "vision_tower.")
    return ".".join(word for word in name.split(".") if word not in _WRAPPERS)


def is_unexercised(part: str) -> bool:
    """Whether it can change a reply, though no text task runs it. A server verifies each drafted token."""
    return part not in (LANGUAGE_MODEL, DRAFT_HEAD)


class Parts:
    """The parts of the models that have these tensors."""

    def __init__(self, names: Iterable[str]) -> None:
        nested = [name for name in names if _NESTED_TEXT.intersection(name.split("."))]
        self._text_modules = {_top_module(name) for name in nested}

    def of(self, name: str) -> str:
        part = named_part(name)
        if part:
            return part
        # Where the language model has a module of its own, whatever lies beside it serves something else.
        module = _top_module(name)
        if self._text_modules and module not in self._text_modules and module not in _OUTPUT_LAYERS:
            return f"the module {module}"
        return LANGUAGE_MODEL

    def split(self, tensors: Mapping[str, T]) -> dict[str, dict[str, T]]:
        """By part, with the language model first."""
        parts: dict[str, dict[str, T]] = {LANGUAGE_MODEL: {}}
        for name, tensor in tensors.items():
            parts.setdefault(self.of(name), {})[name] = tensor
        return parts


def _top_module(name: str) -> str:
    return bare_name(name).partition(".")[0]
