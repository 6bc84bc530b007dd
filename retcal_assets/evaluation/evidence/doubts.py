"""Replies that may not show what a model can do. A verdict must hold without them."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from retcal_assets.checks.evidence import Gap
from retcal_assets.checks.replies import Place
from retcal_assets.evaluation.evidence.judging import judge_pairing
from retcal_assets.evaluation.evidence.pairing import Pairing
from retcal_assets.evaluation.plans.plan import Plan
from retcal_assets.stats.verdict import Cause, Status
from retcal_assets.store.records import Cell


@dataclass(frozen=True)
class Doubt:
    favours: Status
    """The verdict that these tasks could have brought about falsely."""
    tasks: set[Place]
    cause: Cause
    reason: str
    lost_replies: bool = True
    """Whether the replies may not be the model's at all. If they are, only a loss without them overturns a pass."""


def overturning(plan: Plan, pairing: Pairing, verdict: Status) -> Iterator[Gap]:
    """The doubts without whose tasks the verdict would be another."""
    found = [doubt for doubt in _doubts(pairing, plan.rule.published) if doubt.favours == verdict]
    lost = [doubt for doubt in found if doubt.lost_replies]
    for group in (lost, [doubt for doubt in found if not doubt.lost_replies]):
        without = _verdict_without(plan, pairing, group, verdict) if group else verdict
        if without != verdict:
            reason = (
                f"{'; and '.join(doubt.reason for doubt in group)}. The verdict would be {verdict} "
                f"with those tasks and {without} without them."
            )
            yield Gap(group[0].cause, reason, undoes_a_fail=verdict == "fail")
            return


def _verdict_without(plan: Plan, pairing: Pairing, group: Sequence[Doubt], verdict: Status) -> Status:
    tasks = set().union(*(doubt.tasks for doubt in group))
    # No further screen is drawn for this, so those that there are all count, as stored ones do.
    without = judge_pairing(plan.model_copy(update={"retrospective": True}), pairing, tasks)
    if without.verdict != "undecided" or (plan.retrospective and group[0].lost_replies):
        return without.verdict
    # Any gate that only just decided is undecided on fewer tasks. What matters is a loss beyond the limit.
    screens = pairing.screens(plan.grading, tasks)
    loss = -sum(screen.delta for screen in screens)
    beyond = not screens or loss > plan.allowed_share * sum(screen.size for screen in screens)
    return "undecided" if beyond else verdict


def _doubts(pairing: Pairing, published: bool) -> Iterator[Doubt]:
    """`published`: the protocol counts a reply that ran out of room as wrong, as the published study did."""
    yield from _empty(pairing)
    yield from _cached(pairing)
    if not published:
        yield from _unanswered(pairing)


def _empty(pairing: Pairing) -> Iterator[Doubt]:
    cells = {screen.screen: (ours, theirs) for screen, ours, theirs in pairing.cells}
    ours, theirs = pairing.empty_replies()
    theirs = {place for place in theirs if not cells[place[0]][1].authenticated}
    if theirs:
        reason = f"{len(theirs)} replies of {pairing.control} are empty, which may hide a loss"
        yield Doubt("pass", theirs, Cause.BASE_EMPTY, reason)
    by_api = {name for name, (cell, _) in cells.items() if json.loads(cell.provenance).get("api")}
    ours = {place for place in ours if place[0] in by_api}
    if ours:
        reason = f"{len(ours)} replies of {pairing.arm} are empty, as those to failed requests are"
        yield Doubt("fail", ours, Cause.FAILED_REQUESTS, reason)


def _unanswered(pairing: Pairing) -> Iterator[Doubt]:
    """The arm's are left out too. Leaving out the control's alone would drop gains and keep the like losses."""
    theirs = [exchange.base for exchange in pairing.exchanges if exchange.base.unanswered]
    cut = sum(bool(reply.written.cut) for reply in theirs)
    tasks = {
        exchange.place
        for exchange in pairing.exchanges
        if exchange.base.unanswered or exchange.model.unanswered
    }
    if cut:
        reason = f"{cut} replies of {pairing.control} were cut off before an answer, which may hide a loss"
        yield Doubt("pass", tasks, Cause.BASE_CUT, reason, lost_replies=False)
    elif theirs:
        reason = f"{len(theirs)} replies of {pairing.control} are empty, which may hide a loss"
        yield Doubt("pass", tasks, Cause.BASE_EMPTY, reason, lost_replies=False)


def _cached(pairing: Pairing) -> Iterator[Doubt]:
    cached = {screen.screen for screen, ours, theirs in pairing.cells if _may_share_a_cache(ours, theirs)}
    same = {
        place for place, (ours, theirs) in pairing.replies.items() if place[0] in cached and ours == theirs
    }
    if same:
        reason = (
            f"{len(same)} of {len(pairing.replies)} replies of {pairing.arm} and {pairing.control} are the same, "
            "under a response cache, which hands one model's replies to another"
        )
        yield Doubt("pass", same, Cause.SHARED_CACHE, reason)


def _may_share_a_cache(ours: Cell, theirs: Cell) -> bool:
    """`cached` is true, or names the cache."""
    a, b = (json.loads(cell.provenance).get("cached") for cell in (ours, theirs))
    return bool(a or b) and not (isinstance(a, str) and isinstance(b, str) and a != b)
