"""From two arms' cells to the differences that statistics rest on. A task counts once, however often it was asked."""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from functools import lru_cache
from statistics import fmean

from retcal_assets.config import GradingRule
from retcal_assets.stats.pairs import Differences, FlipBits, PairedScreen, tidy
from retcal_assets.store.catalog import Catalog
from retcal_assets.store.records import Cell, StoredScreen

CellPair = tuple[StoredScreen, Cell, Cell]
"""A screen with the arm's cell and the control's."""
Place = tuple[str, int]
"""A screen's name, and a task's position among its ids in order."""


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
    tasks: dict[Place, list[tuple[float, float]]] = defaultdict(list)
    for screen, ours, theirs in cells:
        if ours.grading and theirs.grading:
            for index, both in enumerate(
                zip(ours.grading.values(rule), theirs.grading.values(rule), strict=True)
            ):
                if (place := (screen.screen, index)) not in without:
                    tasks[repeats.get(place, place)].append(both)
    screens = []
    for screen, ours, theirs in cells:
        by_skill: dict[str, list[tuple[float, float]]] = defaultdict(list)
        for index, skill in enumerate(screen.skills or []):
            if scores := tasks.get((screen.screen, index)):
                by_skill[skill].append((fmean(a for a, _ in scores), fmean(b for _, b in scores)))
        if not ours.grading or not theirs.grading:
            screens.append(paired(screen, ours, theirs, rule))
        elif kept := [both for each in by_skill.values() for both in each]:
            skills = {
                skill: Differences.of([a - b for a, b in by_skill[skill]]) for skill in sorted(by_skill)
            }
            arm, control = (tidy(sum(side)) for side in zip(*kept, strict=True))
            screens.append(PairedScreen(screen.screen, len(kept), arm, control, skills))
    return screens


@lru_cache(maxsize=64)
def repeated_tasks(catalog: Catalog, names: tuple[str, ...]) -> dict[Place, Place]:
    """For each task that an earlier one of these screens has too, its place there."""
    if all(catalog.screens[name].frozen for name in names):
        return {}  # Frozen screens share no prompt.
    first: dict[str, Place] = {}
    repeats = {}
    for name in names:
        uses = Counter(keys := catalog.prompt_keys.get(name, ()))
        for index, key in enumerate(keys):
            # A prompt that several tasks of one screen have does not tell them apart.
            if key and uses[key] == 1 and first.setdefault(key, (name, index))[0] != name:
                repeats[name, index] = first[key]
    return repeats
