"""Finding checkpoints in a watched folder that are completely written."""

import time
from dataclasses import dataclass
from pathlib import Path

from retcal_assets.arms import is_complete, signature
from retcal_assets.hashing import digest
from retcal_assets.names import MAX_NAME_LENGTH, name_from, name_order
from retcal_assets.store.catalog import Catalog


@dataclass(frozen=True)
class Checkpoint:
    folder: Path
    key: str
    """Changes when the folder's files do."""


def ready_checkpoints(folder: Path, settle_seconds: float) -> list[Checkpoint]:
    """The subfolders that hold a whole model or adapter, and that nothing has written to for a while."""
    ready = []
    for path in sorted(folder.iterdir() if folder.is_dir() else [], key=lambda path: name_order(path.name)):
        # Trainers stage a checkpoint under such a name, and rename it when it is whole.
        if path.name.startswith((".", "tmp-")) or not path.is_dir():
            continue
        try:
            last_change = max(entry.stat().st_ctime for entry in (path, *path.iterdir()))
            if time.time() - last_change >= settle_seconds and is_complete(path):
                ready.append(Checkpoint(path, digest([path.name, signature(path)])[:24]))
        except FileNotFoundError:
            continue  # The trainer is deleting an old checkpoint.
    return ready


def checkpoint_name(catalog: Catalog, folder: Path, tree_sha256: str) -> str:
    """The folder's name, unless other weights or imported results have it already."""
    name = name_from(folder.name)
    pinned = catalog.pinned.get(name)
    if name not in catalog.grid or (pinned and pinned.tree_sha256 == tree_sha256):
        return name
    return f"{name[: MAX_NAME_LENGTH - 9]}-{tree_sha256[:8]}"
