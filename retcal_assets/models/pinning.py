"""From what a user typed to a composite: a folder or Hub id with a model or an adapter, a GGUF file, or a URL."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from retcal_assets import registry
from retcal_assets.errors import RetcalError
from retcal_assets.models import hub
from retcal_assets.models.composite import Composite, Tree
from retcal_assets.models.gguf_files import is_gguf, parts_of, read_gguf
from retcal_assets.models.layout import (
    ADAPTER_CONFIG,
    ADAPTER_WEIGHTS,
    MODEL_CONFIG,
    UNLOADED_FORMATS,
    indexed_shards,
    model_weights,
    quantization_of,
    read_object,
    select_files,
)
from retcal_assets.models.manifests import check_receipt, hash_files, read_receipt
from retcal_assets.models.server import find_server, is_url
from retcal_assets.names import listing

_HUB_ID = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?", re.ASCII)


@dataclass(frozen=True)
class Found:
    """A checkpoint that has been located but not yet hashed."""

    given: str
    folder: Path
    revision: str | None
    names: list[str]

    @property
    def has_adapter(self) -> bool:
        return ADAPTER_WEIGHTS in self.names

    @property
    def has_model(self) -> bool:
        return MODEL_CONFIG in self.names and bool(model_weights(self.names))

    def tree(self, home: Path, known: Sequence[Tree] = ()) -> Tree:
        source = self.given if self.revision is not None else recorded(self.folder, home)
        for tree in known:
            if tree.source == source and tree.revision == self.revision:
                return tree
        return Tree(source, self.revision, hash_files(self.folder, self.names))


def recorded(path: Path, home: Path) -> str:
    return path.relative_to(home).as_posix() if path.is_relative_to(home) else str(path)


def is_folder_source(source: str) -> bool:
    return not is_url(source) and not is_gguf(Path(source).expanduser())


def pin(
    source: str,
    *,
    home: Path,
    revision: str | None = None,
    base: str | None = None,
    receipt: Path | None = None,
    model: str | None = None,
    engine: str | None = None,
    hashed: Sequence[Tree] = (),
    base_revision: str | None = None,
) -> Composite:
    """Hash a checkpoint. An adapter without `base` goes on the base that its own config names.

    A base that is among those just `hashed` is not read again. `base_revision` is for an adapter that names none.
    """
    if model is not None and not is_url(source):
        raise RetcalError(f"--model chooses among a server's models, and {source} is no URL.")
    if engine not in (None, "transformers", "vllm") and engine not in registry.installed("engines"):
        others = " or ".join(["vllm", *registry.installed("engines")])
        raise RetcalError(f"--engine takes transformers or {others}, and not {engine!r}.")
    if is_folder_source(source):
        composite = _pin_folder(source, home, revision, base, base_revision, receipt, hashed)
        return replace(composite, engine=engine)
    if revision or base or receipt or engine:
        raise RetcalError("--revision, --base, --receipt and --engine do not go with a GGUF file or a URL.")
    if is_url(source):
        server = find_server(source, model)
        return Composite(Tree(server.url, None, ()), server=server)
    path = Path(source).expanduser()
    # A link keeps its name, by which llama.cpp finds the other parts.
    parts = parts_of(path.parent.resolve() / path.name)
    first = parts[0]
    read_gguf(first)  # It raises unless they are a whole model.
    files = hash_files(first.parent, [part.name for part in parts])
    return Composite(Tree(recorded(first, home.resolve()), None, files), gguf=True)


def _pin_folder(
    source: str,
    home: Path,
    revision: str | None,
    base: str | None,
    base_revision: str | None,
    receipt: Path | None,
    hashed: Sequence[Tree],
) -> Composite:
    listed = read_receipt(receipt) if receipt else ()
    found = locate(source, revision)
    if base is not None and not found.has_adapter:
        raise RetcalError(f"{source} is a whole model, not a LoRA adapter, so it takes no base.")
    if base is None and found.has_adapter and found.has_model:
        raise RetcalError(
            f"{source} holds both a whole model and an adapter. Name a base to run the adapter, "
            f"or move {ADAPTER_WEIGHTS} away to run the model."
        )
    found_base = _find_base(found, base, base_revision) if found.has_adapter else None
    weights = found.tree(home.resolve())
    if receipt:
        check_receipt(receipt, listed, found.folder, weights.files)
    base_tree = found_base.tree(home.resolve(), hashed) if found_base else None
    return Composite(weights, base_tree, quantization=quantization_of((found_base or found).folder))


def locate(source: str, revision: str | None = None) -> Found:
    path = Path(source).expanduser()
    if not source.strip():
        raise RetcalError("The source is empty. Give a checkpoint's folder or a Hub id.")
    if path.is_dir():
        if revision is not None:
            raise RetcalError(f"{source} is a folder, and only a Hub id takes a revision.")
        folder = path.resolve()
        commit = None
    elif path.exists():
        what = "a GGUF file, which takes no adapter" if is_gguf(path) else "a file, and no GGUF"
        raise RetcalError(f"{source} is {what}. Give the checkpoint's folder.")
    elif source.lower().endswith(".gguf"):
        raise RetcalError(f"{source}: no such file.")
    elif _HUB_ID.fullmatch(source):
        folder = hub.download(source, revision)
        commit = folder.name
    else:
        raise RetcalError(f"{source}: no such folder.")
    found = Found(source, folder, commit, select_files(folder))
    _check_weights(found)
    return found


def _check_weights(found: Found) -> None:
    absent = sorted(indexed_shards(found.folder) - set(found.names))
    if absent:
        raise RetcalError(f"{found.given} lacks shards that its index names: {listing(absent)}.")
    if found.has_adapter or model_weights(found.names):
        return
    message = f"{found.given} has no safetensors weights, the one format that retcal loads from a folder."
    ggufs = sorted(path.name for path in found.folder.glob("*.gguf"))
    others = sorted(path.name for path in found.folder.iterdir() if path.suffix in UNLOADED_FORMATS)
    inner = sorted({path.parent.name for path in found.folder.glob("*/*.safetensors")})
    if ggufs:
        message += f" Name one of its GGUF files: {listing(ggufs)}."
    elif others:
        message += f" It has {listing(others)}; save the model again as safetensors."
    elif inner:
        message += f" These folders inside it do: {listing(inner)}."
    raise RetcalError(message)


def _find_base(adapter: Found, base: str | None, revision: str | None) -> Found:
    path = adapter.folder / ADAPTER_CONFIG
    config = read_object(path)
    kind = config.get("peft_type", "LORA")
    if kind != "LORA":
        raise RetcalError(f"{path}: the adapter is {kind}, and only LoRA runs. Merge it into its base.")
    named = config.get("base_model_name_or_path")
    source = named if base is None else base
    if not isinstance(source, str) or not source:
        raise RetcalError(f"{path} names no base model. Give one with --base.")
    on_hub = source == named and not Path(source).expanduser().exists()
    if on_hub and config.get("revision"):
        revision = config["revision"]
    try:
        found = locate(source, revision)
    except RetcalError as error:
        if base is not None:
            raise
        raise RetcalError(
            f"{path} names a base that cannot be used; give one with --base. {error}"
        ) from error
    if not model_weights(found.names):
        raise RetcalError(f"{source} is itself an adapter, and a base must be a whole model.")
    return found
