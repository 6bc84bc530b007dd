"""What is recorded about an arm's files, and the digests that identify them."""

import hashlib
import json
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass
from typing import Any, Self

from retcal_assets.errors import RetcalError
from retcal_assets.hashing import canonical_json, digest
from retcal_assets.names import listing


@dataclass(frozen=True, order=True)
class File:
    name: str
    """A POSIX path, relative to the checkpoint's folder."""
    size: int
    sha256: str


def tree_digest(files: Iterable[File | Mapping[str, Any]]) -> str:
    """SHA-256 of the files' names, sizes and hashes, in name order."""
    records = (f if isinstance(f, File) else File(f["name"], f["size"], f["sha256"]) for f in files)
    return digest([asdict(file) for file in sorted(records)])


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

    @classmethod
    def from_json(cls, text: str) -> Self:
        def tree(value: dict[str, Any]) -> Tree:
            return Tree(value["source"], value["revision"], tuple(File(**file) for file in value["files"]))

        try:
            record = json.loads(text)
            return cls(tree(record["weights"]), tree(record["base"]) if record["base"] else None)
        except (ValueError, KeyError, TypeError) as error:
            raise RetcalError(f"The record of an arm's files is damaged: {error!r}.") from error
