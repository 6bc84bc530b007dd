"""Telling work that goes on from work whose process was killed, on this machine or another.

A process holds a locked file while it works, and removes it when done. A file that is there but can be locked
was left by one that died.
"""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def lease(path: Path) -> Iterator[None]:
    import fcntl  # Windows has none, and must still be able to import retcal.

    path.parent.mkdir(parents=True, exist_ok=True)
    staging = path.with_name(f".{uuid.uuid4().hex}")
    with staging.open("w") as file:
        # Locked first and named second, so that nobody takes a new lease for a dead one.
        fcntl.flock(file, fcntl.LOCK_EX)
        staging.rename(path)
        yield
        # After an error the file stays, since the end of the work may not have been recorded.
        path.unlink(missing_ok=True)


def lapsed(path: Path) -> bool:
    import fcntl

    try:
        with path.open("r+") as file:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return path.exists()
    except (BlockingIOError, FileNotFoundError):
        return False
