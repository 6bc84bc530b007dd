"""Lists of hashed files: made from the bytes on disk, or read from a receipt."""

import hashlib
import os
from collections.abc import Sequence
from multiprocessing.pool import ThreadPool
from pathlib import Path

from pydantic import BaseModel

from retcal_assets.errors import RetcalError
from retcal_assets.files import read_json, validated
from retcal_assets.models.composite import File, differences, tree_digest

_MAX_THREADS = 16


class _Receipt(BaseModel):
    output_files: tuple[File, ...]
    output_tree_sha256: str


def hash_files(folder: Path, names: Sequence[str]) -> tuple[File, ...]:
    """Hash files side by side. Threads suffice, since hashlib releases the interpreter's lock."""

    def hash_file(name: str) -> File:
        with (folder / name).open("rb", buffering=0) as stream:
            sha256 = hashlib.file_digest(stream, "sha256").hexdigest()
            return File(name, stream.tell(), sha256)

    # Nobody waits for this pool's threads, so Ctrl-C does not wait for the end of a file of many gigabytes.
    with ThreadPool(min(_MAX_THREADS, os.cpu_count() or 1)) as pool:
        try:
            return tuple(pool.map(hash_file, names, chunksize=1))
        except OSError as error:
            raise RetcalError(f"{error.filename or folder}: cannot be read ({error.strerror}).") from error


def read_receipt(path: Path) -> tuple[File, ...]:
    """A receipt's `output_files`, once they are shown to give its `output_tree_sha256`."""
    receipt = validated(_Receipt, read_json(path), str(path))
    files = receipt.output_files
    stated = receipt.output_tree_sha256
    if len({file.name for file in files}) < len(files):
        raise RetcalError(f"{path}: output_files lists a name twice.")
    actual = tree_digest(files)
    if actual != stated:
        raise RetcalError(f"{path}: output_files has the digest {actual}, but the receipt states {stated}.")
    return files


def check_receipt(path: Path, listed: Sequence[File], folder: Path, files: Sequence[File]) -> None:
    """Raise unless the folder's `files` are the ones that the receipt at `path` has `listed`."""
    # A receipt may also vouch for files that the digest leaves out, such as a README.
    others = {file.name for file in listed} - {file.name for file in files}
    present = [file.name for file in folder.iterdir() if file.name in others and file.is_file()]
    found = differences(listed, [*files, *hash_files(folder, present)])
    if found:
        raise RetcalError(f"{folder} does not match the receipt {path} ({found}).")
