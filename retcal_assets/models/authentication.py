"""Proof that the bytes on disk are the pinned ones, before a load and until its results are kept."""

import time
import uuid
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from retcal_assets.errors import RetcalError
from retcal_assets.models import hub
from retcal_assets.models.composite import Composite, File, Tree, differences
from retcal_assets.models.layout import select_files
from retcal_assets.models.manifests import hash_files
from retcal_assets.models.server import Server, require_same
from retcal_assets.names import listing

# On a file system with a coarse clock, a write this soon after the last one may leave the same times.
_CLOCK_TICK_NS = 2_000_000_000


class _Stamp(NamedTuple):
    content: tuple[int, ...]
    """What a write or a replacement changes."""
    ctime: int
    """No program can set this back, but a change of `attributes` moves it too."""
    attributes: tuple[int, ...]


def _stamp(path: Path) -> _Stamp | None:
    try:
        stat = path.stat()
        link = path.lstat()
    except OSError:
        return None
    relinked = link.st_ctime_ns if path.is_symlink() else 0
    return _Stamp(
        (stat.st_ino, stat.st_size, stat.st_mtime_ns, relinked),
        stat.st_ctime_ns,
        (stat.st_mode, stat.st_nlink, stat.st_uid, stat.st_gid),
    )


class WatchedTree:
    """A folder that has been shown to hold a tree."""

    def __init__(self, tree: Tree, home: Path, gguf: bool = False) -> None:
        self.path = hub.cached(tree) if tree.revision else home.absolute() / tree.source
        self.folder = self.path.parent if gguf else self.path
        self._gguf = gguf
        if gguf and not self.path.is_file():
            raise RetcalError(f"{self.path}: the pinned file is missing.")
        if not gguf and not self.path.is_dir():
            raise RetcalError(f"{self.path}: the pinned folder is missing.")
        self._pinned = {file.name: file for file in tree.files}
        self._stamps: dict[str, _Stamp | None] = {}
        self._stamped_at = 0
        self.watch = uuid.uuid4().hex
        """Whatever was read under one watch is what the files still hold."""
        self.check("is not what was pinned")

    def check(self, complaint: str) -> None:
        now = time.time_ns()
        names = self._names()
        stamps = {name: _stamp(self.folder / name) for name in names if name in self._pinned}
        # An added file is a difference whatever it holds, so it is not hashed.
        files = {name: self._pinned.get(name, File(name, 0, "")) for name in names}
        to_hash = [name for name in stamps if self._may_have_changed(name, stamps[name])]
        for file in hash_files(self.folder, to_hash):
            files[file.name] = file
        found = differences(self._pinned.values(), files.values())
        if found:
            raise RetcalError(f"{self.path} {complaint} ({found}).")
        rewritten = [name for name in self._stamps if _was_written(self._stamps[name], stamps[name])]
        if rewritten:
            raise RetcalError(
                f"{self.path} {complaint} (written to or replaced: {listing(rewritten)}). "
                "The bytes are the pinned ones now, but the engine may have read others. Run again."
            )
        self._stamps = stamps
        self._stamped_at = now

    def _names(self) -> list[str]:
        if self._gguf:  # Its folder may hold any other files.
            return [name for name in self._pinned if (self.folder / name).is_file()]
        # The pinned names stand in for the shard index, which may itself be the damaged file.
        return select_files(self.folder, shards=self._pinned)

    def _may_have_changed(self, name: str, stamp: _Stamp | None) -> bool:
        if stamp is None or stamp != self._stamps.get(name):
            return True
        return stamp.ctime > self._stamped_at - _CLOCK_TICK_NS


def _was_written(before: _Stamp | None, after: _Stamp | None) -> bool:
    if before is None or after is None or before.content != after.content:
        return True
    return before.ctime != after.ctime and before.attributes == after.attributes


class Authenticated:
    """Files that held the pinned bytes when this was made, or a server that said what it first said."""

    def __init__(self, *trees: WatchedTree, server: Server | None = None) -> None:
        self.model: Path = trees[0].path if trees else Path()
        self.adapter: Path | None = trees[1].path if len(trees) > 1 else None
        self.watch = trees[0].watch if trees else None
        self._trees = trees
        self._server = server

    def check_unchanged(self) -> None:
        """Raise if any file was changed since, even if it was changed back. Seldom reads a file."""
        for tree in self._trees:
            tree.check("changed while it was in use")
        if self._server:
            require_same(self._server)


def authenticate(
    composite: Composite, home: Path, watched: dict[Tree, WatchedTree] | None = None
) -> Authenticated:
    """Hash the composite's files again, and raise naming each changed, missing or added one.

    Those that are in `watched`, and untouched since, need no second reading. The others are put there.
    """
    if composite.server:
        require_same(composite.server)
        return Authenticated(server=composite.server)
    known = {} if watched is None else watched

    def watch(tree: Tree) -> WatchedTree:
        if tree in known:
            with suppress(RetcalError):  # One that was touched is hashed anew, under a new watch.
                known[tree].check("changed")
                return known[tree]
        known[tree] = WatchedTree(tree, home, composite.gguf)
        return known[tree]

    if composite.base:
        return Authenticated(watch(composite.base), watch(composite.weights))
    return Authenticated(watch(composite.weights))
