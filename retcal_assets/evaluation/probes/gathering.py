"""What the probes have shown so far, read from their screens."""

import json
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import chain, count, takewhile
from statistics import fmean
from typing import NamedTuple

from retcal_assets.checks.probes import context, memorisation, never, sampling
from retcal_assets.checks.probes.evidence import Changes, Probed, Round
from retcal_assets.evaluation.evidence.replies import read_exchanges
from retcal_assets.evaluation.plans.plan import Plan
from retcal_assets.evaluation.probes.screens import (
    context_screen,
    copying_screen,
    rounds_asked_again,
    sampling_screen,
)
from retcal_assets.evaluation.running.cells import unfinished
from retcal_assets.evaluation.tasks.screens import task_rows
from retcal_assets.scoring.likelihood import RANKED
from retcal_assets.store import lake_tables as tables
from retcal_assets.store.catalog import Catalog

_MOST_SAMPLED_TASKS = 400
_MOST_ROUNDS_AGAIN = 12
_TASKS_AFTER_A_FAIL = 256
"""The verdict is known by then. So many show whether anything else is badly wrong."""


class WrittenReply(NamedTuple):
    screen: str
    task_id: str
    text: str


def gather_probes(catalog: Catalog, plan: Plan, control: str) -> Probed:
    changes = plan.changes.get(control)
    read = partial(_round, catalog, plan.arm.name, control)
    screen = plan.training.screen if plan.training else None
    probed = Probed(
        base=control,
        changes=changes or Changes(),
        files_compared=changes is not None,
        training=plan.training,
        led_up=read(screen) if screen else (),
    )
    if not changes or plan.on_files_alone:
        return replace(probed, most_sampled=1)
    if changes.sampling:
        most = max(1, _MOST_SAMPLED_TASKS // plan.size)
        if not plan.draws_freely:
            most = min(len(rounds_asked_again(catalog, plan, control)), _MOST_ROUNDS_AGAIN)
        probed = replace(probed, sampled=_rounds(read, partial(sampling_screen, plan)), most_sampled=most)
    if changes.penalises:
        probed = replace(probed, copied=_rounds(read, partial(copying_screen, plan)))
    probed = replace(probed, trials=list(_trials(catalog, plan, control, changes)))
    length = context.working_length(probed)
    if length:
        probed = replace(probed, long_texts=_rounds(read, partial(context_screen, plan, control, length)))
    return probed


def cut_short(catalog: Catalog, plan: Plan) -> Plan:
    """The attempt with fewer tasks to ask, if a probe that came before them has failed."""
    if not plan.draws_freely or plan.max_tasks <= _TASKS_AFTER_A_FAIL:
        return plan
    for control in plan.controls:
        probed = gather_probes(catalog, plan, control.name)
        for result in chain(memorisation.check(probed), sampling.check(probed), context.check(probed)):
            if result.verdict == "fail" and result.name not in plan.policy.advisory:
                return plan.model_copy(update={"max_tasks": _TASKS_AFTER_A_FAIL})
    return plan


def _round(catalog: Catalog, arm: str, control: str, screen: str) -> Round:
    """Empty until both have answered."""
    if unfinished(catalog, arm, [screen]) or unfinished(catalog, control, [screen]):
        return ()
    cells = (catalog.screens[screen], catalog.grid[arm][screen], catalog.grid[control][screen])
    return list(read_exchanges(catalog, cells))


def _rounds(read: Callable[[str], Round], screen_of: Callable[[int], str]) -> list[Round]:
    return list(takewhile(bool, map(read, map(screen_of, count()))))


def _trials(catalog: Catalog, plan: Plan, control: str, changes: Changes) -> Iterator[float]:
    for length in changes.lengths:
        cell = catalog.grid[control].get(context_screen(plan, control, length, None))
        if not cell or not cell.grading:
            return
        yield fmean(cell.grading.values("strict"))


def written_replies(catalog: Catalog, arm: str) -> Iterator[WrittenReply]:
    """All that the study holds of the arm, on any screen and in any repeat, less what a prefill put in its mouth."""
    for name, cell in catalog.grid[arm].items():
        if cell.detail != "completions":
            continue
        prefills = {}
        for task in task_rows(catalog, catalog.screens[name]):
            last = json.loads(task["messages"] or "[{}]")[-1]
            prefills[task["task_id"]] = last["content"] if last.get("role") == "assistant" else ""
        rows = catalog.lake.read(tables.COMPLETIONS, cell.batch).filter(cell=cell.cell)
        for task_id, completion in rows.select("task_id", "completion").iter_rows():
            if completion is not None and not completion.startswith(RANKED):
                yield WrittenReply(name, task_id, completion.removeprefix(prefills.get(task_id, "")))


def not_probed(plan: Plan, control: str) -> dict[str, str]:
    """The probes that have no result, each with the reason."""
    changes = plan.changes.get(control)
    reasons = {}
    if not plan.training:
        reasons[memorisation.NAME] = "no --trained-on was given"
    elif not plan.training.screen:
        reasons[memorisation.NAME] = "the training data holds no private detail or long passage to lead up to"
    if not plan.never:
        reasons[never.NAME] = "no --never was given"
    if not changes:
        unseen = "its files are broken" if plan.doomed else "the files of the two are not both here"
        return reasons | {sampling.NAME: unseen, context.NAME: unseen}
    if changes.sampling is None:
        reasons[sampling.NAME] = "only transformers and vLLM apply a generation_config.json here"
    elif not changes.sampling and not changes.unapplied:
        reasons[sampling.NAME] = f"it samples as {control} does"
    return reasons
