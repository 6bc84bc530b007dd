"""Imported replies that may not be the model's own. A verdict must hold without them."""

import json
from collections.abc import Iterator
from dataclasses import dataclass

from retcal_assets.stats.judgement import Verdict
from retcal_assets.store.records import Cell
from retcal_assets.study.differences import Place
from retcal_assets.study.pairing import Pairing


@dataclass(frozen=True)
class Doubt:
    favours: Verdict
    """The verdict that these tasks could have brought about falsely."""
    tasks: set[Place]
    cause: str


def doubts(pairing: Pairing) -> Iterator[Doubt]:
    if pairing.ran_here:
        return
    arm, control = pairing.arm, pairing.control
    cells = {screen.screen: (ours, theirs) for screen, ours, theirs in pairing.cells}
    ours, theirs = pairing.empty_replies()
    if empty := {place for place in theirs if not cells[place[0]][1].ran_here}:
        yield Doubt("pass", empty, f"{len(empty)} replies of {control} are empty, which may hide a loss")
    if empty := {place for place in ours if json.loads(cells[place[0]][0].provenance).get("api")}:
        yield Doubt(
            "fail", empty, f"{len(empty)} replies of {arm} are empty, as those to failed requests are"
        )
    cached = {name for name, both in cells.items() if _may_share_a_cache(*both)}
    if same := {place for place, (a, b) in pairing.replies.items() if place[0] in cached and a == b}:
        yield Doubt(
            "pass",
            same,
            f"{len(same)} of {len(pairing.replies)} replies of {arm} and {control} are the same, under a "
            "response cache, which hands one model's replies to another",
        )


def _may_share_a_cache(ours: Cell, theirs: Cell) -> bool:
    """`cached` is true, or names the cache."""
    a, b = (json.loads(cell.provenance).get("cached") for cell in (ours, theirs))
    return bool(a or b) and not (isinstance(a, str) and isinstance(b, str) and a != b)
