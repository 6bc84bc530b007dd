"""The lake: immutable batches of Parquet files, each renamed into place whole.

A batch is a folder `<sequence>-<hash of its manifest>`. The manifest holds each file's SHA-256, so a
damaged or edited file is found, and its batch is left out.
"""

import hashlib
import io
import json
import os
import re
import shutil
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import lru_cache
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING

from pydantic_core import from_json, to_json

from retcal_assets.config import FORMAT_VERSION, refuse_newer_format
from retcal_assets.errors import RetcalError
from retcal_assets.hashing import canonical_json
from retcal_assets.names import listing
from retcal_assets.store.formats import upgraded
from retcal_assets.store.lake_tables import PROMPT_KEYS, SMALL, TASKS
from retcal_assets.store.schema import TIME_FORMAT, Row, Table

if TYPE_CHECKING:
    import polars as pl

MANIFEST = "manifest.json"
_LATEST = "latest"
_LOST = ".lost"
_BATCH = re.compile(r"[0-9]{8}-[0-9a-f]{16}")
_SMALL_FILES = {f"{table.name}.parquet": table for table in SMALL}
_UNCACHED_BATCHES = 16


class DamagedBatch(RetcalError):
    def __init__(self, path: Path, cause: str) -> None:
        super().__init__(
            f"{path} {cause}, so nothing in its folder is used. Restore it from a copy, or move the folder "
            f"away, accept the loss with `touch {path.parent.parent / path.parent.name[:8]}{_LOST}`, and repeat the "
            "command that stored it."
        )


class Changes:
    """Rows that are stored together or not at all."""

    def __init__(self) -> None:
        self.rows: defaultdict[Table, list[Row]] = defaultdict(list)

    def add(self, table: Table, rows: Iterable[Row]) -> None:
        self.rows[table].extend(rows)

    def __bool__(self) -> bool:
        return any(self.rows.values())


@dataclass(frozen=True)
class Batch:
    stamp: str
    """Sizes and times of the files when they were verified."""
    created_at: str
    rows: Mapping[str, list[Row]]
    """The rows of its small tables."""


