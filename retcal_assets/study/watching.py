"""Finding checkpoints in a watched folder that are completely written."""

import time
from dataclasses import dataclass
from pathlib import Path

from retcal_assets.arms import is_complete, signature
from retcal_assets.hashing import digest
from retcal_assets.names import name_order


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
