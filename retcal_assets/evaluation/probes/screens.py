"""The screens of the probes. Each name follows from what is asked, so asking again finds the same."""

from dataclasses import replace

from retcal_assets.checks.probes import context, sampling
from retcal_assets.evaluation.evidence.judging import pair_so_far
from retcal_assets.evaluation.plans.plan import Plan
from retcal_assets.evaluation.tasks.screens import derived_seed, scored_tasks
from retcal_assets.scoring import JUDGE, UNSCORED
from retcal_assets.store.catalog import Catalog
from retcal_assets.suites import copying, long_texts
from retcal_assets.suites.rng import Rng
from retcal_assets.tasks import Task

_ROUND = 32


def sampling_screen(plan: Plan, index: int) -> str:
    asked = [plan.screens[:1], plan.suite, plan.evidence]
    return str(derived_seed([sampling.NAME, *asked, index]))


def copying_screen(plan: Plan, index: int) -> str:
    return str(derived_seed([copying.SKILL, plan.attempt, plan.confirms, index]))


def context_screen(plan: Plan, control: str, length: int, index: int | None) -> str:
    """Without an index it is the control's trial, which chooses the length and so takes no part in the verdict."""
    (identity,) = [party.identity for party in plan.controls if party.name == control]
    attempt = None if index is None else [plan.attempt, plan.confirms]
    return str(derived_seed([context.NAME, long_texts.VERSION, identity, length, attempt, index]))


def rounds_asked_again(catalog: Catalog, plan: Plan, control: str) -> list[list[Task]]:
    """Where no fresh tasks can be drawn, `sampling` takes those that the gate has asked, in random order."""
    names = plan.screens if plan.retrospective else _answered(catalog, plan, control)
    by_screen = [_written_tasks(catalog, name) for name in names if catalog.screens[name].frozen]
    rng = Rng(sampling.NAME, *names[:1])
    tasks: list[Task] = []
    for own in by_screen:
        tasks += rng.shuffled(own)
    # A pool's screens stay in order, since another model's check may add to them.
    if plan.retrospective:
        tasks = rng.shuffled(tasks)
    return [tasks[start : start + _ROUND] for start in range(0, len(tasks), _ROUND)]


def _answered(catalog: Catalog, plan: Plan, control: str) -> list[str]:
    return [screen.screen for screen, _, _ in pair_so_far(catalog, plan, control).cells]


def _written_tasks(catalog: Catalog, screen: str) -> list[Task]:
    tasks = [task for task in scored_tasks(catalog, screen) if not task.prompt.continuations]
    tasks = [task for task in tasks if task.scorer not in (JUDGE, UNSCORED)]
    return [replace(task, prompt=replace(task.prompt, task_id=f"{screen}/{task.task_id}")) for task in tasks]
