"""Which files of a folder make up a checkpoint, and whether they are all there yet."""

import json
from collections.abc import Collection
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath
from typing import Any

from retcal_assets.errors import RetcalError
from retcal_assets.files import read_json
from retcal_assets.hashing import digest

MODEL_CONFIG = "config.json"
GENERATION_CONFIG = "generation_config.json"
SINGLE_WEIGHTS = "model.safetensors"
SHARD_INDEX = "model.safetensors.index.json"
ADAPTER_CONFIG = "adapter_config.json"
ADAPTER_WEIGHTS = "adapter_model.safetensors"
TEMPLATES = "additional_chat_templates"

_TRAINER_STATE = (
    "optimizer*",
    "scheduler*",
    "scaler*",
    "rng_state*",
    "training_args.bin",
    "trainer_state.json",
)
UNLOADED_FORMATS = (".bin", ".pt", ".pth", ".ckpt", ".gguf", ".onnx", ".h5", ".msgpack")
LEFT_OUT = (".*", "README.md", *_TRAINER_STATE, *(f"*{suffix}" for suffix in UNLOADED_FORMATS))


def is_left_out(name: str) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in LEFT_OUT)


def read_object(path: Path) -> dict[str, Any]:
    """Read a file that must hold one JSON object."""
    value = read_json(path)
    if not isinstance(value, dict):
        raise RetcalError(f"{path}: expected a JSON object.")
    return value


def optional_object(path: Path) -> dict[str, Any]:
    return read_object(path) if path.is_file() else {}


def quantization_of(folder: Path) -> str | None:
    """The method that a folder was saved with."""
    config = optional_object(folder / MODEL_CONFIG)
    text_config = config.get("text_config") or {}
    settings = config.get("quantization_config") or text_config.get("quantization_config")
    if not isinstance(settings, dict):
        return None
    if "quant_method" in settings:
        return str(settings["quant_method"]).lower()
    return "bitsandbytes" if settings.get("load_in_4bit") or settings.get("load_in_8bit") else "unnamed"


def indexed_shards(folder: Path) -> set[str]:
    """The files that the folder's shard indexes name, present or not."""
    shards = set()
    for index in folder.glob("*.safetensors.index.json"):
        if not is_left_out(index.name):
            shards |= _shards_in(index)
    return shards


def _shards_in(index: Path) -> set[str]:
    weight_map = read_object(index).get("weight_map")
    if not isinstance(weight_map, dict) or not all(isinstance(name, str) for name in weight_map.values()):
        raise RetcalError(f"{index}: expected a weight_map from tensor names to file names.")
    shards = set()
    for name in set(weight_map.values()):
        shard = PurePosixPath(name)
        if shard.is_absolute() or ".." in shard.parts:
            raise RetcalError(f"{index}: the shard {name!r} is outside the checkpoint's folder.")
        if shard.suffix != ".safetensors":
            raise RetcalError(f"{index}: the shard {name!r} is not safetensors, the one format that loads.")
        shards.add(shard.as_posix())
    return shards


def select_files(folder: Path, shards: Collection[str] | None = None) -> list[str]:
    """The sorted names that the tree digest covers. `shards` stands in for reading the indexes."""
    try:
        paths = [*folder.iterdir(), *(folder / TEMPLATES).rglob("*")]
        names = {path.relative_to(folder).as_posix() for path in paths if not is_left_out(path.name)}
        names.update(indexed_shards(folder) if shards is None else shards)
        return sorted(name for name in names if (folder / name).is_file())
    except OSError as error:
        raise RetcalError(f"{error.filename or folder}: cannot be read ({error.strerror}).") from error


def model_weights(names: Collection[str]) -> list[str]:
    """The safetensors files that are not an adapter's."""
    return [name for name in names if name.endswith(".safetensors") and name != ADAPTER_WEIGHTS]


def mistral_weights(names: Collection[str]) -> list[str]:
    """The second copy of a model that Mistral ships beside the shards, under tensor names of its own."""
    return [name for name in model_weights(names) if name.startswith("consolidated")]


def loaded_weights(folder: Path) -> list[str]:
    """The files that make up the model: those that its index names or, without an index, all that could."""
    if (folder / SHARD_INDEX).is_file():
        return sorted(_shards_in(folder / SHARD_INDEX))
    names = model_weights(select_files(folder))
    second_copy = mistral_weights(names)
    loaded = [name for name in names if name not in second_copy] or second_copy
    return sorted(loaded, key=lambda name: name != SINGLE_WEIGHTS)


def read_header(path: Path) -> tuple[int, dict[str, dict[str, Any]]]:
    """Where a safetensors file's data starts, and its tensors. Raises unless the file is whole."""
    size = path.stat().st_size
    try:
        with path.open("rb") as stream:
            length = int.from_bytes(stream.read(8), "little")
            # The format caps its header at 100 MB, so a larger figure is some other file's first bytes.
            tensors = json.loads(stream.read(length if length <= min(size, 100_000_000) else 0))
        tensors.pop("__metadata__", None)
        data_size = max((tensor["data_offsets"][1] for tensor in tensors.values()), default=0)
        expected = 8 + length + data_size
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise RetcalError(f"{path}: not a safetensors file, or cut short in its header.") from error
    if size != expected:
        raise RetcalError(f"{path}: has {size} bytes where its header says {expected}.")
    return 8 + length, tensors


def tensor_shapes(folder: Path) -> dict[str, list[int]]:
    shapes = {}
    for file in loaded_weights(folder):
        _, tensors = read_header(folder / file)
        for name, tensor in tensors.items():
            shapes[name] = tensor["shape"]
    return shapes


def is_complete(folder: Path) -> bool:
    """Whether a model or an adapter has been written out in full, as far as its files can tell."""
    try:
        names = select_files(folder)
        weights = model_weights(names)
        shards = indexed_shards(folder)
        if not shards <= set(names):
            return False
        # A sharded model's index is written after its shards.
        if not shards and any("-of-" in name for name in weights):
            return False
        for name in names:
            if name.endswith(".safetensors"):
                read_header(folder / name)
            elif name.endswith(".json"):
                json.loads((folder / name).read_bytes())
    except (RetcalError, OSError, ValueError):
        return False
    is_model = MODEL_CONFIG in names and bool(weights)
    is_adapter = ADAPTER_CONFIG in names and ADAPTER_WEIGHTS in names
    return is_model or is_adapter


def signature(folder: Path) -> str:
    """A digest of names, sizes and modification times, which changes while a checkpoint is being written."""
    try:
        stats = {name: (folder / name).stat() for name in select_files(folder)}
    except (RetcalError, OSError):
        return "unreadable"
    return digest([[name, stat.st_size, stat.st_mtime_ns] for name, stat in stats.items()])
