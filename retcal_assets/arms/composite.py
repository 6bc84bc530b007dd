"""What is recorded about an arm's files, and the digests that identify them."""

import hashlib
from collections.abc import Iterable
from dataclasses import asdict, dataclass

from pydantic import TypeAdapter

from retcal_assets.hashing import canonical_json, digest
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
    return "; ".join(
        f"{kind}: {listing(sorted(names), len(names))}" for kind, names in kinds.items() if names
    )


@dataclass(frozen=True)
class Tree:
    source: str
    """A Hub id, or a folder: relative to the study's folder when inside it, else absolute."""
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

    @property
    def tree_sha256(self) -> str:
        """The arm's identity."""
        if self.base is None:
            return self.weights.sha256
        return hashlib.sha256(f"{self.base.sha256}:{self.weights.sha256}".encode()).hexdigest()

    def to_json(self) -> str:
        return canonical_json(asdict(self))

    @staticmethod
    def from_json(text: str) -> "Composite":
        return _COMPOSITE.validate_json(text)


_COMPOSITE = TypeAdapter(Composite)
