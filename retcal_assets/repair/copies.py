"""Working copies of a model, made of links until a file is changed, and the one that is handed over."""

import json
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from retcal_assets.errors import RetcalError
from retcal_assets.models.gguf_files import parts_of
from retcal_assets.models.layout import select_files

RECORDS = "retcal"
"""The subfolder of a repaired model that says what was done. No digest covers it, and no loader reads it."""


def require_new(out: Path, sources: list[str]) -> None:
    if out.exists() or out.is_symlink():
        raise RetcalError(f"--out {out} exists already. Name a new folder: nothing is ever written over.")
    for source in sources:
        if Path(source).expanduser().is_dir() and out.resolve().is_relative_to(
            Path(source).expanduser().resolve()
        ):
            raise RetcalError(
                f"--out {out} lies inside {source}, which is never touched. Name another place."
            )
    nearest = next(folder for folder in out.absolute().parents if folder.exists())
    try:
        tempfile.TemporaryFile(dir=nearest).close()
    except OSError as error:
        raise RetcalError(f"--out {out} cannot be written: {error.strerror}.") from error


def files_of(model: Path) -> dict[str, Path]:
    """Those of a folder or of a GGUF model, by name. A trainer's state and spare formats are left behind."""
    if model.is_file():
        return {part.name: part for part in parts_of(model)}
    names = [*select_files(model), *(["README.md"] if (model / "README.md").is_file() else [])]
    return {name: model / name for name in names}


@contextmanager
def appearing_whole(target: Path) -> Iterator[Path]:
    """An empty folder to fill, which then takes the name `target`."""
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=f".{target.name}-", dir=target.parent) as scratch:
        folder = Path(scratch) / "copy"
        folder.mkdir()
        yield folder
        folder.rename(target)


def link_files(model: Path, folder: Path) -> None:
    for name, path in files_of(model).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).symlink_to(path.resolve())


def put(path: Path, content: bytes) -> None:
    """In place of a link, and never through it."""
    path.unlink(missing_ok=True)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)


def put_json(path: Path, settings: Mapping[str, Any]) -> None:
    put(path, json.dumps(settings, indent=2, ensure_ascii=False).encode() + b"\n")


def own_copy(path: Path) -> None:
    """Turn a link into a file that may be written to."""
    source = path.resolve()
    if path.is_symlink():
        path.unlink()
        shutil.copyfile(source, path)


def publish(model: Path, out: Path, records: Mapping[str, bytes]) -> Path:
    """Give the model's new place: in a folder, unless it is one GGUF file and `out` is named like one."""
    files = files_of(model)
    require_new(out, [])
    is_one_file = model.is_file() and len(files) == 1 and out.suffix.lower() == ".gguf"
    try:
        with appearing_whole(out.with_suffix(f".{RECORDS}") if is_one_file else out) as folder:
            for name, path in files.items():
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(path, folder / name)
            for name, content in records.items():
                put((folder if is_one_file else folder / RECORDS) / name, content)
            if is_one_file:
                (folder / model.name).rename(out)
    except OSError as error:
        raise RetcalError(f"Cannot write the repaired copy to {out}: {error.strerror}.") from error
    return out / model.name if model.is_file() and not is_one_file else out
