"""What two arms wrote for the same tasks, with each reply's score and the health checks that it trips."""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import lru_cache

from retcal_assets.evaluation.evidence.differences import CellPair, Place
from retcal_assets.scoring import health, strict
from retcal_assets.scoring.likelihood import RANKED
from retcal_assets.scoring.reply import control_tokens, has_thought, opened_by_prompt
from retcal_assets.store import lake_tables as tables
from retcal_assets.store.catalog import Catalog
from retcal_assets.store.records import Cell
from retcal_assets.store.schema import Row

_THINKER = 0.1
"""A control that thinks in this share of its replies is a model that thinks."""


@dataclass(frozen=True)
class Reply:
    task_id: str
    skill: str
    score: float
    written: health.Written
    tokens: int | None
    expected: str | None
    prefilled: bool
    skips_thinking: bool = False
    """It came without thinking, where the control is a model that thinks."""

    @property
    def text(self) -> str:
        return self.written.text

    @property
    def flags(self) -> frozenset[str]:
        flags = _flags(self.written)
        return flags | {"thinking"} if self.skips_thinking else flags

    @property
    def unanswered(self) -> bool:
        """Whether it is empty, or ran out of room before an answer. One that loops would fill any room."""
        if self.score == 1:
            return False
        if not self.written.cut:
            return "empty" in self.flags
        stated, _ = strict.score(self.written.reply, "")
        return not self.prefilled and stated is None and "looping" not in self.flags


@dataclass(frozen=True)
class Exchange:
    place: Place
    ours: Reply
    theirs: Reply

    @property
    def lost(self) -> bool:
        return self.ours.score < self.theirs.score

    def change(self, check: str) -> int:
        """-1 if only the arm's reply misbehaves in this way, and 1 if only the control's does."""
        if check == health.LENGTH:
            ours, theirs = self.ours.written, self.theirs.written
            return health.much_longer(theirs, ours) - health.much_longer(ours, theirs)
        return (check in self.theirs.flags) - (check in self.ours.flags)

    def to_json(self) -> Row:
        return {
            "screen": self.place[0],
            "task_id": self.ours.task_id,
            "skill": self.ours.skill,
            "prompt": self.ours.written.question,
            **{
                side: {"reply": reply.text, "score": reply.score, "flags": sorted(reply.flags)}
                for side, reply in (("arm", self.ours), ("against", self.theirs))
            },
        }


@lru_cache(maxsize=1 << 16)
def _flags(written: health.Written) -> frozenset[str]:
    return frozenset(name for name, check in health.CHECKS.items() if check.flags(written))


def read_exchanges(catalog: Catalog, cells: CellPair) -> Iterator[Exchange]:
    """None unless both cells have their completions."""
    screen, our_cell, their_cell = cells
    if not all(cell.detail == "completions" and cell.grading for cell in (our_cell, their_cell)):
        return
    ours, theirs = _rows(catalog, our_cell), _rows(catalog, their_cell)
    if any((row["completion"] or "").startswith(RANKED) for row in (*ours, *theirs)):
        return
    # An arm must not look worse than its control only because its log says more.
    for both in zip(ours, theirs, strict=True):
        if any(row["cap_contact"] is None for row in both):
            for row in both:
                row["cap_contact"] = None
    # retcal's own engines drop the stop token. Another tool may leave it at the end of every reply.
    keeps_end = not their_cell.ran_here and _mostly(_has_end, theirs)
    opened = _opened(their_cell, theirs)
    our_replies = _replies(catalog, our_cell, ours, opened or _opened(our_cell, ours), keeps_end)
    their_replies = _replies(catalog, their_cell, theirs, opened, keeps_end)
    if sum(map(_thinks, their_replies)) >= _THINKER * len(their_replies):
        our_replies, their_replies = _held_to_thinking(our_replies), _held_to_thinking(their_replies)
    for index, replies in enumerate(zip(our_replies, their_replies, strict=True)):
        yield Exchange((screen.screen, index), *replies)


def _thinks(reply: Reply) -> bool:
    return has_thought(reply.text, reply.written.opened)


def _held_to_thinking(replies: list[Reply]) -> list[Reply]:
    """An empty reply is left to its own check."""
    return [replace(each, skips_thinking=not _thinks(each) and "empty" not in each.flags) for each in replies]


def read_replies(catalog: Catalog, cell: Cell) -> list[Reply]:
    """Those of a graded cell that was run here, in order of task id."""
    return _replies(catalog, cell, _rows(catalog, cell), opened=False, keeps_end=False)


def _rows(catalog: Catalog, cell: Cell) -> list[Row]:
    return catalog.first_replies(cell).to_dicts()


def _replies(catalog: Catalog, cell: Cell, rows: list[Row], opened: bool, keeps_end: bool) -> list[Reply]:
    assert cell.grading
    tasks = catalog.lake.read(tables.TASKS, catalog.screens[cell.screen].batch).filter(screen=cell.screen)
    texts = [row["completion"] or "" for row in rows]
    replies = []
    scores = cell.grading.values(catalog.config.grading.rule)
    for task, row, text, score in zip(tasks.sort("task_id").to_dicts(), rows, texts, scores, strict=True):
        last = json.loads(task["messages"] or "[{}]")[-1]
        prefilled = last.get("role") == "assistant"
        text = text.removeprefix(last["content"]) if prefilled else text
        written = health.Written(text, task["prompt"] or "", row["cap_contact"], opened, keeps_end)
        replies.append(
            Reply(
                task["task_id"], task["skill"], score, written, row["n_tokens"], task["expected"], prefilled
            )
        )
    return replies


def _opened(cell: Cell, rows: list[Row]) -> bool:
    """Whether the prompts left a thinking block open. retcal's own engines store its marker with the reply."""
    return not cell.ran_here and _mostly(lambda text: opened_by_prompt([text]), rows)


def _mostly(holds: Callable[[str], bool], rows: list[Row]) -> bool:
    """Among the replies that were not cut off."""
    whole = [row["completion"] or "" for row in rows if not row["cap_contact"]]
    return 2 * sum(map(holds, whole)) > len(whole)


def _has_end(text: str) -> bool:
    return control_tokens(text, keeps_end=False) != control_tokens(text, keeps_end=True)
