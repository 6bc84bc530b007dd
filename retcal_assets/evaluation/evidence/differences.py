"""From two arms' cells to the differences that statistics rest on. A task counts once, however often it was asked."""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from functools import lru_cache
from statistics import fmean

from retcal_assets.checks.replies import Place
from retcal_assets.config import GradingRule
from retcal_assets.stats.pairs import Differences, FlipBits, PairedScreen, tidy
from retcal_assets.store.catalog import Catalog
from retcal_assets.store.records import Cell, StoredScreen

CellPair = tuple[StoredScreen, Cell, Cell]
"""A screen with the arm's cell and the control's."""


def paired(screen: StoredScreen, ours: Cell, theirs: Cell, rule: GradingRule) -> PairedScreen:
    if ours.grading and theirs.grading:
        if ours.grading.scores or theirs.grading.scores:
            return task_by_task([(screen, ours, theirs)], rule, {})[0]
        a, b = int(ours.grading.bits(rule), 2), int(theirs.grading.bits(rule), 2)
        skills = FlipBits(screen.skill_masks, b & ~a, a & ~b)
        return PairedScreen(screen.screen, screen.size, a.bit_count(), b.bit_count(), skills)
    return PairedScreen(screen.screen, screen.size, ours.correct(rule) or 0, theirs.correct(rule) or 0, None)


def task_by_task(
    cells: Sequence[CellPair], rule: GradingRule, repeats: dict[Place, Place], without: Collection[Place] = ()
) -> list[PairedScreen]:
    """A repeated task's scores are averaged, on its first screen. A screen that keeps no task is dropped."""
    scores = _scores_by_task(cells, rule, repeats, without)
    screens = []
    for screen, ours, theirs in cells:
        if not ours.grading or not theirs.grading:
            screens.append(paired(screen, ours, theirs, rule))
            continue
        by_skill: dict[str, list[float]] = defaultdict(list)
        arm_total = control_total = 0.0
        for index, skill in enumerate(screen.skills or []):
            if (screen.screen, index) not in scores:
                continue
            of_arm, of_control = map(fmean, zip(*scores[screen.screen, index], strict=True))
            by_skill[skill].append(of_arm - of_control)
            arm_total += of_arm
            control_total += of_control
        if by_skill:
            skills = {skill: Differences.of(by_skill[skill]) for skill in sorted(by_skill)}
            size = sum(map(len, by_skill.values()))
            screens.append(PairedScreen(screen.screen, size, tidy(arm_total), tidy(control_total), skills))
    return screens


def _scores_by_task(
    cells: Sequence[CellPair], rule: GradingRule, repeats: dict[Place, Place], without: Collection[Place]
) -> dict[Place, list[tuple[float, float]]]:
    """The arm's score and the control's, for each time that a task was asked."""
    scores: dict[Place, list[tuple[float, float]]] = defaultdict(list)
    for screen, ours, theirs in cells:
        if not ours.grading or not theirs.grading:
            continue
        pairs = zip(ours.grading.values(rule), theirs.grading.values(rule), strict=True)
        for index, both in enumerate(pairs):
            place = (screen.screen, index)
            if place not in without:
                scores[repeats.get(place, place)].append(both)
    return scores


@lru_cache(maxsize=64)
def repeated_tasks(catalog: Catalog, names: tuple[str, ...]) -> dict[Place, Place]:
    """For each task that an earlier one of these screens has too, its place there."""
    if all(catalog.screens[name].frozen for name in names):
        return {}  # Frozen screens share no prompt.
    first: dict[str, Place] = {}
    repeats = {}
    for name in names:
        keys = catalog.prompt_keys.get(name, ())
        uses = Counter(keys)
        for index, key in enumerate(keys):
            # A prompt that several tasks of one screen have does not tell them apart.
            if key and uses[key] == 1 and first.setdefault(key, (name, index))[0] != name:
                repeats[name, index] = first[key]
    return repeats
