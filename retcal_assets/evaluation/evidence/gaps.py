"""Finding gaps in the evidence: replies that are not the model's own, misread answers, and unanswered tasks."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from retcal_assets.checks.evidence import Gap
from retcal_assets.checks.replies import Exchange, Reply
from retcal_assets.evaluation.evidence.conflicts import identical_notice
from retcal_assets.evaluation.evidence.pairing import Pairing
from retcal_assets.evaluation.plans.plan import Plan
from retcal_assets.models.aliases import endpoint
from retcal_assets.scoring.misread import points_to_file
from retcal_assets.stats.skills import FEWEST_HELD
from retcal_assets.stats.thresholds import default_band
from retcal_assets.stats.verdict import Cause
from retcal_assets.suites import BUILT_IN

_FEWEST_TASKS = 3
_FEWEST_TO_COMPARE = 20


def same_replies(pairing: Pairing) -> Iterator[Gap]:
    """One model may have answered twice: through a cache, or as a server's adapter that does not apply."""
    if pairing.suspiciously_identical:
        yield Gap(Cause.SAME_REPLIES, identical_notice(pairing.arm, pairing.control), undoes_a_fail=True)
    elif _on_one_server(pairing) and len(pairing.replies) >= _FEWEST_TO_COMPARE and pairing.identical:
        reason = (
            f"One server gave the same {len(pairing.replies):,} replies, word for word, for {pairing.arm} and "
            f"{pairing.control}. It may never have asked {pairing.arm}."
        )
        yield Gap(Cause.SAME_REPLIES, reason)


def _on_one_server(pairing: Pairing) -> bool:
    arms = [pairing.catalog.pinned.get(name) for name in (pairing.arm, pairing.control)]
    servers = [arm.files.server for arm in arms if arm and arm.files.server]
    return len(servers) == 2 and endpoint(servers[0].url) == endpoint(servers[1].url)


def unread_marks(plan: Plan) -> Iterator[Gap]:
    """Those tasks count for neither model. But a judge may be at a loss just where a reply is bad."""
    unread = len(plan.judging.unread) if plan.judging else 0
    if 2 * unread > plan.allowed_share * plan.size:
        reason = (
            f"The judge's answer is no mark on {unread} of {plan.size} tasks, so a loss there would not show."
        )
        yield Gap(Cause.JUDGE_UNREAD, reason)


def misread_answers(plan: Plan, pairing: Pairing) -> Iterator[Gap]:
    """Where the control's wrong replies look right, the fault is likely in the user's file."""
    if not all(screen.frozen and not _is_built_in(screen.suite) for screen, _, _ in pairing.cells):
        return
    exchanges = pairing.exchanges
    misread = {exchange.place for exchange in exchanges if _looks_right(exchange.base)}
    if not misread:
        return
    skills, found = _by_skill(exchanges), False
    for skill, own in skills.items():
        suspect = [exchange for exchange in own if exchange.place in misread]
        right = sum(exchange.base.score for exchange in own)
        # One in twenty, and more than one, so that a chance resemblance decides nothing.
        if len(suspect) > right and len(suspect) >= max(len(own) / 20, min(len(own), 2)):
            found = True
            yield _misread(pairing.control, suspect, len(own), skill if len(skills) > 1 else None)
    ours = sum(1 if _looks_right(exchange.model) else exchange.model.score for exchange in exchanges)
    theirs = sum(1 if exchange.place in misread else exchange.base.score for exchange in exchanges)
    if not found and theirs - ours > plan.allowed_share * len(exchanges):
        suspect = [exchange for exchange in exchanges if exchange.place in misread]
        yield _misread(pairing.control, suspect, len(exchanges), None)


def _is_built_in(suite: str | None) -> bool:
    return (suite or "").partition("@")[0] in BUILT_IN


def _looks_right(reply: Reply) -> bool:
    return (
        reply.score == 0
        and not reply.is_free_text
        and points_to_file(reply.written.reply, reply.expected or "")
    )


def _misread(control: str, suspect: Sequence[Exchange], tasks: int, skill: str | None) -> Gap:
    reason = (
        f"{len(suspect)} of {tasks} replies of {control} are scored wrong and look right, so the file's answers "
        "seem to be misread, and a loss there would not show."
    )
    return Gap(Cause.MISREAD_FILE, reason, skill, min(suspect, key=lambda exchange: len(exchange.base.text)))


def unanswered_tasks(plan: Plan, pairing: Pairing) -> Iterator[Gap]:
    """Where the control gave no answer and the arm a wrong one, nothing is known of a loss."""
    blind = [
        exchange for exchange in pairing.exchanges if exchange.base.unanswered and exchange.model.score < 1
    ]
    if not all(theirs.authenticated for _, _, theirs in pairing.cells):
        empty = [exchange for exchange in blind if not exchange.base.written.cut]
        yield from _blind(pairing, empty, plan.allowed_share, Cause.BASE_EMPTY)
    # The pilot gives each skill the room that the control needs, and the published protocols count a cut as wrong.
    if not plan.fit and not plan.rule.published:
        cut = [exchange for exchange in blind if exchange.base.written.cut]
        yield from _blind(pairing, cut, 2 * float(default_band(1)), Cause.BASE_CUT)


def _blind(pairing: Pairing, blind: Sequence[Exchange], limit: float, cause: Cause) -> Iterator[Gap]:
    """For the total, where they are over `limit` of all tasks. Otherwise for each skill that they are half of."""
    how = "are empty" if cause is Cause.BASE_EMPTY else "were cut off before an answer"

    def gap(count: int, tasks: int, skill: str | None) -> Gap:
        reason = (
            f"On {count} of {tasks} tasks the replies of {pairing.control} {how} and {pairing.arm} is not right "
            "either, so a loss there would not show."
        )
        return Gap(cause, reason, skill)

    if len(blind) < _FEWEST_TASKS:
        return
    if len(blind) > limit * len(pairing.exchanges):
        yield gap(len(blind), len(pairing.exchanges), None)
        return
    skills = _by_skill(pairing.exchanges)
    for skill, own in _by_skill(blind).items():
        if len(own) < max(_FEWEST_TASKS, len(skills[skill]) / 2):
            continue
        if cause is Cause.BASE_EMPTY or _right_with_room(len(own), skills[skill]) >= FEWEST_HELD:
            yield gap(len(own), len(skills[skill]), skill)


def _right_with_room(cut: int, skill: Sequence[Exchange]) -> float:
    """How many cut replies might have been right. A control that seldom is when it does finish hides little."""
    scores = [exchange.base.score for exchange in skill if not exchange.base.unanswered]
    return cut * (1 + sum(scores)) / (1 + len(scores))


def _by_skill(exchanges: Sequence[Exchange]) -> dict[str, list[Exchange]]:
    skills = defaultdict(list)
    for exchange in exchanges:
        skills[exchange.model.skill].append(exchange)
    return skills
