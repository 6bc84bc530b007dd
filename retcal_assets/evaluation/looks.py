"""The loop of looks: record the plans, draw and run screens while anything is in doubt, and record the verdicts."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from retcal_assets.evaluation.comparing import Compared
from retcal_assets.evaluation.evidence.judging import judge_pairing, pair_so_far
from retcal_assets.evaluation.plans.gate_request import GateRequest
from retcal_assets.evaluation.plans.plan import Plan
from retcal_assets.evaluation.plans.planning import Diffs, open_plans
from retcal_assets.evaluation.probes.gathering import cut_short
from retcal_assets.evaluation.probes.running import run_probes
from retcal_assets.evaluation.running.cells import Work, unfinished
from retcal_assets.evaluation.running.grades import grade_cells
from retcal_assets.evaluation.tasks import screens
from retcal_assets.evaluation.verdicts.history import History
from retcal_assets.evaluation.verdicts.recording import record_verdicts
from retcal_assets.evaluation.verdicts.verdict import Verdict
from retcal_assets.names import listing
from retcal_assets.stats.judgement import Judgement, Outlook
from retcal_assets.stats.rules import USUAL_TASKS, looks
from retcal_assets.store import lake_tables as tables
from retcal_assets.store.catalog import Catalog
from retcal_assets.store.study import Study
from retcal_assets.suites import Suite
from retcal_assets.suites.portions import one_skill
from retcal_assets.waiting import Wait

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


@dataclass
class _Look:
    """What some attempts need before they can be judged again. Nothing, once they can be decided."""

    work: Work = field(default_factory=dict)
    sources: dict[str, Suite] = field(default_factory=dict)
    """What each screen is drawn from."""
    outlooks: dict[str, Outlook | None] = field(default_factory=dict)
    """By arm. None before its first look."""

    @property
    def screens(self) -> list[str]:
        return sorted(set[str]().union(*self.work.values()))


def take_looks(study: Study, request: GateRequest, suites: Sequence[Suite], compared: Compared) -> Gated:
    """`suites` are those to draw from. An arm for which a pool has run out is neither finished nor failed."""
    grade_cells(study)
    first = suites[0] if suites else None
    plans = _record_plans(study, request, suites, compared.diffs)
    history = History(study.catalog())
    if any(plan.origin in history.by_origin for plan in plans):
        hint = " --redraw makes a new attempt, and both stay on record." if suites else ""
        log.info("This check was decided before, and its verdict stands.%s", hint)

    running = [plan for plan in plans if plan.attempt_id not in history.records]
    # A probe is soon over, and its fail spares most tasks. But it may need a pool's or a file's tasks, to ask again.
    failures = run_probes(study, [plan for plan in running if plan.draws_freely], first)
    running = [plan for plan in running if failures.keys().isdisjoint(plan.names)]
    while suites:
        look = _next_look(study.catalog(), running, suites)
        if not look.work:
            break
        if not _can_draw(study.catalog(), first, look.screens):
            out_of_tasks = [plan for plan in running if _next_look(study.catalog(), [plan], suites).work]
            plans = [plan for plan in plans if plan not in out_of_tasks]
            running = [plan for plan in running if plan not in out_of_tasks]
            break
        if study.wait:
            _tell(study.wait, look)
        screens.draw_each(study, {int(name): look.sources[name] for name in look.screens}, "gate", "gate")
        failures |= compared.fill(study, look.work)
        grade_cells(study)
        running = [plan for plan in running if failures.keys().isdisjoint(plan.names)]
    failures |= run_probes(study, running, first)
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


def _record_plans(
    study: Study, request: GateRequest, suites: Sequence[Suite], diffs: Mapping[str, Diffs]
) -> list[Plan]:
    """A plan is on record before its first reply, so that a bad start cannot be thrown away."""
    with study.writing() as (catalog, batch):
        plans, new = open_plans(catalog, request, suites, diffs)
        for plan in new:
            first_look = plan.screens[: looks(plan.rule)[0]]
            if not suites or _can_draw(catalog, suites[0], first_look):
                batch.add(tables.ATTEMPTS, [{"attempt_id": plan.attempt_id, "plan": plan.model_dump_json()}])
            else:
                plans.remove(plan)
    return plans


def _next_look(catalog: Catalog, plans: Sequence[Plan], suites: Sequence[Suite]) -> _Look:
    look = _Look()
    for plan in plans:
        for part, suite in zip(cut_short(catalog, plan).fresh_parts(), suites, strict=True):
            for control in plan.controls:
                _add_wants(look, catalog, part, suite, control.name)
    return look


def _add_wants(look: _Look, catalog: Catalog, part: Plan, suite: Suite, control: str) -> None:
    judgement = judge_pairing(part, pair_so_far(catalog, part, control))
    if judgement.is_final:
        return
    sources = dict.fromkeys(part.screens[: judgement.used + judgement.more], suite)
    for name, skill in _follow_ups_wanted(part, judgement).items():
        sources[name] = one_skill(suite, skill, part.follow_up_size)
    look.sources |= sources
    look.outlooks[part.arm.name] = judgement.outlook
    for arm in (part.arm.name, control):
        lacking = {*look.work.get(arm, ()), *unfinished(catalog, arm, list(sources))}
        if lacking:
            look.work[arm] = sorted(lacking)


def _follow_ups_wanted(plan: Plan, judgement: Judgement) -> dict[str, str]:
    """Each screen's skill."""
    wanted = {}
    for skill, more in judgement.more_follow_ups.items():
        for index in range(judgement.follow_ups.get(skill, 0) + more):
            wanted[plan.follow_up(skill, index)] = skill
    return wanted


def _tell(wait: Wait, look: _Look) -> None:
    tasks_left = [outlook.tasks_left if outlook else USUAL_TASKS for outlook in look.outlooks.values()]
    findings = [_finding(arm, outlook) for arm, outlook in look.outlooks.items() if outlook]
    # The control answers each task once for all of them.
    wait.begin("Asking fresh tasks", sum(tasks_left) + max(tasks_left), findings)


def _finding(arm: str, outlook: Outlook) -> str:
    so_far = f"{arm}, after {outlook.tasks:,} tasks: {outlook.points:+.1f} points."
    if outlook.fails:
        return f"{so_far} It fails, and a few more tasks will say why."
    settled = f" Held so far: {listing(outlook.settled, 4)}." if outlook.settled else ""
    return f"{so_far}{settled} In doubt: {listing(outlook.in_doubt, 4)}."


def _can_draw(catalog: Catalog, suite: Suite | None, names: Iterable[str]) -> bool:
    """Only a pool of the user's own tasks can run out."""
    if not suite or not suite.screens_left:
        return True
    return suite.screens_left(screens.taken_prompts(catalog)) >= len({*names} - catalog.screens.keys())
