"""Picking a checkpoint of a training run, and confirming it on screens that took no part in the choice."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from itertools import product

from retcal_assets.evaluation.looks import Outcome, require_policy, run_gate
from retcal_assets.evaluation.plans.plan import Attempt, party
from retcal_assets.evaluation.plans.planning import GateRequest, benchmarks_and_policy
from retcal_assets.evaluation.plans.policy import EVERY, TOTAL, UNEXERCISED, standing_policy
from retcal_assets.evaluation.verdicts.history import History
from retcal_assets.scoring.health import CHECKS, LENGTH
from retcal_assets.store.catalog import Catalog
from retcal_assets.store.study import Study
from retcal_assets.suites import everyday

log = logging.getLogger(__name__)


def pick_and_confirm(study: Study, request: GateRequest) -> Outcome:
    """The arms are in step order. Confirmations come last among the attempts."""
    with study.running():
        earlier = _confirmations(study.catalog(), request)
        failed = _not_passed(study.catalog(), earlier)
        # Asking again repeats the last confirmation, and only a redraw moves on from one that failed.
        moves_on = (
            request.redraw
            and bool(earlier)
            and _verdict(study.catalog(), earlier[-1]) in ("fail", "undecided")
        )
        set_aside = [one for one in failed if moves_on or not one.arm.same_as(earlier[-1].arm)]
        fresh, *on_files = _questions(
            study.catalog(), replace(request, redraw=request.redraw and not moves_on)
        )
        require_policy(study, fresh)
        finished, failures = list[Attempt](), dict[str, str]()
        for question in (*on_files, fresh):
            outcome = run_gate(study, question)
            finished, failures = finished + outcome.finished, failures | outcome.failures
        catalog = study.catalog()
        out = {*failures, *(one.arm.name for one in _not_passed(catalog, finished))}
        arms = [
            arm
            for arm in request.arms
            if arm not in out and not any(one.arm.same_as(party(catalog, arm, [])) for one in set_aside)
        ]
        if not arms or failures.keys() & request.controls:
            return Outcome(finished, failures)
        pick = _best(catalog, arms, finished)
        log.info("Confirming %s on screens that no checkpoint has seen.", pick)
        for number in (1, 2):
            outcome = run_gate(study, replace(fresh, arms=[pick], confirms=number, floor=None))
            finished, failures = finished + outcome.finished, failures | outcome.failures
            # Each failure was a chance for a harmed checkpoint. Two passes in a row make the next one small.
            if not any(
                _verdict(study.catalog(), one) == "pass"
                and any(other.origin != one.origin for other in failed)
                for one in outcome.finished
            ):
                break
        return Outcome(finished, failures)


def _questions(catalog: Catalog, request: GateRequest) -> list[GateRequest]:
    """On fresh screens, and on any fixed sets. With those, a tolerance for all is theirs alone."""
    if not request.screens:
        return [request]
    policy, settings = request.policy, request.settings
    own = {*request.screens, EVERY}
    total = standing_policy(settings).tolerance.get(TOTAL)
    fresh = replace(
        request,
        screens=[],
        suite=request.suite or (None if catalog.config.suite.is_own else everyday.NAME),
        policy=policy.only(policy.names - own),
        settings=settings.model_copy(update={"tolerance": total}),
    )
    on_files = replace(
        request,
        redraw=False,
        policy=policy.only(own | (policy.names & {*CHECKS, LENGTH, UNEXERCISED})),
        settings=settings.model_copy(update={"protocol": catalog.config.gate.protocol}),
    )
    benchmarks_and_policy(
        catalog, replace(request, policy=policy.only({*policy.improve} - {TOTAL})), None, warn=False
    )
    return [fresh, on_files]


def _best(catalog: Catalog, arms: Sequence[str], attempts: Sequence[Attempt]) -> str:
    """The greatest gain on what must improve. Among equals, and without any such, the latest."""
    results, gains = History(catalog).results, dict.fromkeys(arms, 0.0)
    for attempt in (one for one in attempts if one.arm.name in gains):
        checks = results[attempt.attempt_id]["checks"]
        gains[attempt.arm.name] += sum(
            check["points"]
            for check in checks
            if check["kind"] in ("total", "benchmark") and check["name"] in attempt.policy.improve
        )
    return max(reversed(arms), key=gains.__getitem__)


def _confirmations(catalog: Catalog, request: GateRequest) -> list[Attempt]:
    """Of this run: of its checkpoints under any name, and of those that the trainer has since deleted."""
    runs = {catalog.pinned[arm].files.run for arm in request.arms} - {None}
    names = {*request.arms, *(name for name, arm in catalog.pinned.items() if arm.files.run in runs)}
    ours = [party(catalog, name, []) for name in names]
    controls = [party(catalog, name, []) for name in request.controls]
    found = []
    for attempt in History(catalog).attempts:
        of_this_run = attempt.confirms and any(map(attempt.arm.same_as, ours))
        if of_this_run and any(one.same_as(other) for one, other in product(controls, attempt.controls)):
            found.append(attempt)
    return found


def _verdict(catalog: Catalog, attempt: Attempt) -> str | None:
    return History(catalog).outcomes.get(attempt.origin, {}).get("verdict")


def _not_passed(catalog: Catalog, attempts: Sequence[Attempt]) -> list[Attempt]:
    """An unfinished one counts too: giving up on a bad start would be a free second roll."""
    outcomes = History(catalog).outcomes
    return [one for one in attempts if outcomes.get(one.origin, {}).get("verdict") != "pass"]
