"""Lists of hashed files: made from the bytes on disk, or read from a receipt."""

import hashlib
import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Event

from retcal_assets.arms.composite import File, differences, tree_digest
from retcal_assets.arms.layout import read_object
from retcal_assets.errors import RetcalError

_BLOCK_BYTES = 1 << 18
_MAX_THREADS = 16


def hash_files(folder: Path, names: Sequence[str]) -> tuple[File, ...]:
    """Hash files side by side. Threads suffice, since hashlib releases the interpreter's lock."""
    abandoned = Event()

    def hash_file(name: str) -> File:
        sha256, size, block = hashlib.sha256(), 0, memoryview(bytearray(_BLOCK_BYTES))
        with (folder / name).open("rb", buffering=0) as stream:
            while not abandoned.is_set() and (count := stream.readinto(block)):
                sha256.update(block[:count])
                size += count
        return File(name, size, sha256.hexdigest())

    with ThreadPoolExecutor(min(_MAX_THREADS, os.cpu_count() or 1)) as pool:
        try:
            return tuple(pool.map(hash_file, names))
        except OSError as error:
            raise RetcalError(f"{error.filename or folder}: cannot be read ({error.strerror}).") from error
        finally:
            # Ctrl-C must not wait for the end of a file of many gigabytes.
            abandoned.set()


def read_receipt(path: Path) -> tuple[File, ...]:
    """A receipt's `output_files`, once they are shown to give its `output_tree_sha256`."""
    receipt = read_object(path)
    entries, stated = receipt.get("output_files"), receipt.get("output_tree_sha256")
    if not isinstance(entries, list) or not isinstance(stated, str):
        raise RetcalError(f"{path}: a receipt needs the list output_files and the digest output_tree_sha256.")
    files: dict[str, File] = {}
    for number, entry in enumerate(entries, 1):
        match entry:
            case {"name": str(name), "size": int(size), "sha256": str(sha256)}:
                if name in files:
                    raise RetcalError(f"{path}: output_files lists {name} twice.")
                files[name] = File(name, size, sha256)
            case _:
                raise RetcalError(
                    f"{path}: entry {number} of output_files needs a name, a size and a sha256."
                )
    if (actual := tree_digest(files.values())) != stated:
        raise RetcalError(f"{path}: output_files has the digest {actual}, but the receipt states {stated}.")
    return tuple(files.values())


def check_receipt(path: Path, listed: Sequence[File], folder: Path, files: Sequence[File]) -> None:
    """Raise unless the folder's `files` are the ones that the receipt at `path` has `listed`."""
    # A receipt may also vouch for files that the digest leaves out, such as a README.
    others = {file.name for file in listed} - {file.name for file in files}
    present = [file.name for file in folder.iterdir() if file.name in others and file.is_file()]
    if found := differences(listed, [*files, *hash_files(folder, present)]):
        raise RetcalError(f"{folder} does not match the receipt {path} ({found}).")
