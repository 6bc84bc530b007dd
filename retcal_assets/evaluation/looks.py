"""The course of a gate: record the attempt, draw and run screens until the rule decides, record the verdict."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from retcal_assets.errors import RetcalError
from retcal_assets.evaluation.decide import next_look
from retcal_assets.evaluation.diff import Files, diff
from retcal_assets.evaluation.plans.plan import Attempt, runs_here
from retcal_assets.evaluation.plans.planning import Diffs, GateRequest, benchmarks_and_policy, open_attempts
from retcal_assets.evaluation.plans.policy import TOTAL, standing_policy
from retcal_assets.evaluation.running.arms import authenticate_arm, renew_visits, require_distinct_servers
from retcal_assets.evaluation.running.cells import Work, fill
from retcal_assets.evaluation.running.floor import run_floor
from retcal_assets.evaluation.running.grades import grade_cells
from retcal_assets.evaluation.tasks import screens
from retcal_assets.evaluation.tasks.contamination import Contamination
from retcal_assets.evaluation.tasks.pilot import skills_of, suite_for
from retcal_assets.evaluation.tasks.task_sets import fix_pool
from retcal_assets.evaluation.verdicts.history import History
from retcal_assets.evaluation.verdicts.settle import settle, voided
from retcal_assets.hashing import canonical_json
from retcal_assets.stats.rules import looks
from retcal_assets.store import lake_tables as tables
from retcal_assets.store.catalog import Catalog
from retcal_assets.store.study import Study
from retcal_assets.suites import Suite

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Outcome:
    finished: list[Attempt]
    failures: dict[str, str]
    """Arms that could not be run, with the cause. Their attempts stay open."""


def run_gate(study: Study, request: GateRequest) -> Outcome:
    with study.running():
        return _with_floor(study, request)


def require_policy(study: Study, request: GateRequest) -> None:
    """Raise for a name that matches nothing, before any model runs."""
    if request.policy or standing_policy(request.settings):
        skills = None if request.screens else skills_of(study, request.suite)
        benchmarks_and_policy(study.catalog(), request, skills, warn=False)


def _with_floor(study: Study, request: GateRequest) -> Outcome:
    require_policy(study, request)
    require_distinct_servers(study.catalog(), [*request.controls, *request.arms])
    renew_visits(study, [*request.arms, *request.controls])
    outcome = _judge(study, request)
    if request.floor:
        results = History(study.catalog()).results
        used = {name for attempt in outcome.finished for name in results[attempt.attempt_id]["screens"]}
        for control in request.controls:
            try:
                run_floor(study, control, sorted(used), request.floor)
            except RetcalError as error:
                log.warning("The floor could not be measured. %s", error)
    return outcome


def _judge(study: Study, request: GateRequest) -> Outcome:
    catalog = study.catalog()
    names = [name for name in (*request.arms, *request.controls) if name in catalog.pinned]
    weights = {name: authenticate_arm(study, name) for name in names}
    files = {
        name: Files(study, name, weights[name]) for name in names if runs_here(catalog, name, request.screens)
    }
    diffs = {}
    for arm in request.arms:
        comparable = [control for control in request.controls if arm in files and control in files]
        diffs[arm] = {control: diff(files[arm], files[control]) for control in comparable}
    parent = request.controls[0]
    suite = None if request.screens else suite_for(study, parent, request.suite, weights[parent])
    for note in suite.notes if suite and suite.fit else ():
        log.info("%s", note)
    if not suite:
        return _on_stored(study, request, diffs)
    outcome = _course(study, request, suite, diffs)
    judged = {attempt.arm.name for attempt in outcome.finished}
    starved = [arm for arm in request.arms if arm not in judged and arm not in outcome.failures]
    if not starved or outcome.failures.keys() & request.controls:
        return outcome
    log.warning("The pool has too few fresh tasks left, so all of it serves as a fixed set.")
    policy = request.policy.over(standing_policy(request.settings)).renamed(
        TOTAL, name := fix_pool(study, suite)
    )
    rest = _on_stored(
        study, replace(request, arms=starved, screens=[name], redraw=False, policy=policy), diffs
    )
    finished = sorted([*outcome.finished, *rest.finished], key=lambda a: request.arms.index(a.arm.name))
    return Outcome(finished, outcome.failures | rest.failures)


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


def _on_stored(study: Study, request: GateRequest, diffs: Diffs) -> Outcome:
    failures = {}
    if work := unanswered_screens(study.catalog(), [*request.controls, *request.arms], request.screens):
        failures = fill(study, work)
    arms = [arm for arm in request.arms if failures.keys().isdisjoint([arm, *request.controls])]
    return Outcome(
        _course(study, replace(request, arms=arms), None, diffs).finished if arms else [], failures
    )


def _can_draw(catalog: Catalog, suite: Suite | None, names: Iterable[str]) -> bool:
    if not suite or not suite.screens_left:
        return True
    return suite.screens_left(screens.taken_prompts(catalog)) >= len({*names} - catalog.screens.keys())


def _course(study: Study, request: GateRequest, suite: Suite | None, diffs: Diffs) -> Outcome:
    """An arm for which a pool has run out is neither finished nor failed."""
    grade_cells(study)
    with study.writing() as (catalog, batch):
        attempts, new = open_attempts(catalog, request, suite, diffs)
        starved = [a for a in new if not _can_draw(catalog, suite, a.screens[: looks(a.rule)[0]])]
        attempts = [attempt for attempt in attempts if attempt not in starved]
        new = [attempt for attempt in new if attempt not in starved]
        batch.add(tables.ATTEMPTS, [{"attempt_id": a.attempt_id, "plan": a.model_dump_json()} for a in new])
    history = History(study.catalog())
    if any(attempt.origin in history.outcomes for attempt in attempts):
        hint = " --redraw makes a new attempt, and both stay on record." if suite else ""
        log.info("This gate was decided before, and its verdict stands.%s", hint)

    failures: dict[str, str] = {}
    running = [attempt for attempt in attempts if attempt.attempt_id not in history.results]
    while suite and (work := next_look(study.catalog(), running)):
        seeds = sorted({int(screen) for names in work.values() for screen in names})
        if not _can_draw(study.catalog(), suite, map(str, seeds)):
            starved = [attempt for attempt in running if next_look(study.catalog(), [attempt])]
            attempts = [attempt for attempt in attempts if attempt not in starved]
            running = [attempt for attempt in running if attempt not in starved]
            break
        screens.draw(study, suite, seeds, "gate", "gate")
        failures |= fill(study, work)
        grade_cells(study)
        running = [attempt for attempt in running if failures.keys().isdisjoint(attempt.names)]
    # An engine may well refuse files that are provably broken. That is the verdict, and no error.
    unrunnable = [
        attempt
        for attempt in attempts
        if failures.keys() & attempt.names == {attempt.arm.name} and attempt.doomed
    ]
    for attempt in unrunnable:
        log.info("%s", failures.pop(attempt.arm.name))
    record_verdicts(study, [*running, *unrunnable])
    return Outcome(
        [a for a in attempts if a.attempt_id in history.results or failures.keys().isdisjoint(a.names)],
        failures,
    )


def record_verdicts(study: Study, attempts: Sequence[Attempt] = ()) -> None:
    """Settle these attempts, and void every pass on screens that a corpus now holds."""
    with study.writing() as (catalog, batch):
        history, contamination = History(catalog), Contamination(study)
        uses = history.uses()
        new = {
            a.attempt_id: settle(catalog, a, uses) for a in attempts if a.attempt_id not in history.results
        }
        results = history.results | new
        for attempt in history.attempts:
            if (result := results.get(attempt.attempt_id)) and result["verdict"] == "pass":
                try:
                    earlier = history.outcomes.get(attempt.origin, {}).get("void")
                    if cause := earlier or contamination.found_in(result["screens"]):
                        log.warning("The pass of %s is void: %s.", attempt.arm.name, cause)
                        new[attempt.attempt_id] = voided(result, cause)
                except RetcalError as error:
                    if attempt.attempt_id in new:
                        raise
                    log.warning("%s Earlier passes stand as they are.", error)
        batch.add(tables.VERDICTS, [{"attempt_id": key, "result": canonical_json(new[key])} for key in new])
