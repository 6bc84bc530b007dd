"""GGUF files: which ones make up a model, and what they hold."""

import re
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

from retcal_assets.errors import RetcalError
from retcal_assets.names import listing

_PART = re.compile(r"(.*)-\d{5}-of-(\d{5})\.gguf")


@dataclass(frozen=True)
class Gguf:
    settings: dict[str, Any]
    tensors: dict[str, Any]
    """The `gguf` package's, with their data mapped."""

    @property
    def architecture(self) -> str:
        return str(self.settings.get("general.architecture"))

    def setting(self, name: str) -> Any:
        """One of the architecture's own."""
        return self.settings.get(f"{self.architecture}.{name}")

    def tokenizer_setting(self, name: str) -> Any:
        return self.settings.get(f"tokenizer.ggml.{name}")


def is_gguf(path: Path) -> bool:
    """By its first bytes, since Ollama keeps such files without a suffix."""
    if not path.is_file():
        return False
    with path.open("rb") as stream:
        return stream.read(4) == b"GGUF"


def parts_of(path: Path) -> list[Path]:
    """All the files of a split model, from any one of them. llama.cpp too finds them by name."""
    split = _PART.fullmatch(path.name)
    if not split:
        return [path]
    stem, count = split.groups()
    parts = [path.with_name(f"{stem}-{number:05}-of-{count}.gguf") for number in range(1, int(count) + 1)]
    absent = [part.name for part in parts if not part.is_file()]
    if absent:
        raise RetcalError(f"{path} is part of a split model that lacks {listing(absent)}.")
    return parts or [path]


def model_name(path: Path) -> str:
    split = _PART.fullmatch(path.name)
    return split[1] if split else re.sub(r"(?i)\.gguf$", "", path.name)


def read_gguf(path: Path) -> Gguf:
    """Raise unless the files are whole, and hold a model that can be run."""
    parts = [_read(part, part.stat().st_ctime_ns) for part in parts_of(path)]
    settings = parts[0].settings
    count = settings.get("split.count") or 1
    if count != len(parts):
        raise RetcalError(
            f"{path} is one of {count} files. They must keep names such as model-00001-of-{count:05}.gguf."
        )
    if settings.get("general.type", "model") != "model" or "tokenizer.ggml.tokens" not in settings:
        raise RetcalError(f"{path} holds no whole language model. An adapter must be merged into its base.")
    tensors = {}
    for part in parts:
        tensors.update(part.tensors)
    return Gguf(settings, tensors)


@lru_cache(maxsize=16)
def _read(path: Path, _changed: int) -> Gguf:
    """`_changed` is the file's change time, so that the cache misses once it is written to."""
    from retcal_assets.models.private_gguf import QuickReader

    try:
        reader = QuickReader(path)
        settings = {key: field.contents() for key, field in reader.fields.items()}
    except (ValueError, LookupError, OverflowError) as error:
        raise RetcalError(f"{path} is cut short, or is no GGUF file that can be read: {error}.") from error
    return Gguf(settings, {tensor.name: tensor for tensor in reader.tensors})
