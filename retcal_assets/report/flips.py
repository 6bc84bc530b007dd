"""The flipped tasks, with what each of the two arms wrote. A large study gives a bounded selection."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, islice, zip_longest

from retcal_assets.report.blocks import points
from retcal_assets.report.evidence import Evidence
from retcal_assets.store import lake_tables as tables
from retcal_assets.store.catalog import Catalog
from retcal_assets.store.records import Cell
from retcal_assets.study.differences import CellPair, paired
from retcal_assets.study.screens import task_rows

MOST_FLIPS, MOST_PAIRS = 600, 30
MOST_TEXT, _MOST_ANSWER = 2000, 200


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
    prompt: str | None
    expected: str | None
    control: Answer
    arm: Answer

    @property
    def direction(self) -> str:
        return "gained" if self.arm.score > self.control.score else "lost"


@dataclass(frozen=True)
class Flips:
    shown: list[Flip]
    total: int


def find_flips(evidence: Evidence) -> Flips:
    """Pairs take turns, so that each is represented. Gates come first, and the last screens."""
    rule, total = evidence.catalog.config.grading.rule, 0
    pairs: dict[tuple[str, str], dict[str, CellPair]] = {}
    gated = (pairing for gate in evidence.gates for pairing in gate.pairings)
    for pairing in chain(gated, (one.pairing for one in evidence.compared)):
        for cells in reversed(pairing.cells):
            both = paired(*cells, rule)
            count = sum(flips.lost + flips.gained for flips in (both.skills or {}).values())
            if count and both.screen not in (known := pairs.setdefault((pairing.arm, pairing.control), {})):
                known[both.screen] = cells
                total += count
    streams = [
        _flips(evidence.catalog, arm, control, list(screens.values()))
        for (arm, control), screens in islice(pairs.items(), MOST_PAIRS)
    ]
    chosen = list(islice(filter(None, chain.from_iterable(zip_longest(*streams))), MOST_FLIPS))
    order = list(dict.fromkeys(flip.pair for flip in chosen))
    return Flips(sorted(chosen, key=lambda flip: (order.index(flip.pair), flip.direction == "gained")), total)


def _flips(catalog: Catalog, arm: str, control: str, screens: list[CellPair]) -> Iterator[Flip]:
    for screen, our_cell, their_cell in screens:
        ours, theirs = _answers(catalog, arm, our_cell), _answers(catalog, control, their_cell)
        for task in task_rows(catalog, screen):
            task_id = task["task_id"]
            if ours[task_id].score != theirs[task_id].score:
                yield Flip(
                    f"{arm} vs {control}",
                    screen.screen,
                    _clip(task_id, _MOST_ANSWER),
                    _clip(task["skill"], _MOST_ANSWER),
                    task["prompt"] and _clip(task["prompt"], MOST_TEXT),
                    task["expected"] and _clip(task["expected"], _MOST_ANSWER),
                    theirs[task_id],
                    ours[task_id],
                )


def _answers(catalog: Catalog, arm: str, cell: Cell) -> dict[str, Answer]:
    assert cell.grading, "only graded cells have flips"
    written = catalog.first_replies(cell)
    completions = dict(written.select("task_id", "completion").iter_rows())
    rule = catalog.config.grading.rule
    parsed = "lenient_parsed" if rule == "lenient" and cell.grading.lenient else "parsed"
    grades = catalog.lake.read(tables.GRADES, cell.grading.batch).filter(cell=cell.cell).sort("task_id")
    return {
        row["task_id"]: Answer(
            arm,
            score,
            row[parsed] and _clip(row[parsed], _MOST_ANSWER),
            (text := completions.get(row["task_id"])) and _clip(text, MOST_TEXT),
            row["cap_contact"],
        )
        for row, score in zip(grades.to_dicts(), cell.grading.values(rule), strict=True)
    }


def _clip(text: str, most: int) -> str:
    """The middle goes, since a question or an answer usually comes last."""
    if len(text) <= most:
        return text
    return f"{text[: most // 2]} […{len(text) - most:,} characters left out…] {text[-most // 2 :]}"
