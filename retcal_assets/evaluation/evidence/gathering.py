"""Gathering the evidence on one suite or benchmark, against one control."""

from collections.abc import Iterator
from dataclasses import replace

from retcal_assets.checks.evidence import Evidence, Gap
from retcal_assets.checks.result import Figures, per_screen_in_points
from retcal_assets.evaluation.evidence.doubts import overturning
from retcal_assets.evaluation.evidence.gaps import (
    misread_answers,
    same_replies,
    unanswered_tasks,
    unread_marks,
)
from retcal_assets.evaluation.evidence.judging import judge_pairing, pair_so_far
from retcal_assets.evaluation.evidence.pairing import Pairing
from retcal_assets.evaluation.evidence.shortfalls import missing_subjects
from retcal_assets.evaluation.plans.plan import Plan
from retcal_assets.stats.judgement import Judgement
from retcal_assets.store.catalog import Catalog


def gather(catalog: Catalog, part: Plan, control: str) -> tuple[Evidence, Pairing]:
    """The evidence, and the cells that it was read from."""
    pairing = pair_so_far(catalog, part, control)
    judgement = judge_pairing(part, pairing)
    if not part.retrospective:
        # Another arm's gate may have drawn more of the shared screens than this verdict rests on.
        used = {*part.screens[: judgement.used], *_follow_ups_used(part, judgement)}
        pairing = replace(pairing, cells=[cells for cells in pairing.cells if cells[0].screen in used])
    screens = pairing.screens(part.grading)
    tasks = sum(screen.size for screen in screens)
    answered = bool(screens) and judgement.is_final
    change = Figures()
    if answered:
        delta = (
            sum(screen.delta for screen in screens) / len(screens)
            if part.measure == "score"
            else judgement.measured
        )
        change = per_screen_in_points(delta, judgement.low, judgement.high, tasks / judgement.used)
    evidence = Evidence(
        model=pairing.arm,
        base=control,
        benchmark=_benchmark(part, pairing),
        exchanges=pairing.exchanges if answered else [],
        differences=part.differences.get(control),
        tasks=tasks + part.follow_up_size * sum(judgement.follow_ups.values()),
        change=change,
        judgement=judgement,
        gaps=_gaps(part, pairing, judgement) if answered else [],
    )
    return evidence, pairing


def _follow_ups_used(part: Plan, judgement: Judgement) -> Iterator[str]:
    for skill, used in judgement.follow_ups.items():
        for index in range(used):
            yield part.follow_up(skill, index)


def _benchmark(part: Plan, pairing: Pairing) -> str | None:
    if part.benchmarks:
        return part.part
    if part.lone_screen and pairing.cells[0][0].seed is None:
        return part.screens[0]
    return None


def _gaps(part: Plan, pairing: Pairing, judgement: Judgement) -> list[Gap]:
    return [
        *same_replies(pairing),
        *missing_subjects(pairing),
        *unread_marks(part),
        *misread_answers(part, pairing),
        *overturning(part, pairing, judgement.verdict),
        *unanswered_tasks(part, pairing),
    ]
