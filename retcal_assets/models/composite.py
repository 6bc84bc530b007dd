"""What is recorded about an arm's files, and the digests that identify them."""

import hashlib
from collections.abc import Iterable
from dataclasses import asdict, dataclass

from pydantic import TypeAdapter

from retcal_assets.hashing import canonical_json, digest
from retcal_assets.models.server import Server
from retcal_assets.names import listing


@dataclass(frozen=True, order=True)
class File:
    name: str
    """A POSIX path, relative to the checkpoint's folder."""
    size: int
    sha256: str


def tree_digest(files: Iterable[File]) -> str:
    """SHA-256 of the files' names, sizes and hashes, in name order."""
    return digest([asdict(file) for file in sorted(files)])


def differences(expected: Iterable[File], found: Iterable[File]) -> str:
    """Name the changed, missing and added files. Empty when there are none."""
    before = {file.name: file for file in expected}
    after = {file.name: file for file in found}
    kinds = {
        "changed": {name for name in before.keys() & after.keys() if before[name] != after[name]},
        "missing": before.keys() - after.keys(),
        "added": after.keys() - before.keys(),
    }
    parts = []
    for kind, names in kinds.items():
        if names:
            parts.append(f"{kind}: {listing(sorted(names), len(names))}")
    return "; ".join(parts)


@dataclass(frozen=True)
class Tree:
    source: str
    """A Hub id, a URL, or a folder or first GGUF file: relative to the study's folder when inside it, else absolute."""
    revision: str | None
    """The Hub commit. None for a folder."""
    files: tuple[File, ...]

    @property
    def sha256(self) -> str:
        return tree_digest(self.files)


@dataclass(frozen=True)
class Composite:
    weights: Tree
    """The model, or the adapter when there is a `base`."""
    base: Tree | None = None
    gguf: bool = False
    quantization: str | None = None
    server: Server | None = None
    engine: str | None = None
    """For a folder that is not run by the study's engine."""
    load_in: str | None = None
    """For a folder that is quantized as it is loaded, as QLoRA's base is."""
    floor: str | None = None
    """How this second run of a control differs from the first."""
    visit: str | None = None
    """Set anew by each command that runs a server whose weights cannot be told, so that no old cell counts."""
    run: str | None = None
    """For a checkpoint, the folder of its training run."""
    step: int = 0

    @property
    def size(self) -> int:
        base_files = self.base.files if self.base else ()
        return sum(file.size for file in self.weights.files + base_files)

    @property
    def fleeting(self) -> bool:
        """Whether its weights can change unseen, as on a server that gives no digest."""
        return bool(self.server and not self.server.tells_weights)

    @property
    def tree_sha256(self) -> str:
        """The arm's identity."""
        if self.server:
            return digest(asdict(self.server))
        if self.gguf:  # A file's name is no part of what it holds.
            return digest([file.sha256 for file in self.weights.files])
        if self.base is None:
            return self.weights.sha256
        return hashlib.sha256(f"{self.base.sha256}:{self.weights.sha256}".encode()).hexdigest()

    def to_json(self) -> str:
        """Unset fields are left out, so that a new field changes no stored text. Format 1 always wrote `base`."""
        return canonical_json({key: value for key, value in asdict(self).items() if value or key == "base"})

    @staticmethod
    def from_json(text: str) -> "Composite":
        return _COMPOSITE.validate_json(text)


_COMPOSITE = TypeAdapter(Composite)
