"""Replies that need not be written again: a copy's original's, or those of a pilot in another study."""

import json
import os
from contextlib import suppress
from pathlib import Path

from platformdirs import user_cache_path
from pydantic import BaseModel, ValidationError

from retcal_assets.engines.protocol import BUILT_IN_ENGINES
from retcal_assets.errors import RetcalError
from retcal_assets.evaluation.running.grades import completions_hash
from retcal_assets.files.atomic import write_whole
from retcal_assets.hashing import canonical_json, digest
from retcal_assets.store import lake_tables as tables
from retcal_assets.store.catalog import Catalog
from retcal_assets.store.lake import Changes
from retcal_assets.store.records import Cell
from retcal_assets.store.schema import Row
from retcal_assets.store.study import Study

CACHE_VARIABLE = "RETCAL_CACHE_DIR"
REPLIES_OF = "replies_of"
"""In the provenance of a cell that was taken from another arm, that arm's name."""


class Replies(BaseModel, frozen=True):
    """A cell's, without the study that it is in."""

    rows: list[Row]
    provenance: str


class _Kept(Replies, frozen=True):
    screen_sha256: str | None
    text_sha256: str | None


def read_cell(catalog: Catalog, cell: Cell) -> Replies:
    rows = catalog.lake.read(tables.COMPLETIONS, cell.batch).filter(cell=cell.cell).drop("cell")
    return Replies(rows=rows.to_dicts(), provenance=cell.provenance)


def store_cell(study: Study, arm: str, screen: str, replies: Replies) -> None:
    with study.writing() as (catalog, batch):
        if catalog.lacks(arm, screen):
            add_cell(batch, new_cell(catalog, arm, screen, replies), replies)


def new_cell(catalog: Catalog, arm: str, screen: str, replies: Replies) -> Cell:
    setup, pinned, stored = catalog.setup, catalog.pinned[arm], catalog.screens[screen]
    return Cell(
        cell=setup.cell_key(pinned, stored.screen_sha256),
        arm=arm,
        screen=screen,
        size=stored.size,
        answered=stored.screen_sha256,
        identity=setup.identity(pinned),
        detail="completions",
        total_correct=None,
        text_sha256=completions_hash(replies.rows),
        conditions=setup.conditions_of(pinned),
        provenance=replies.provenance,
    )


def add_cell(batch: Changes, cell: Cell, replies: Replies) -> None:
    batch.add(tables.CELLS, [cell._asdict()])
    batch.add(tables.COMPLETIONS, [{**row, "cell": cell.cell} for row in replies.rows])


class PilotCache:
    """A parent's replies in its pilot, for its next study. A cache that cannot be read or written is done without."""

    def __init__(self, study: Study, parent: str) -> None:
        self._study = study
        self._parent = parent

    def holds(self, screen: str) -> bool:
        path = self._path(screen)
        return bool(path and path.is_file())

    def keep(self, screen: str) -> None:
        path, catalog = self._path(screen), self._study.catalog()
        if not path:
            return
        cell = catalog.grid[self._parent][screen]
        kept = _Kept(
            **dict(read_cell(catalog, cell)), screen_sha256=cell.answered, text_sha256=cell.text_sha256
        )
        with suppress(OSError, RetcalError):
            path.parent.mkdir(parents=True, exist_ok=True)
            write_whole(path, kept.model_dump_json().encode(), "the pilot's replies")

    def restore(self, screen: str) -> None:
        path, catalog = self._path(screen), self._study.catalog()
        if not path:
            return
        try:
            kept = _Kept.model_validate_json(path.read_bytes())
        except (OSError, ValidationError):
            return
        same_tasks = kept.screen_sha256 == catalog.screens[screen].screen_sha256
        if same_tasks and kept.text_sha256 == completions_hash(kept.rows):
            store_cell(self._study, self._parent, screen, self._as_of_this_study(kept))

    def _as_of_this_study(self, kept: _Kept) -> Replies:
        """A study reads back from its cells what `auto` meant in it."""
        setup = self._study.catalog().setup.record()
        return Replies(
            rows=kept.rows, provenance=canonical_json(json.loads(kept.provenance) | {"setup": setup})
        )

    def _path(self, screen: str) -> Path | None:
        """None where no digest says what answers: for a server, or an engine from elsewhere."""
        catalog = self._study.catalog()
        arm = catalog.pinned[self._parent]
        if arm.files.server or catalog.setup.engine_of(arm) not in BUILT_IN_ENGINES:
            return None
        key = digest([catalog.setup.identity(arm), catalog.setup.conditions_of(arm), screen])
        return Path(os.environ.get(CACHE_VARIABLE) or user_cache_path("retcal"), "pilots", f"{key}.json")
