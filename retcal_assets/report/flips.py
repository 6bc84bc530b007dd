"""The flipped tasks, with what each of the two arms wrote. A large study gives a bounded selection."""

import json
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import NamedTuple

from retcal_assets.evaluation.evidence.differences import CellPair, paired
from retcal_assets.evaluation.evidence.pairing import Pairing
from retcal_assets.evaluation.evidence.replies import beside_the_question
from retcal_assets.evaluation.tasks.screens import task_rows
from retcal_assets.report.blocks import points
from retcal_assets.report.evidence import Evidence
from retcal_assets.report.marks import Marked, marked, whole_prompt
from retcal_assets.scoring.in_words import in_words
from retcal_assets.sharing import Redactor
from retcal_assets.stats.pairs import PairedScreen
from retcal_assets.store import lake_tables as tables
from retcal_assets.store.catalog import Catalog
from retcal_assets.store.records import Cell
from retcal_assets.store.schema import Row

MOST_FLIPS, MOST_LOST_SKILLS, _A_HEALTH_CHECK = 600, 3000, 3
MOST_TEXT, _MOST_ANSWER = 2000, 200
_MOST_TURNS = 12


@dataclass(frozen=True)
class Answer:
    arm: str
    score: float
    parsed: str | None
    completion: str | None
    cap_contact: bool | None

    @property
    def mark(self) -> str:
        return {0.0: "wrong", 1.0: "right"}.get(self.score, f"scored {points(self.score)}")


@dataclass(frozen=True)
class Flip:
    pair: str
    screen: str
    task_id: str
    skill: str
    turns: list[tuple[str, str]]
    """The whole prompt, by role."""
    expected: str | None
    control: Answer
    arm: Answer
    misbehaves: str = ""
    """The health check that fails on it."""

    @property
    def direction(self) -> str:
        if self.misbehaves:
            return "misbehaves"
        return "gained" if self.arm.score > self.control.score else "lost"

    @property
    def sides(self) -> list[tuple[Answer, Marked]]:
        texts = marked(self.control.completion or "", self.arm.completion or "")
        return list(zip((self.control, self.arm), texts, strict=True))


@dataclass(frozen=True)
class Flips:
    shown: list[Flip]
    total: int

    @property
    def held(self) -> int:
        return sum(not flip.misbehaves for flip in self.shown)


_Names = tuple[str, str]
"""Of an arm and its control."""


class _Kind(NamedTuple):
    arm: str
    control: str
    skill: str
    direction: str


def find_flips(evidence: Evidence) -> Flips:
    """Failed gates come first, and in each pair the last screens."""
    rule, counts = evidence.catalog.config.grading.rule, Counter[_Kind]()
    screens_by_pair: dict[_Names, dict[str, tuple[CellPair, set[_Kind]]]] = {}
    for pairing in _pairings(evidence):
        names = (pairing.arm, pairing.control)
        screens = screens_by_pair.setdefault(names, {})
        for cells in reversed(pairing.cells):
            if cells[0].screen not in screens:
                own = _count_flips(names, paired(*cells, rule))
                screens[cells[0].screen] = cells, set(own)
                counts.update(own)

    quotas, shown = _share_out(counts), list[Flip]()
    for names, screens in screens_by_pair.items():
        found: list[Flip] = []
        for cells, kinds in screens.values():
            # Reading a screen's replies is slow, so only those are read that still have a place to fill.
            if any(quotas[kind] for kind in kinds):
                found += _take_flips(evidence, names, cells, quotas)
        found += _misbehaving(evidence, names)
        shown += sorted(found, key=lambda flip: ("lost", "misbehaves", "gained").index(flip.direction))
    return Flips(shown, counts.total())


def _pairings(evidence: Evidence) -> Iterator[Pairing]:
    for gate in evidence.gates:
        yield from gate.pairings
    for compared in evidence.compared:
        yield compared.pairing


def _count_flips(names: _Names, screen: PairedScreen) -> Counter[_Kind]:
    counts = Counter[_Kind]()
    for skill, flips in (screen.skills or {}).items():
        counts[_Kind(*names, skill, "lost")] = flips.lost
        counts[_Kind(*names, skill, "gained")] = flips.gained
    return +counts  # Without the zeros.


def _take_flips(evidence: Evidence, names: _Names, cells: CellPair, quotas: Counter[_Kind]) -> Iterator[Flip]:
    """Those for which `quotas` has room, which it loses."""
    for skill, flip in _beside(evidence, names, cells):
        kind = _Kind(*names, skill, flip.direction)
        if flip.arm.score != flip.control.score and quotas[kind]:
            quotas[kind] -= 1
            yield flip


