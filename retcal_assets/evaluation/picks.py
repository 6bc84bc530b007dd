"""Picking a checkpoint of a training run or a rung of a ladder, and confirming it on tasks that did not choose it."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from itertools import product

from retcal_assets.evaluation.gating import run_gate
from retcal_assets.evaluation.looks import Gated
from retcal_assets.evaluation.plans.gate_request import GateRequest
from retcal_assets.evaluation.plans.parties import party
from retcal_assets.evaluation.plans.plan import Plan
from retcal_assets.evaluation.plans.policy import standing_policy
from retcal_assets.evaluation.tasks.variants import CHOOSING, CONFIRMING, half_of
from retcal_assets.evaluation.verdicts.history import History
from retcal_assets.store.catalog import Catalog
from retcal_assets.store.study import Study

log = logging.getLogger(__name__)


def pick_and_confirm(study: Study, request: GateRequest) -> Gated:
    """The arms are in step order. Confirmations come last among the attempts."""
    with study.running():
        earlier = _confirmations(study.catalog(), request)
        failed = _not_passed(study.catalog(), earlier)
        # Asking again repeats the last confirmation, and only a redraw moves on from one that failed.
        last_verdict = _verdict(study.catalog(), earlier[-1]) if earlier else None
        moves_on = request.redraw and last_verdict in ("fail", "undecided")
        set_aside = [plan for plan in failed if moves_on or not plan.arm.same_as(earlier[-1].arm)]

        request = replace(request, redraw=request.redraw and not moves_on)
        gated = run_gate(study, on_half(study, request, CHOOSING))

        arms = _eligible(study.catalog(), request.arms, gated, set_aside)
        if not arms or gated.failures.keys() & request.controls:
            return gated
        pick = _best(study.catalog(), arms, gated.finished)
        return gated.plus(confirm(study, on_half(study, request, CONFIRMING), pick, failed))


def pick_a_rung(study: Study, request: GateRequest) -> Gated:
    """The smallest that passes is confirmed. If it is not, the next larger one has its turn."""
    with study.running():
        # Without fresh tasks, only the other half of each file is unseen.
        choosing = on_half(study, request, CHOOSING, every=not request.suites)
        confirming = on_half(study, request, CONFIRMING, every=not request.suites)
        gated = run_gate(study, choosing)
        if gated.failures.keys() & request.controls:
            return gated
        passing = _eligible(study.catalog(), request.arms, gated, set_aside=[])
        failed: list[Plan] = []
        for arm in sorted(passing, key=lambda arm: study.catalog().pinned[arm].files.size):
            confirmation = confirm(study, confirming, arm, failed)
            gated = gated.plus(confirmation)
            not_passed = _not_passed(study.catalog(), confirmation.finished)
            if not not_passed:
                break
            failed += not_passed
        return gated


def _eligible(catalog: Catalog, arms: Sequence[str], gated: Gated, set_aside: Sequence[Plan]) -> list[str]:
    excluded = {*gated.failures, *(plan.arm.name for plan in _not_passed(catalog, gated.finished))}
    eligible = []
    for arm in arms:
        was_set_aside = any(plan.arm.same_as(party(catalog, arm, [])) for plan in set_aside)
        if arm not in excluded and not was_set_aside:
            eligible.append(arm)
    return eligible


def confirm(study: Study, request: GateRequest, arm: str, failed: Sequence[Plan]) -> Gated:
    """`failed` are the earlier confirmations of the same choice that did not pass."""
    log.info("Confirming %s on tasks that took no part in the choice.", arm)
    request = replace(request, arms=[arm], floor=None)
    first = run_gate(study, replace(request, confirms=1))
    for plan in first.finished:
        # Each failure was a chance for a harmed checkpoint. Two passes in a row make the next one small.
        another_failed = any(other.origin != plan.origin for other in failed)
        if another_failed and request.suites and _verdict(study.catalog(), plan) == "pass":
            return first.plus(run_gate(study, replace(request, confirms=2)))
    return first


def on_half(study: Study, request: GateRequest, half: int, every: bool = False) -> GateRequest:
    """With half of each task file that must improve, or of `every` one."""
    improve = request.policy.over(standing_policy(request.settings)).improve
    screens = []
    for name in request.screens:
        is_split = every or study.catalog().screens[name].benchmark in improve
        screens.append(half_of(study, name, half) if is_split else name)
    return replace(request, screens=screens)


def _best(catalog: Catalog, arms: Sequence[str], plans: Sequence[Plan]) -> str:
    """The greatest gain on what must improve. Among equals, and without any such, the latest."""
    records, gains = History(catalog).records, dict.fromkeys(arms, 0.0)
    for plan in plans:
        for check in records[plan.attempt_id].checks:
            if plan.arm.name in gains and check.is_total and check.name in plan.policy.improve:
                gains[plan.arm.name] += check.points or 0
    return max(reversed(arms), key=gains.__getitem__)


def _confirmations(catalog: Catalog, request: GateRequest) -> list[Plan]:
    """Of this run: of its checkpoints under any name, and of those that the trainer has since deleted."""
    runs = {catalog.pinned[arm].files.run for arm in request.arms} - {None}
    names = {*request.arms, *(name for name, arm in catalog.pinned.items() if arm.files.run in runs)}
    ours = [party(catalog, name, []) for name in names]
    controls = [party(catalog, name, []) for name in request.controls]
    found = []
    for plan in History(catalog).plans:
        of_this_run = plan.confirms and any(map(plan.arm.same_as, ours))
        if of_this_run and any(one.same_as(other) for one, other in product(controls, plan.controls)):
            found.append(plan)
    return found


def _verdict(catalog: Catalog, plan: Plan) -> str | None:
    record = History(catalog).by_origin.get(plan.origin)
    return record.verdict if record else None


def _not_passed(catalog: Catalog, plans: Sequence[Plan]) -> list[Plan]:
    """An unfinished one counts too: giving up on a bad start would be a free second roll."""
    passed = {origin for origin, record in History(catalog).by_origin.items() if record.verdict == "pass"}
    return [plan for plan in plans if plan.origin not in passed]
