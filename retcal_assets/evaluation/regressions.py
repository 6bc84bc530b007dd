"""The replies behind a verdict: lost tasks, and those that misbehave."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from pydantic import BaseModel

from retcal_assets.checks import probes, shifts
from retcal_assets.checks.replies import Exchange
from retcal_assets.checks.result import CheckResult
from retcal_assets.errors import RetcalError
from retcal_assets.evaluation.evidence.pairing import choose_screens, pair
from retcal_assets.evaluation.plans.parties import party
from retcal_assets.evaluation.plans.policy import TOTAL
from retcal_assets.evaluation.probes.examples import faulted_replies
from retcal_assets.evaluation.verdicts.history import History
from retcal_assets.evaluation.verdicts.record import Example
from retcal_assets.names import listing
from retcal_assets.scoring import health
from retcal_assets.store.catalog import Catalog

ScreensByBenchmark = dict[str, list[str]]


class WorseReplies(BaseModel, frozen=True):
    """`show --json` prints it."""

    arm: str
    against: str
    screens: list[str]
    tasks: int
    replies: list[Example]
    only_examples: bool
    """The check is one that names examples, and not every reply that it faults."""


class _Subject(NamedTuple):
    """What there is to show."""

    control: str
    benchmarks: ScreensByBenchmark
    added_checks: Sequence[CheckResult] = ()


def worse_replies(
    catalog: Catalog, arm: str, against: str | None, skill: str | None, check: str | None
) -> WorseReplies:
    """From the arm's latest gate, or else from the calibration."""
    catalog.require_arms([arm, against] if against else [arm])
    if check in probes.NAMES:
        return _of_a_probe(catalog, arm, against, check)
    latest = _latest_gate(catalog, arm, against)
    control, benchmarks, added = latest or _Subject(catalog.require_parent(against, "--against"), {TOTAL: []})
    if check in benchmarks:
        benchmarks, check = {check: benchmarks[check]}, TOTAL

    screens: list[str] = []
    exchanges: list[Exchange] = []
    for names in benchmarks.values():
        chosen = catalog.require_screens(names) or choose_screens(catalog, control, [arm])[0]
        pairing = pair(catalog, arm, control, chosen)
        screens += [screen.screen for screen, _, _ in pairing.cells]
        exchanges += pairing.exchanges
    if arm == control or not exchanges:
        raise RetcalError(
            f"There are no replies of {arm} beside those of {control}. Gate it, or import completions."
        )

    skills = sorted({exchange.model.skill for exchange in exchanges})
    checks = [
        *health.CHECKS,
        health.LENGTH,
        *shifts.NAMES,
        *dict.fromkeys([TOTAL, *benchmarks, *(r.name for r in added)]),
    ]
    if check in skills and check not in checks and not skill:
        skill, check = check, None  # A verdict lists skills among its checks.
    for name, known, kind in ((skill, skills, "skill"), (check, checks, "check")):
        if name is not None and name not in known:
            raise RetcalError(f"There is no {kind} {name!r} to show. Choose from {listing(known, 30)}.")

    of_skill = [exchange for exchange in exchanges if skill in (None, exchange.model.skill)]
    # An added check is known here only by the examples that it gave.
    quoted = {result.example for result in added if result.verdict != "pass" and check in (None, result.name)}
    worse = [exchange for exchange in of_skill if exchange.place in quoted or _is_worse(exchange, check)]
    worse.sort(key=lambda exchange: 0 if exchange.model.is_scored else -exchange.distance)
    replies = [Example.of(exchange) for exchange in _skills_in_turn(worse)]
    return WorseReplies(
        arm=arm,
        against=control,
        screens=screens,
        tasks=len(exchanges),
        replies=replies,
        only_examples=any(result.name == check for result in added),
    )


def _of_a_probe(catalog: Catalog, arm: str, against: str | None, probe: str) -> WorseReplies:
    """From the latest gate that has a result of it."""
    history = History(catalog)
    for plan in reversed(history.plans):
        record = history.records.get(plan.attempt_id)
        if not record or plan.arm.name != arm:
            continue
        for check in record.checks:
            if check.name == probe and check.kind == "probe" and against in (None, check.against):
                catalog.require_arms([check.against])
                replies, tasks = faulted_replies(catalog, plan, check.against, probe)
                screens = sorted({reply.screen for reply in replies})
                return WorseReplies(
                    arm=arm,
                    against=check.against,
                    screens=screens,
                    tasks=tasks,
                    replies=replies,
                    only_examples=False,
                )
    raise RetcalError(f"No check of {arm} has run the probe {probe}.")


def _is_worse(exchange: Exchange, check: str | None) -> bool:
    if check in shifts.NAMES:
        return not exchange.model.is_scored and shifts.shows(check, exchange)
    if check in (None, TOTAL) and not exchange.model.is_scored:
        return exchange.distance > 0
    if check is None:
        return exchange.lost or any(exchange.change(name) < 0 for name in health.CHECKS)
    return exchange.lost if check == TOTAL else exchange.change(check) < 0


def _skills_in_turn(exchanges: Sequence[Exchange]) -> list[Exchange]:
    """So that the first few show them all."""
    seen = Counter[str]()
    turns = {}
    for exchange in exchanges:
        seen[exchange.model.skill] += 1
        turns[exchange.place] = seen[exchange.model.skill]
    return sorted(exchanges, key=lambda exchange: turns[exchange.place])


def _latest_gate(catalog: Catalog, arm: str, against: str | None) -> _Subject | None:
    """With those of its screens that the study still has."""
    history = History(catalog)
    for plan in reversed(history.plans):
        record = history.records.get(plan.attempt_id)
        if (
            not record
            or plan.arm.name != arm
            or not plan.arm.same_as(party(catalog, arm, plan.stored_screens))
        ):
            continue
        if plan.on_files_alone:
            raise RetcalError(
                f"{arm} failed on its files, and was asked no task. `retcal diff {arm}` says why."
            )
        used = catalog.screens_among(record.screens)
        benchmarks = {part.part: part.screens_among(used) for part in plan.parts()}
        benchmarks = {name: screens for name, screens in benchmarks.items() if screens}
        for control in plan.controls:
            if against in (None, control.name) and control.name in catalog.grid and benchmarks:
                added = [check for check in record.checks if check.added_by and check.against == control.name]
                return _Subject(control.name, benchmarks, added)
    return None
