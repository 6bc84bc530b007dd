"""The loop of looks: record the plans, draw and run screens while anything is in doubt, and record the verdicts."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

from retcal_assets.errors import RetcalError
from retcal_assets.evaluation.diff import Files, diff
from retcal_assets.evaluation.evidence.judging import judge_pairing, pair_so_far
from retcal_assets.evaluation.plans.gate_request import GateRequest
from retcal_assets.evaluation.plans.plan import Plan, runs_here
from retcal_assets.evaluation.plans.planning import Diffs, benchmarks_and_policy, open_plans
from retcal_assets.evaluation.plans.policy import TOTAL, standing_policy
from retcal_assets.evaluation.running.arms import authenticate_arm, renew_visits, require_distinct_servers
from retcal_assets.evaluation.running.cells import Work, fill, unfinished
from retcal_assets.evaluation.running.floor import run_floor
from retcal_assets.evaluation.running.grades import grade_cells
from retcal_assets.evaluation.tasks import screens
from retcal_assets.evaluation.tasks.pilot import skills_of, suite_for
from retcal_assets.evaluation.tasks.task_sets import fix_pool
from retcal_assets.evaluation.verdicts.history import History
from retcal_assets.evaluation.verdicts.recording import record_verdicts
from retcal_assets.evaluation.verdicts.verdict import Verdict
from retcal_assets.stats.rules import looks
from retcal_assets.store import lake_tables as tables
from retcal_assets.store.catalog import Catalog
from retcal_assets.store.study import Study
from retcal_assets.suites import Suite

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Gated:
    finished: list[Plan] = field(default_factory=list)
    failures: dict[str, str] = field(default_factory=dict)
    """Arms that could not be run, with the cause. Their attempts stay open."""

    def plus(self, other: "Gated") -> "Gated":
        return Gated(self.finished + other.finished, self.failures | other.failures)

    def verdicts(self, catalog: Catalog) -> list[Verdict]:
        history = History(catalog)
        stored = {plan.attempt_id: plan for plan in history.plans}
        return [history.verdict(stored[plan.attempt_id]) for plan in self.finished]


def run_gate(study: Study, request: GateRequest) -> Gated:
    with study.running():
        require_policy(study, request)
        require_distinct_servers(study.catalog(), [*request.controls, *request.arms])
        renew_visits(study, [*request.arms, *request.controls])
        diffs = _compare_files(study, request)
        if request.screens:
            gated = _on_stored_screens(study, request, diffs)
        else:
            gated = _on_fresh_screens(study, request, diffs)
        if request.floor:
            _measure_floor(study, request.controls, request.floor, gated)
        return gated


def require_policy(study: Study, request: GateRequest) -> None:
    """Raise for a name that matches nothing, before any model runs."""
    if request.policy or standing_policy(request.settings):
        skills = None if request.screens else skills_of(study, request.suite)
        benchmarks_and_policy(study.catalog(), request, skills, warn=False)


def unanswered_screens(catalog: Catalog, arms: Sequence[str], names: Sequence[str]) -> Work:
    """The frozen ones among these screens that arms with weights have yet to be run on."""
    frozen = [name for name in names if name in catalog.screens and catalog.screens[name].frozen]
    work = {}
    for arm in arms:
        if arm not in catalog.pinned:
            continue
        lacking = [name for name in frozen if name not in catalog.grid[arm]]
        if lacking:
            work[arm] = lacking
    return work


def _compare_files(study: Study, request: GateRequest) -> Diffs:
    catalog = study.catalog()
    files = {}
    for name in (*request.arms, *request.controls):
        if name in catalog.pinned:
            weights = authenticate_arm(study, name)
            if runs_here(catalog, name, request.screens):
                files[name] = Files(study, name, weights)
    diffs = {}
    for arm in request.arms:
        comparable = [control for control in request.controls if arm in files and control in files]
        diffs[arm] = {control: diff(files[arm], files[control]) for control in comparable}
    return diffs


def _on_fresh_screens(study: Study, request: GateRequest, diffs: Diffs) -> Gated:
    parent = request.controls[0]
    suite = suite_for(study, parent, request.suite, authenticate_arm(study, parent))
    if suite.fit:
        for note in suite.notes:
            log.info("%s", note)
    gated = _take_looks(study, request, suite, diffs)

    judged = {plan.arm.name for plan in gated.finished}
    out_of_tasks = [arm for arm in request.arms if arm not in judged and arm not in gated.failures]
    if not out_of_tasks or gated.failures.keys() & request.controls:
        return gated
    log.warning("The pool has too few fresh tasks left, so all of it serves as a fixed set.")
    fixed_set = fix_pool(study, suite)
    policy = request.policy.over(standing_policy(request.settings)).renamed(TOTAL, fixed_set)
    on_pool = replace(request, arms=out_of_tasks, screens=[fixed_set], redraw=False, policy=policy)
    gated = gated.plus(_on_stored_screens(study, on_pool, diffs))
    gated.finished.sort(key=lambda plan: request.arms.index(plan.arm.name))
    return gated


def _on_stored_screens(study: Study, request: GateRequest, diffs: Diffs) -> Gated:
    work = unanswered_screens(study.catalog(), [*request.controls, *request.arms], request.screens)
    failures = fill(study, work) if work else {}
    arms = [arm for arm in request.arms if failures.keys().isdisjoint([arm, *request.controls])]
    if not arms:
        return Gated([], failures)
    return Gated(_take_looks(study, replace(request, arms=arms), None, diffs).finished, failures)


def _take_looks(study: Study, request: GateRequest, suite: Suite | None, diffs: Diffs) -> Gated:
    """`suite` is the one to draw from. An arm for which a pool has run out is neither finished nor failed."""
    grade_cells(study)
    plans = _record_plans(study, request, suite, diffs)
    history = History(study.catalog())
    if any(plan.origin in history.by_origin for plan in plans):
        hint = " --redraw makes a new attempt, and both stay on record." if suite else ""
        log.info("This gate was decided before, and its verdict stands.%s", hint)

    failures: dict[str, str] = {}
    running = [plan for plan in plans if plan.attempt_id not in history.records]
    while suite:
        work = _next_look(study.catalog(), running)
        if not work:
            break
        wanted = set[str]().union(*work.values())
        if not _can_draw(study.catalog(), suite, wanted):
            out_of_tasks = [plan for plan in running if _next_look(study.catalog(), [plan])]
            plans = [plan for plan in plans if plan not in out_of_tasks]
            running = [plan for plan in running if plan not in out_of_tasks]
            break
        screens.draw(study, suite, sorted(map(int, wanted)), "gate", "gate")
        failures |= fill(study, work)
        grade_cells(study)
        running = [plan for plan in running if failures.keys().isdisjoint(plan.names)]

    # An engine may well refuse files that are provably broken. That is the verdict, and no error.
    unrunnable = [plan for plan in plans if plan.doomed and failures.keys() & plan.names == {plan.arm.name}]
    for plan in unrunnable:
        log.info("%s", failures.pop(plan.arm.name))
    record_verdicts(study, [*running, *unrunnable])
    finished = [
        plan for plan in plans if plan.attempt_id in history.records or failures.keys().isdisjoint(plan.names)
    ]
    return Gated(finished, failures)


def _record_plans(study: Study, request: GateRequest, suite: Suite | None, diffs: Diffs) -> list[Plan]:
    """A plan is on record before its first reply, so that a bad start cannot be thrown away."""
    with study.writing() as (catalog, batch):
        plans, new = open_plans(catalog, request, suite, diffs)
        for plan in new:
            first_look = plan.screens[: looks(plan.rule)[0]]
            if _can_draw(catalog, suite, first_look):
                batch.add(tables.ATTEMPTS, [{"attempt_id": plan.attempt_id, "plan": plan.model_dump_json()}])
            else:
                plans.remove(plan)
    return plans


def _next_look(catalog: Catalog, plans: Sequence[Plan]) -> Work:
    """The cells that these attempts need before they can be judged again. None, once they can be decided."""
    work: dict[str, set[str]] = {}
    for plan in plans:
        for control in plan.controls:
            judgement = judge_pairing(plan, pair_so_far(catalog, plan, control.name))
            if judgement.more:
                names = plan.screens[: judgement.used + judgement.more]
                for arm in (plan.arm.name, control.name):
                    work.setdefault(arm, set()).update(unfinished(catalog, arm, names))
    return {arm: sorted(names) for arm, names in sorted(work.items()) if names}


def _can_draw(catalog: Catalog, suite: Suite | None, names: Iterable[str]) -> bool:
    """Only a pool of the user's own tasks can run out."""
    if not suite or not suite.screens_left:
        return True
    return suite.screens_left(screens.taken_prompts(catalog)) >= len({*names} - catalog.screens.keys())


def _measure_floor(study: Study, controls: Sequence[str], way: str, gated: Gated) -> None:
    records = History(study.catalog()).records
    used: set[str] = set()
    for plan in gated.finished:
        used.update(records[plan.attempt_id].screens)
    for control in controls:
        try:
            run_floor(study, control, sorted(used), way)
        except RetcalError as error:
            log.warning("The floor could not be measured. %s", error)
