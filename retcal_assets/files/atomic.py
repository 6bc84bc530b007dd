"""Writing a user's file whole, or not at all."""

import os
import shutil
import uuid
from contextlib import suppress
from pathlib import Path

from retcal_assets.errors import RetcalError


def write_whole(path: Path, content: bytes, what: str) -> None:
    """`what` names the content, as in "the report". A link stays one, and a file keeps its permissions."""
    target = Path(os.path.realpath(path))
    staging = target.parent / f".retcal.{uuid.uuid4().hex}.new"
    try:
        if target.exists() and not target.is_file():
            raise RetcalError(f"Cannot write {what} to {path}: it is not a file. Name a file instead.")
        target.parent.mkdir(parents=True, exist_ok=True)
        with staging.open("xb") as file:
            file.write(content)
            file.flush()
            # A full disk may show only when the data reaches it.
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, staging)
        staging.replace(target)
    except OSError as error:
        raise RetcalError(f"Cannot write {what} to {path}: {error.strerror}.") from error
    finally:
        with suppress(OSError):
            staging.unlink()
