"""Asking the probes' tasks, round by round, until each has its result."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from retcal_assets.checks.probes import context, memorisation, sampling
from retcal_assets.checks.probes.evidence import Probed
from retcal_assets.checks.result import CheckResult
from retcal_assets.engines.formats.choice import format_of
from retcal_assets.evaluation.plans.plan import Plan
from retcal_assets.evaluation.probes.gathering import gather_probes
from retcal_assets.evaluation.probes.screens import (
    context_screen,
    copying_screen,
    rounds_asked_again,
    sampling_screen,
)
from retcal_assets.evaluation.running.arms import authenticate_arm
from retcal_assets.evaluation.running.cells import Work, fill, tasks_in, unfinished
from retcal_assets.evaluation.running.generation import engine_spec
from retcal_assets.evaluation.running.grades import grade_cells
from retcal_assets.evaluation.tasks import screens
from retcal_assets.evaluation.tasks.screens import store_probe
from retcal_assets.stats.verdict import Cause
from retcal_assets.store.study import Study
from retcal_assets.suites import Suite
from retcal_assets.suites.copying import copying_tasks
from retcal_assets.suites.long_texts import long_text_tasks
from retcal_assets.suites.portions import for_probe


def run_probes(study: Study, plans: Sequence[Plan], suite: Suite | None) -> dict[str, str]:
    """Returns the arms that could not be run, with the cause."""
    failures: dict[str, str] = {}
    while True:
        work: Work = {}
        for plan in plans:
            if not plan.on_files_alone and failures.keys().isdisjoint(plan.names):
                _add_next_rounds(study, plan, suite, work)
        if not work:
            return failures
        if study.wait:
            study.wait.begin("Probing what the usual tasks would not show", tasks_in(study.catalog(), work))
        failures |= fill(study, work)
        grade_cells(study)


def _add_next_rounds(study: Study, plan: Plan, suite: Suite | None, work: Work) -> None:
    for control in plan.controls:
        probed = gather_probes(study.catalog(), plan, control.name)
        for screen, arms in _next_rounds(study, plan, suite, probed):
            for arm in arms:
                if unfinished(study.catalog(), arm, [screen]):
                    work[arm] = sorted({*work.get(arm, ()), screen})


def _next_rounds(
    study: Study, plan: Plan, suite: Suite | None, probed: Probed
) -> Iterator[tuple[str, list[str]]]:
    """Each screen, which is in the study by then, with the arms that take it."""
    both = [plan.arm.name, probed.base]
    if _waits(memorisation.check(probed)):
        assert probed.training and probed.training.screen
        yield probed.training.screen, both
    if _waits(sampling.check(probed)):
        yield _draw_for_sampling(study, plan, suite, probed), both
    if _waits(context.check(probed)):
        length = context.working_length(probed)
        if length:
            yield _draw_long_text(study, plan, probed.base, length, len(probed.long_texts)), both
        else:
            untried = probed.changes.lengths[len(probed.trials)]
            yield _draw_long_text(study, plan, probed.base, untried, None), [probed.base]


def _waits(results: Iterator[CheckResult]) -> bool:
    return any(result.cause is Cause.NOT_RUN for result in results)


def _draw_for_sampling(study: Study, plan: Plan, suite: Suite | None, probed: Probed) -> str:
    if sampling.on_usual_tasks(probed).verdict == "pass":
        name = copying_screen(plan, len(probed.copied))
        store_probe(study, name, sampling.NAME, copying_tasks(int(name)))
        return name
    index = len(probed.sampled)
    name = sampling_screen(plan, index)
    if suite and plan.draws_freely:
        marked = replace(suite, identity=for_probe(suite.identity, sampling.NAME))
        screens.draw(study, marked, [int(name)], "probe", "probe")
    else:
        store_probe(study, name, sampling.NAME, rounds_asked_again(study.catalog(), plan, probed.base)[index])
    return name


def _draw_long_text(study: Study, plan: Plan, control: str, length: int, index: int | None) -> str:
    name = context_screen(plan, control, length, index)
    if name not in study.catalog().screens:
        chat_format = format_of(engine_spec(study, control, authenticate_arm(study, control)))
        store_probe(study, name, context.NAME, long_text_tasks(int(name), length, chat_format.length))
    return name
