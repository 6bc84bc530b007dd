"""A task file's tasks under production's settings, or half of them: screens of their own, of the same benchmark."""

from collections.abc import Sequence
from dataclasses import replace

from retcal_assets.evaluation.tasks.scorers import set_scorer
from retcal_assets.evaluation.tasks.screens import add_screen, frozen_tasks
from retcal_assets.names import MAX_NAME_LENGTH
from retcal_assets.store.records import BENCHMARK, VARIANT
from retcal_assets.store.study import Study
from retcal_assets.suites import freeze_tasks, screen_hash
from retcal_assets.suites.production import Production
from retcal_assets.suites.rng import Rng
from retcal_assets.suites.suite import Candidate
from retcal_assets.tasks import Task

CHOOSING, CONFIRMING = 1, 2


def as_in_production(study: Study, name: str, production: Production) -> str:
    tasks = frozen_tasks(study.catalog(), name)
    if not production or tasks[0].prompt.is_plain:
        return name
    return _variant(study, name, production.label, [production.task(task) for task in tasks])


def half_of(study: Study, name: str, half: int) -> str:
    """One to choose on, and the other to confirm on. Each has half of every skill."""
    tasks = Rng("halves").shuffled(sorted(frozen_tasks(study.catalog(), name), key=lambda task: task.task_id))
    if len(tasks) < 2:
        return name
    tasks.sort(key=lambda task: task.skill)
    return _variant(study, name, f"half={half}", tasks[half - 1 :: 2])


def _variant(study: Study, name: str, label: str, tasks: Sequence[Task]) -> str:
    with study.writing() as (catalog, batch):
        whole = catalog.screens[name]
        sha256 = screen_hash(tasks)
        same = [screen.screen for screen in catalog.screens.values() if screen.screen_sha256 == sha256]
        variant = (
            same[0]
            if same
            else f"{whole.benchmark[: MAX_NAME_LENGTH - 24]} ({label[:6].rstrip('=')} {sha256[:8]})"
        )
        if not same:
            # The whole file was checked against the corpora, and its receipt says which.
            frozen = freeze_tasks([(name, Candidate.of(task)) for task in tasks], taken={}, corpora=())
            frozen = replace(frozen, receipt=frozen.receipt | {"corpora": whole.corpora})
            earlier = (whole.suite or "").partition(VARIANT)[2]
            suite = f"{BENCHMARK}{whole.benchmark}{VARIANT}{earlier} {label}"
            add_screen(batch, variant, frozen, "gate", f"screen {name}", suite)
        set_scorer(catalog, batch, variant, catalog.scorers.get(name, {}).get("scorer"), study.home)
    return variant
