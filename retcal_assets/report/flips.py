"""The flipped tasks, with what each of the two arms wrote. A large study gives a bounded selection."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain, islice
from typing import NamedTuple

from retcal_assets.evaluation.evidence.differences import CellPair, paired
from retcal_assets.evaluation.tasks.screens import task_rows
from retcal_assets.report.blocks import points
from retcal_assets.report.evidence import Evidence
from retcal_assets.report.marks import Marked, marked
from retcal_assets.sharing import masked
from retcal_assets.store import lake_tables as tables
from retcal_assets.store.catalog import Catalog
from retcal_assets.store.records import Cell

MOST_FLIPS, MOST_LOST_SKILLS, _A_HEALTH_CHECK = 600, 3000, 3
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


class _Kind(NamedTuple):
    arm: str
    control: str
    skill: str
    direction: str


def find_flips(evidence: Evidence) -> Flips:
    """Failed gates come first, and in each pair the last screens."""
    rule, counts = evidence.catalog.config.grading.rule, Counter[_Kind]()
    pairs: dict[tuple[str, str], dict[str, tuple[CellPair, set[_Kind]]]] = {}
    gated = (pairing for gate in evidence.gates for pairing in gate.pairings)
    for pairing in chain(gated, (one.pairing for one in evidence.compared)):
        known = pairs.setdefault(names := (pairing.arm, pairing.control), {})
        for cells in (cells for cells in reversed(pairing.cells) if cells[0].screen not in known):
            own = +Counter(
                {
                    _Kind(*names, skill, way): getattr(flips, way)
                    for skill, flips in (paired(*cells, rule).skills or {}).items()
                    for way in ("lost", "gained")
                }
            )
            known[cells[0].screen] = cells, set(own)
            counts.update(own)
    quotas, shown = _share_out(counts), []
    for names, screens in pairs.items():
        found = []
        for cells, kinds in screens.values():
            for skill, flip in _beside(evidence.catalog, names, cells) if any(map(quotas.get, kinds)) else ():
                if (
                    flip.arm.score != flip.control.score
                    and quotas[kind := _Kind(*names, skill, flip.direction)]
                ):
                    quotas[kind] -= 1
                    found.append(flip)
        shown += [*_misbehaving(evidence, names), *sorted(found, key=lambda flip: flip.direction == "gained")]
    return Flips(shown, counts.total())


def _share_out(counts: Counter[_Kind]) -> Counter[_Kind]:
    """Every skill with a net loss gets an example, even past the usual limit. Then all kinds take turns."""
    nets = {
        kind: counts[kind._replace(direction="gained")] - n
        for kind, n in counts.items()
        if kind.direction == "lost"
    }
    quotas = Counter(
        sorted((kind for kind in nets if nets[kind] < 0), key=nets.__getitem__)[:MOST_LOST_SKILLS]
    )
    order = sorted(counts, key=lambda kind: kind.direction == "gained")
    while (room := MOST_FLIPS - quotas.total()) > 0 and (
        order := [k for k in order if quotas[k] < counts[k]]
    ):
        quotas.update(order[:room])
    return quotas


def _misbehaving(evidence: Evidence, names: tuple[str, str]) -> Iterator[Flip]:
    """A few for each health check that fails, since such a reply may well score as the control's does."""
    for gate in (gate for gate in evidence.gates if gate.result and gate.attempt.arm.name == names[0]):
        checks = gate.result["checks"] if gate.result else []
        sick = {
            c["name"] for c in checks if (c["kind"], c["verdict"], c["advisory"]) == ("health", "fail", False)
        }
        for pairing in (one for one in gate.pairings if sick and one.control == names[1]):
            for cells in pairing.cells[:1]:
                flips = {flip.task_id: flip for _, flip in _beside(evidence.catalog, names, cells)}
                for name in sorted(sick):
                    own = (
                        e for e in pairing.exchanges if e.place[0] == cells[0].screen and e.change(name) < 0
                    )
                    for exchange in islice(own, _A_HEALTH_CHECK):
                        yield replace(flips[_clip(exchange.ours.task_id, _MOST_ANSWER)], misbehaves=name)


def _beside(catalog: Catalog, names: tuple[str, str], cells: CellPair) -> Iterator[tuple[str, Flip]]:
    """Every task of the screen, with its skill's whole name."""
    (arm, control), (screen, our_cell, their_cell) = names, cells
    ours, theirs = _answers(catalog, arm, our_cell), _answers(catalog, control, their_cell)
    for task in task_rows(catalog, screen):
        yield (
            task["skill"],
            Flip(
                f"{arm} vs {control}",
                screen.screen,
                _clip(task["task_id"], _MOST_ANSWER),
                _clip(task["skill"], _MOST_ANSWER),
                task["prompt"] and _clip(task["prompt"], MOST_TEXT),
                task["expected"] and _clip(task["expected"], _MOST_ANSWER),
                theirs[task["task_id"]],
                ours[task["task_id"]],
            ),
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
    """The middle goes, since a question or an answer usually comes last. A cut could hide a key from the mask."""
    text = masked(text)
    if len(text) <= most:
        return text
    return f"{text[: most // 2]} […{len(text) - most:,} characters left out…] {text[-most // 2 :]}"
