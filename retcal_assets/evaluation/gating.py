"""A gate, from what costs least to what costs most: the files, a glance, and then looks at fresh or stored tasks."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from retcal_assets.errors import RetcalError
from retcal_assets.evaluation.comparing import Compared, compare_files
from retcal_assets.evaluation.glance import take_a_glance
from retcal_assets.evaluation.judge.marking import run_judge
from retcal_assets.evaluation.looks import Gated, take_looks
from retcal_assets.evaluation.plans.drafts import benchmarks_and_policy
from retcal_assets.evaluation.plans.gate_request import GateRequest
from retcal_assets.evaluation.plans.policy import TOTAL, standing_policy
from retcal_assets.evaluation.running.arms import authenticate_arm, renew_visits, require_distinct_servers
from retcal_assets.evaluation.running.cells import tasks_in, unanswered_screens
from retcal_assets.evaluation.running.floor import run_floor
from retcal_assets.evaluation.tasks.suite_choice import name_of, skills_of, suite_for
from retcal_assets.evaluation.tasks.task_sets import fix_pool
from retcal_assets.evaluation.tasks.variants import as_in_production
from retcal_assets.evaluation.verdicts.history import History
from retcal_assets.messages import ONCE
from retcal_assets.store.study import Study
from retcal_assets.suites.portions import small_screens
from retcal_assets.waiting import Wait

log = logging.getLogger(__name__)


def run_gate(study: Study, request: GateRequest) -> Gated:
    with study.running():
        require_policy(study, request)
        require_distinct_servers(study.catalog(), [*request.controls, *request.arms])
        renew_visits(study, [*request.arms, *request.controls])
        compared = compare_files(study, request)
        with _one_wait(study, request):
            gated = _judge(study, request, compared)
        gated.finished.sort(key=lambda plan: request.arms.index(plan.arm.name))
        if request.floor:
            _measure_floor(study, request.controls, request.floor, gated)
        return gated


def require_policy(study: Study, request: GateRequest) -> None:
    """Raise for a name that matches nothing, before any model runs."""
    if request.policy or standing_policy(request.settings):
        skills = {name_of(study, suite): skills_of(study, suite) for suite in request.suites}
        benchmarks_and_policy(study.catalog(), request, skills, warn=False)


@contextmanager
def _one_wait(study: Study, request: GateRequest) -> Iterator[None]:
    """The other protocols report each arm and screen on its own."""
    study.wait = Wait() if request.anytime else None
    try:
        yield
    finally:
        if study.wait:
            study.wait.end()
        study.wait = None


def _judge(study: Study, request: GateRequest, compared: Compared) -> Gated:
    advisory = request.policy.over(standing_policy(request.settings)).advisory
    broken = compared.failing(advisory) if request.anytime else []
    sound = replace(request, arms=[arm for arm in request.arms if arm not in broken])
    gated = Gated()
    if broken:
        gated = take_looks(study, replace(request, arms=broken, screens=[]), [], compared)
    if not sound.arms:
        return gated
    return gated.plus(_on_tasks(study, sound, compared))


def _on_tasks(study: Study, request: GateRequest, compared: Compared) -> Gated:
    """The stored ones come first, since an attempt names the evidence that they gave."""
    work = unanswered_screens(study.catalog(), [*request.controls, *request.arms], request.screens)
    if work and study.wait:
        study.wait.begin("Asking the stored tasks", tasks_in(study.catalog(), work))
    failures = compared.fill(study, work) if work else {}
    arms = [arm for arm in request.arms if failures.keys().isdisjoint([arm, *request.controls])]
    if not arms:
        return Gated([], failures)

    request = replace(request, arms=arms)
    if request.judge:
        judgings = run_judge(study, request.judge, arms, request.controls[0], request.screens)
        request = replace(request, judgings=judgings)
    if request.suites:
        return Gated([], failures).plus(_with_fresh_screens(study, request, compared))
    return Gated(take_looks(study, request, [], compared).finished, failures)


def _with_fresh_screens(study: Study, request: GateRequest, compared: Compared) -> Gated:
    at_a_glance = take_a_glance(study, request, compared)
    if at_a_glance:
        return at_a_glance

    parent, *others = [*request.controls, *request.arms]
    weights = authenticate_arm(study, parent)
    suites = [suite_for(study, parent, name, weights, others, request.production) for name in request.suites]
    for suite in suites:
        for note in suite.notes if suite.fit else ():
            log.info("%s", note, extra={ONCE: True})
    gated = take_looks(
        study, request, list(map(small_screens, suites)) if request.anytime else suites, compared
    )

    judged = {plan.arm.name for plan in gated.finished}
    out_of_tasks = [arm for arm in request.arms if arm not in judged and arm not in gated.failures]
    if not out_of_tasks or gated.failures.keys() & request.controls:
        return gated

    log.warning("The pool has too few fresh tasks left, so all of it serves as a fixed set.")
    fixed_set = fix_pool(study, suites[0])
    policy = request.policy.over(standing_policy(request.settings)).renamed(TOTAL, fixed_set)
    screens = [*request.screens, as_in_production(study, fixed_set, request.production)]
    on_pool = replace(request, arms=out_of_tasks, screens=screens, suites=[], redraw=False, policy=policy)
    return gated.plus(_on_tasks(study, on_pool, compared))


def _measure_floor(study: Study, controls: Sequence[str], way: str, gated: Gated) -> None:
    records = History(study.catalog()).records
    used: set[str] = set()
    for plan in gated.finished:
        used.update(records[plan.attempt_id].screens)
    for control in controls if used else ():
        try:
            run_floor(study, control, sorted(used), way)
        except RetcalError as error:
            log.warning("The floor could not be measured. %s", error)
