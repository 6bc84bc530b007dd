"""The total of a benchmark that has no right answers."""

import math

from retcal_assets.evaluation.evidence.pairing import Pairing
from retcal_assets.evaluation.plans.plan import Plan
from retcal_assets.evaluation.tasks.screens import task_rows
from retcal_assets.stats import measures
from retcal_assets.stats.measures import Change
from retcal_assets.stats.rules import MARGIN
from retcal_assets.stats.total import Total
from retcal_assets.store.records import Cell

_LEAST_CHANCE = 1e-300


def measured_total(part: Plan, pairing: Pairing) -> tuple[Total, Change | None]:
    margin = MARGIN if part.rule.margin is None else part.rule.margin
    if part.measure == "text":
        return _of_a_text(pairing, margin)
    if not part.judging:
        return measures.unscored(part.size), None

    preferences = part.judging.preferences or []
    if len(preferences) < measures.FEWEST_PROMPTS:
        return measures.too_few(len(preferences), measures.FEWEST_PROMPTS, "judged prompts"), None
    wins, losses = sum(one > 0 for one in preferences), sum(one < 0 for one in preferences)
    found = f"The judge prefers {wins} of its {len(preferences):,} replies, and {losses} of those of {pairing.control}"
    change = measures.of_preferences(preferences)
    return measures.against_margin(found, change, margin), change


def _of_a_text(pairing: Pairing, margin: float) -> tuple[Total, Change | None]:
    ((screen, our_cell, their_cell),) = pairing.cells
    if screen.size < measures.FEWEST_PASSAGES:
        return measures.too_few(screen.size, measures.FEWEST_PASSAGES, "passages of text"), None
    rows = sorted(task_rows(pairing.catalog, screen), key=lambda row: row["task_id"])
    sizes = [len(row["expected"].encode()) for row in rows]

    def bits(cell: Cell) -> list[float]:
        assert cell.grading
        chances = cell.grading.values("strict")
        return [-size * math.log2(max(one, _LEAST_CHANCE)) for size, one in zip(sizes, chances, strict=True)]

    ours, theirs = bits(our_cell), bits(their_cell)
    found = (
        f"Its log-likelihood is {sum(ours) / sum(sizes):.3f} bits per byte, against "
        f"{sum(theirs) / sum(sizes):.3f} for {pairing.control}"
    )
    change = measures.of_likelihoods(ours, theirs)
    return measures.against_margin(found, change, margin), change
