"""Reading two stored cells as replies, task by task."""

import json
from collections.abc import Callable, Iterator
from dataclasses import replace

from retcal_assets.checks.replies import Exchange, Reply
from retcal_assets.evaluation.evidence.differences import CellPair
from retcal_assets.scoring import health
from retcal_assets.scoring.likelihood import RANKED
from retcal_assets.scoring.reply import control_tokens, has_thought, opened_by_prompt
from retcal_assets.store import lake_tables as tables
from retcal_assets.store.catalog import Catalog
from retcal_assets.store.records import Cell
from retcal_assets.store.schema import Row
from retcal_assets.suites.everyday import conduct_of
from retcal_assets.tasks import PLAIN, Message

_THINKER = 0.1
"""A control that thinks in this share of its replies is a model that thinks."""
_OF_PROSE = ("rules", "language", "number")
"""The scorers that take JSON for no answer."""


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
    return [
        replace(reply, skips_thinking=not _thinks(reply) and "empty" not in reply.flags) for reply in replies
    ]


def read_replies(catalog: Catalog, cell: Cell) -> list[Reply]:
    """Those of a graded cell that was run here, in order of task id."""
    return _replies(catalog, cell, _rows(catalog, cell), opened=False, keeps_end=False)


def _rows(catalog: Catalog, cell: Cell) -> list[Row]:
    return catalog.first_replies(cell).to_dicts()


def _replies(catalog: Catalog, cell: Cell, rows: list[Row], opened: bool, keeps_end: bool) -> list[Reply]:
    assert cell.grading
    screen = catalog.screens[cell.screen]
    screen_scorer = catalog.scorers.get(cell.screen, {}).get("scorer")
    tasks = catalog.lake.read(tables.TASKS, screen.batch).filter(screen=cell.screen)
    texts = [row["completion"] or "" for row in rows]
    replies = []
    scores = cell.grading.values(catalog.config.grading.rule)
    for task, row, text, score in zip(tasks.sort("task_id").to_dicts(), rows, texts, scores, strict=True):
        messages = json.loads(task["messages"] or "[{}]")
        last = messages[-1]
        prefilled = last.get("role") == "assistant"
        text = text.removeprefix(last["content"]) if prefilled else text
        conduct = conduct_of(screen.suite, task["skill"])
        # A reply that is cut on purpose does not show whether it would have stopped.
        cut = None if conduct and conduct.cut_at else row["cap_contact"]
        scorer = task["scorer"] or screen_scorer
        may_decline = conduct.may_decline if conduct else scorer == "refuses"
        question = task["prompt"] or ""
        earlier = beside_the_question(messages)
        wants_prose = (conduct is not None or scorer in _OF_PROSE) and not _names_json(question, earlier)
        written = health.Written(text, question, cut, opened, keeps_end, may_decline, wants_prose)
        reply = Reply(
            task["task_id"],
            task["skill"],
            score,
            written,
            row["n_tokens"],
            task["expected"],
            prefilled,
            saw_picture=any(isinstance(message.get("content"), list) for message in messages),
            scorer=scorer,
            earlier=earlier,
        )
        replies.append(reply)
    return replies


def _names_json(question: str, earlier: tuple[tuple[str, str], ...]) -> bool:
    turns = [question, *(text for _, text in earlier)]
    return any("json" in text.lower() for text in turns)


def beside_the_question(messages: list[Row]) -> tuple[tuple[str, str], ...]:
    """All turns but the last user's and a prefill."""
    turns = [Message.from_dict(message) for message in messages if message.get("role") not in (None, PLAIN)]
    asked = max((index for index, turn in enumerate(turns) if turn.role == "user"), default=None)
    if turns and turns[-1].role == "assistant":
        turns.pop()
    return tuple(
        (turn.role, turn.content or turn.tool_calls) for index, turn in enumerate(turns) if index != asked
    )


def _opened(cell: Cell, rows: list[Row]) -> bool:
    """Whether the prompts left a thinking block open. retcal's own engines store its marker with the reply."""
    return not cell.ran_here and _mostly(lambda text: opened_by_prompt([text]), rows)


def _mostly(holds: Callable[[str], bool], rows: list[Row]) -> bool:
    """Among the replies that were not cut off."""
    whole = [row["completion"] or "" for row in rows if not row["cap_contact"]]
    return 2 * sum(map(holds, whole)) > len(whole)


def _has_end(text: str) -> bool:
    return control_tokens(text, keeps_end=False) != control_tokens(text, keeps_end=True)