def _share_out(counts: Counter[_Kind]) -> Counter[_Kind]:
    """Every skill with a net loss gets an example, even past the usual limit. Then all kinds take turns."""
    net_losses = {}
    for kind, lost in counts.items():
        gained = counts[kind._replace(direction="gained")]
        if kind.direction == "lost" and lost > gained:
            net_losses[kind] = lost - gained
    greatest_first = sorted(net_losses, key=lambda kind: -net_losses[kind])
    quotas = Counter(greatest_first[:MOST_LOST_SKILLS])

    waiting = sorted(counts, key=lambda kind: kind.direction == "gained")
    while waiting and quotas.total() < MOST_FLIPS:
        waiting = [kind for kind in waiting if quotas[kind] < counts[kind]]
        quotas.update(waiting[: MOST_FLIPS - quotas.total()])
    return quotas


def _misbehaving(evidence: Evidence, names: _Names) -> Iterator[Flip]:
    """A few for each health check that fails, since such a reply may well score as the control's does."""
    for gate in evidence.gates:
        if not gate.result or gate.plan.arm.name != names[0]:
            continue
        health = [check for check in gate.result.checks if check.kind == "health" and not check.advisory]
        failing = sorted({check.name for check in health if check.verdict == "fail"})
        for pairing in gate.pairings:
            if failing and pairing.control == names[1]:
                yield from _examples_of(evidence, failing, pairing)


def _examples_of(evidence: Evidence, checks: list[str], pairing: Pairing) -> Iterator[Flip]:
    """From the first screen."""
    cells = pairing.cells[0]
    beside = _beside(evidence, (pairing.arm, pairing.control), cells)
    by_task = {flip.task_id: flip for _, flip in beside}
    exchanges = [exchange for exchange in pairing.exchanges if exchange.place[0] == cells[0].screen]
    for check in checks:
        worse = [exchange for exchange in exchanges if exchange.change(check) < 0]
        for exchange in worse[:_A_HEALTH_CHECK]:
            yield replace(by_task[_clip(exchange.model.task_id, _MOST_ANSWER)], misbehaves=check)


def _beside(evidence: Evidence, names: _Names, cells: CellPair) -> Iterator[tuple[str, Flip]]:
    """Every task of the screen, with its skill's whole name."""
    (arm, control), (screen, our_cell, their_cell) = names, cells
    catalog, never = evidence.catalog, tuple(evidence.history.never)
    ours, theirs = _answers(catalog, arm, our_cell, never), _answers(catalog, control, their_cell, never)
    for task in task_rows(catalog, screen):
        yield (
            task["skill"],
            Flip(
                f"{arm} vs {control}",
                screen.screen,
                _clip(task["task_id"], _MOST_ANSWER),
                _clip(task["skill"], _MOST_ANSWER),
                [(role, _clip(text, MOST_TEXT, never)) for role, text in _turns(task)],
                task["expected"] and _clip(in_words(task["scorer"], task["expected"]), _MOST_ANSWER, never),
                theirs[task["task_id"]],
                ours[task["task_id"]],
            ),
        )


def _turns(task: Row) -> list[tuple[str, str]]:
    if not task["prompt"]:
        return []
    return whole_prompt(
        beside_the_question(json.loads(task["messages"] or "[]"))[-_MOST_TURNS:], task["prompt"]
    )


def _answers(catalog: Catalog, arm: str, cell: Cell, never: tuple[str, ...]) -> dict[str, Answer]:
    assert cell.grading, "only graded cells have flips"
    written = catalog.first_replies(cell)
    completions = dict(written.select("task_id", "completion").iter_rows())
    rule = catalog.config.grading.rule
    parsed = "lenient_parsed" if rule == "lenient" and cell.grading.lenient else "parsed"
    grades = catalog.lake.read(tables.GRADES, cell.grading.batch).filter(cell=cell.cell).sort("task_id")
    answers = {}
    for row, score in zip(grades.to_dicts(), cell.grading.values(rule), strict=True):
        completion = completions.get(row["task_id"])
        answers[row["task_id"]] = Answer(
            arm=arm,
            score=score,
            parsed=row[parsed] and _clip(row[parsed], _MOST_ANSWER, never),
            completion=completion and _clip(completion, MOST_TEXT, never),
            cap_contact=row["cap_contact"],
        )
    return answers


@lru_cache(maxsize=1 << 12)  # A prompt, and the base's reply, come again for each model.
def _clip(text: str, most: int, never: tuple[str, ...] = ()) -> str:
    """The middle goes, since a question or an answer usually comes last. A cut could hide a key from the mask."""
    text = Redactor(never=never).quoted(text)
    if len(text) <= most:
        return text
    return f"{text[: most // 2]} […{len(text) - most:,} characters left out…] {text[-most // 2 :]}"