class Lake:
    def __init__(self, root: Path, cache: Path) -> None:
        self.root = root
        self.damage: dict[str, str] = {}
        self._cache = cache
        self._batches: dict[str, Batch] | None = None
        # One batch can hold thousands of cells, which callers ask for one after another.
        self.read = lru_cache(maxsize=16)(self._read)

    def batches(self) -> dict[str, Batch]:
        """The intact batches, oldest first. Those that are not are in `damage`."""
        # In this order, a batch that another command is adding is never taken for a lost one.
        latest = self._latest()
        names = self._names()
        self._check_sequence(names, latest)
        known = self._batches
        if known is None:
            cached = self._read_cache()
            known = {name: cached[name] for name in cached if cached[name].stamp == self._stamp(name)}
        elif names == list(known):
            return known
        fresh = {}
        for name in names:
            if name not in known and name not in self.damage:
                try:
                    fresh[name] = self._load(name)
                except DamagedBatch as error:
                    self.damage[name] = str(error)
        merged = known | fresh
        self._batches = {name: merged[name] for name in names if name in merged}
        if len(fresh) >= _UNCACHED_BATCHES:
            self._write_cache(self._batches)
        return self._batches

    def _read(self, table: Table, batch: str) -> "pl.DataFrame":
        """One table of a batch, verified as it is read."""
        import polars as pl

        file = f"{table.name}.parquet"
        manifest = self._manifest(batch)
        if file not in manifest["files"]:
            return table.frame([])
        data = self._bytes(batch, file, manifest["files"][file])
        return upgraded(table, pl.read_parquet(data))

    def commit(self, changes: Changes) -> None:
        """Validate and store one batch. The caller holds the study's write lock."""
        if not changes:
            return
        contents = {}
        for table, rows in changes.rows.items():
            if rows:
                buffer = io.BytesIO()
                table.validate(table.frame(rows)).write_parquet(buffer)
                contents[f"{table.name}.parquet"] = buffer.getvalue()
        manifest = {
            "format": FORMAT_VERSION,
            "created_at": datetime.now(UTC).strftime(TIME_FORMAT),
            "files": {name: _sha256(data) for name, data in contents.items()},
        }
        contents[MANIFEST] = canonical_json(manifest).encode()
        last_present = max(map(_sequence_number, self._names()), default=0)
        sequence = max(self._latest(), last_present) + 1
        staging = self.root / ".staging"
        try:
            shutil.rmtree(staging, ignore_errors=True)
            staging.mkdir(parents=True)
            for name, data in contents.items():
                (staging / name).write_bytes(data)
                _flush(staging / name)
            _flush(staging)
            staging.rename(self.root / f"{sequence:08d}-{_sha256(contents[MANIFEST])[:16]}")
            _flush(self.root)
            (self.root / ".latest").write_text(f"{sequence}\n")
            (self.root / ".latest").replace(self.root / _LATEST)
        except OSError as error:
            shutil.rmtree(staging, ignore_errors=True)
            raise RetcalError(
                f"Cannot write to {self.root}: {error.strerror}. What was stored before is intact."
            ) from error

    def accepted_losses(self) -> list[str]:
        return sorted(path.stem for path in self.root.glob(f"*{_LOST}"))

    def _check_sequence(self, names: Sequence[str], latest: int) -> None:
        for first, second in pairwise(names):
            if first[:8] != second[:8]:
                continue
            raise RetcalError(
                f"{self.root} has the sequence number {first[:8]} twice, in {first} and {second}: two copies of "
                "the study went their own ways, and were merged into one folder. Their cells and verdicts may "
                f"conflict. Keep one copy's batches from {first[:8]} on, move the other's away, delete the file "
                f"{_LATEST}, and repeat the other copy's commands here."
            )
        self.damage.pop(_LOST, None)
        present = {_sequence_number(name) for name in names}
        last = max([latest, *present])
        gaps = [f"{number:08d}" for number in range(1, last + 1) if number not in present]
        lost = [gap for gap in gaps if not (self.root / f"{gap}{_LOST}").exists()]
        if lost:
            self.damage[_LOST] = (
                f"Batch {listing(lost)} is missing from {self.root}, so cells or attempts may be lost. Restore it "
                f"from a copy. If there is none, accept each loss as in `touch {self.root / lost[0]}{_LOST}`, and "
                "repeat the command that stored it."
            )

    def _latest(self) -> int:
        """The last number given to a batch, by which the loss of the last batches shows."""
        try:
            return int((self.root / _LATEST).read_text()[:8])
        except (FileNotFoundError, ValueError):
            return 0

    def _names(self) -> list[str]:
        if not self.root.is_dir():
            return []
        return sorted(filter(_BATCH.fullmatch, os.listdir(self.root)))  # noqa: PTH208

    def _stamp(self, name: str) -> str:
        # The change time cannot be set back, so an edit that restores the modification time still shows.
        try:
            with os.scandir(f"{self.root}/{name}") as entries:
                stats = [entry.stat() for entry in entries]
        except OSError:
            return ""
        sizes = sum(stat.st_size for stat in stats)
        change_times = sum(stat.st_ctime_ns for stat in stats)
        return f"{len(stats)}:{sizes}:{change_times}"

    def _bytes(self, batch: str, file: str, sha256: str) -> bytes:
        path = self.root / batch / file
        try:
            data = path.read_bytes()
        except OSError as error:
            raise DamagedBatch(path, f"cannot be read ({error.strerror})") from error
        if not _sha256(data).startswith(sha256):
            raise DamagedBatch(path, "is damaged or was edited")
        return data

    def _manifest(self, batch: str) -> Row:
        _, _, start_of_hash = batch.partition("-")
        manifest: Row = json.loads(self._bytes(batch, MANIFEST, start_of_hash))
        refuse_newer_format(manifest["format"], self.root / batch / MANIFEST)
        return manifest

    def _load(self, name: str) -> Batch:
        import polars as pl

        stamp = self._stamp(name)
        manifest = self._manifest(name)
        rows = {}
        for file, sha256 in manifest["files"].items():
            data = self._bytes(name, file, sha256)
            if file in _SMALL_FILES:
                table = _SMALL_FILES[file]
                rows[table.name] = upgraded(table, pl.read_parquet(data)).to_dicts()
            elif file == f"{TASKS.name}.parquet":
                rows[PROMPT_KEYS.name] = _prompt_keys(pl.read_parquet(data))
        return Batch(stamp, manifest["created_at"], rows)

    def _read_cache(self) -> dict[str, Batch]:
        try:
            checksum, _, body = self._cache.read_bytes().partition(b"\n")
        except OSError:
            return {}
        if checksum != _cache_checksum(body):
            return {}
        return {name: Batch(*fields) for name, fields in from_json(body).items()}

    def _write_cache(self, batches: Mapping[str, Batch]) -> None:
        body = to_json({name: (batch.stamp, batch.created_at, batch.rows) for name, batch in batches.items()})
        # The cache only saves time. A read-only study does without, and the checksum rejects a torn write.
        with suppress(OSError):
            self._cache.parent.mkdir(exist_ok=True)
            self._cache.write_bytes(_cache_checksum(body) + b"\n" + body)


def _sequence_number(batch: str) -> int:
    return int(batch[:8])


def _prompt_keys(tasks: "pl.DataFrame") -> list[Row]:
    keys: defaultdict[str, list[str | None]] = defaultdict(list)
    for screen, prompt, answer in tasks.sort("task_id")["screen", "prompt", "expected"].rows():
        keys[screen].append(_prompt_key(prompt, answer) if prompt else None)
    return [{"screen": screen, "keys": found} for screen, found in keys.items() if any(found)]


def _prompt_key(prompt: str, answer: str | None) -> str:
    words = prompt.split()
    return _sha256(repr((words, answer)).encode())[:16]


def _cache_checksum(body: bytes) -> bytes:
    """It names the tables' widths too, so that a cache of other columns is not used."""
    return f"{[len(table.columns) for table in SMALL]}:{_sha256(body)}".encode()


def _sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def _flush(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
