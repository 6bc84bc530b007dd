"""The folders that an engine loads: links to the files that the digest covers, and to nothing else.

The libraries read whatever they recognise in a folder, such as a pickle beside the safetensors or a
stray adapter config that names another base. What is not linked cannot be read.
"""

from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

from retcal_assets.engines.protocol import LLAMA_CPP, EngineSpec
from retcal_assets.errors import RetcalError
from retcal_assets.models.gguf_files import is_gguf, parts_of
from retcal_assets.models.layout import (
    ADAPTER_CONFIG,
    MODEL_CONFIG,
    loaded_weights,
    read_header,
    read_object,
    select_files,
)

CHAT_FILES = ("token", "vocab", "merges", "template", "tekken", "spiece")
"""A file of the tokenizer or the chat template has one of these in its name."""
_VOCABULARIES = (
    "tokenizer.json",
    "tokenizer.model",
    "vocab.json",
    "vocab.txt",
    "tekken.json",
    "spiece.model",
)


def has_tokenizer(folder: Path) -> bool:
    return any((folder / name).is_file() for name in _VOCABULARIES) or any(folder.glob("*tiktoken*"))


def stage(spec: EngineSpec, scratch: Path) -> EngineSpec:
    """Link the spec's files into `scratch`, after the checks that need no model library."""
    if spec.engine == LLAMA_CPP:
        if not is_gguf(spec.model):
            raise RetcalError(f"llama.cpp runs GGUF files, and {spec.model} is none.")
        parts = [part.name for part in parts_of(spec.model)]
        folder = _link(spec.model.parent, parts, scratch / "model", runs_code=False)
        return replace(spec, model=folder / spec.model.name)
    # At the sight of a spare copy, vLLM would turn to Mistral's config and tokenizer, or load both copies.
    others = [name for name in select_files(spec.model) if not name.endswith(".safetensors")]
    names = [name for name in others if name != ADAPTER_CONFIG] + loaded_weights(spec.model)
    if MODEL_CONFIG not in names:
        raise RetcalError(f"{spec.model} has no {MODEL_CONFIG}.")
    if not any(has_tokenizer(folder) for folder in spec.folders):
        raise RetcalError(
            f"{spec.model} has no tokenizer, which trainers often leave out of a checkpoint. Copy the "
            "tokenizer files and chat template of the model it was trained from into it, or let `retcal fix` do it."
        )
    staged = replace(spec, model=_link(spec.model, names, scratch / "model", spec.trust_remote_code))
    if spec.adapter is None:
        return staged
    adapter = _link(spec.adapter, select_files(spec.adapter), scratch / "adapter", spec.trust_remote_code)
    return replace(staged, adapter=adapter)


def _link(folder: Path, names: Collection[str], target: Path, runs_code: bool) -> Path:
    for name in names:
        if name.endswith(".safetensors"):
            read_header(folder / name)  # It raises if the file is cut short or damaged.
        elif runs_code and name in (MODEL_CONFIG, "tokenizer_config.json"):
            _refuse_foreign_code(folder / name)
        (target / name).parent.mkdir(parents=True, exist_ok=True)
        (target / name).symlink_to((folder / name).absolute())
    return target


def _refuse_foreign_code(path: Path) -> None:
    """An `auto_map` entry `owner/repo--module.Class` runs code from another repository's cache."""
    if "--" in str(read_object(path).get("auto_map", "")):
        raise RetcalError(
            f"{path}: auto_map names code in another repository, which the digest cannot cover. "
            "Copy that code into the checkpoint and name it there."
        )
