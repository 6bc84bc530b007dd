"""An edited copy of a model."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from retcal_assets.errors import RetcalError
from retcal_assets.models.layout import select_files
from retcal_assets.models.manifests import hash_files


@contextmanager
def edited_copy(source: Path, target: Path) -> Iterator[Path]:
    """A copy to edit, which then appears as `target` whole or not at all."""
    names = select_files(source)
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=f".{target.name}-", dir=target.parent) as scratch:
        copy = Path(scratch) / "copy"
        for name in names:
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source / name, copy / name)
        yield copy
        try:
            copy.rename(target)
        except OSError as error:
            if hash_files(target, select_files(target)) != hash_files(copy, select_files(copy)):
                raise RetcalError(f"{target} already exists and holds something else.") from error
