"""Judging an attempt on the cells that exist."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction

from retcal_assets.errors import RetcalError
from retcal_assets.evaluation.evidence.differences import Place
from retcal_assets.evaluation.evidence.doubts import Doubt, doubts
from retcal_assets.evaluation.evidence.pairing import Pairing, pair
from retcal_assets.evaluation.evidence.replies import Exchange
from retcal_assets.evaluation.evidence.shortfalls import missing_subjects
from retcal_assets.evaluation.file_checks import file_checks
from retcal_assets.evaluation.gaps import Gap, misread_answers, same_replies, unanswered_tasks
from retcal_assets.evaluation.plans.plan import Attempt, require_unchanged
from retcal_assets.evaluation.running.cells import Work, unfinished
from retcal_assets.evaluation.verdicts.checks import binding_verdicts
from retcal_assets.scoring.health import CHECKS
from retcal_assets.stats.judgement import Judgement, judge
from retcal_assets.stats.pairs import Differences, PairedScreen
from retcal_assets.stats.verdict import Verdict, worst
from retcal_assets.store.catalog import Catalog

_MOST_GAPS_TOLD = 3


@dataclass(frozen=True)
class Decision:
    """On one benchmark against one control: what the scores say, and what they could not have shown."""

    pairing: Pairing
    judgement: Judgement
    gaps: Sequence[Gap]

    @property
    def binding_gaps(self) -> list[Gap]:
        if self.judgement.verdict == "fail":
            return [gap for gap in self.gaps if gap.undoes_a_fail]
        return [gap for gap in self.gaps if gap.skill not in self.judgement.rule.advisory]

    @property
    def verdict(self) -> Verdict:
        return "undecided" if self.binding_gaps else self.judgement.verdict

    @property
    def reason(self) -> str:
        told = self.binding_gaps[:_MOST_GAPS_TOLD]
        reasons = [f"{gap.skill}: {gap.reason}" if gap.skill else gap.reason for gap in told]
        return " ".join(reasons) or self.judgement.reason

    @property
    def tasks_needed(self) -> int | None:
        return None if self.binding_gaps else self.judgement.tasks_needed


def next_look(catalog: Catalog, attempts: Sequence[Attempt]) -> Work:
    """The cells that these attempts need before they can be judged again. None, once they can be settled."""
    work: dict[str, set[str]] = {}
    for attempt in attempts:
        for control in attempt.controls:
            judgement = _judge(attempt, _pair(catalog, attempt, control.name))
            if judgement.more:
                screens = attempt.screens[: judgement.used + judgement.more]
                for arm in (attempt.arm.name, control.name):
                    work.setdefault(arm, set()).update(unfinished(catalog, arm, screens))
    return {arm: sorted(screens) for arm, screens in sorted(work.items()) if screens}


def decide(catalog: Catalog, attempt: Attempt, control: str) -> Decision:
    pairing = _pair(catalog, attempt, control)
    judgement = _judge(attempt, pairing)
    if not attempt.retrospective:
        pairing = replace(pairing, cells=pairing.cells[: judgement.used])
    if judgement.more or not pairing.cells:
        return Decision(pairing, judgement, [])
    gaps = [
        *same_replies(pairing),
        *missing_subjects(pairing),
        *misread_answers(attempt, pairing),
        *_overturning(attempt, pairing, judgement.verdict),
        *unanswered_tasks(attempt, pairing),
    ]
    return Decision(pairing, judgement, gaps)


def verdict_now(catalog: Catalog, attempt: Attempt) -> Verdict | None:
    """What today's rules and grades make of an attempt. None if it lacks cells."""
    verdicts: list[Verdict] = []
    lacks_cells = False
    for control in attempt.controls:
        verdicts += binding_verdicts(file_checks(attempt, control.name))
        for part in attempt.parts():
            if not part.advisory:
                decision = decide(catalog, part, control.name)
                verdicts.append(decision.verdict)
                lacks_cells |= bool(decision.judgement.more)
    return None if lacks_cells and not attempt.doomed else worst(verdicts)


def _pair(catalog: Catalog, attempt: Attempt, control: str) -> Pairing:
    """Fresh screens count in order, up to the first that either arm lacks."""
    require_unchanged(catalog, attempt)
    arm, names = attempt.arm.name, attempt.screens
    if not attempt.retrospective:
        lacking = {*unfinished(catalog, arm, names), *unfinished(catalog, control, names)}
        names = names[: min(map(names.index, lacking), default=len(names))]
    pairing = pair(catalog, arm, control, [catalog.screens[name] for name in names])
    if pairing.refusals:
        raise RetcalError(pairing.refusals[0])
    return pairing


def _overturning(attempt: Attempt, pairing: Pairing, verdict: Verdict) -> Iterator[Gap]:
    """The doubts without whose tasks the verdict would be another."""
    found = [doubt for doubt in doubts(pairing, attempt.rule.published) if doubt.favours == verdict]
    lost = [doubt for doubt in found if doubt.lost_replies]
    for group in (lost, [doubt for doubt in found if not doubt.lost_replies]):
        without = _verdict_without(attempt, pairing, group, verdict) if group else verdict
        if without != verdict:
            reason = (
                f"{'; and '.join(doubt.reason for doubt in group)}. The verdict would be {verdict} "
                f"with those tasks and {without} without them."
            )
            yield Gap(group[0].cause, reason, undoes_a_fail=verdict == "fail")
            return


def _verdict_without(attempt: Attempt, pairing: Pairing, group: Sequence[Doubt], verdict: Verdict) -> Verdict:
    tasks = set().union(*(doubt.tasks for doubt in group))
    # No further screen is drawn for this, so those that there are all count, as stored ones do.
    without = _judge(attempt.model_copy(update={"retrospective": True}), pairing, tasks)
    if without.verdict != "undecided" or (attempt.retrospective and group[0].lost_replies):
        return without.verdict
    # Any gate that only just decided is undecided on fewer tasks. What matters is a loss beyond the limit.
    screens = pairing.screens(attempt.grading, tasks)
    loss = -sum(screen.delta for screen in screens)
    beyond = not screens or loss > attempt.allowed_share * sum(screen.size for screen in screens)
    return "undecided" if beyond else verdict


def _judge(attempt: Attempt, pairing: Pairing, without: Collection[Place] = ()) -> Judgement:
    screens, rule = _with_details(pairing, attempt, without), attempt.rule
    if screens:
        # The band is a share of a screen, so it shrinks where repeated or doubtful tasks are left out.
        kept = Fraction(sum(screen.size for screen in screens), attempt.size * len(screens))
        rule = replace(rule, band=rule.band * kept)
    return judge(rule, screens, stored=attempt.retrospective, doomed=attempt.doomed)


def _with_details(pairing: Pairing, attempt: Attempt, without: Collection[Place]) -> list[PairedScreen]:
    """The screens, with what only a gate asks of them: the control's score on each skill, and health."""
    screens = {screen.screen: screen for screen in pairing.screens(attempt.grading, without)}
    left_out = {*without, *pairing.repeats}
    exchanges = defaultdict(list)
    for exchange in pairing.exchanges:
        if exchange.place not in left_out:
            exchanges[exchange.place[0]].append(exchange)
    for stored, _, theirs in pairing.cells:
        screen = screens.get(stored.screen)
        if not screen or not screen.skills or not theirs.grading:
            continue
        held = defaultdict[str, float](int)
        scores = theirs.grading.values(attempt.grading)
        for index, skill in enumerate(stored.skills or ()):
            if (stored.screen, index) not in left_out:
                held[skill] += scores[index]
        screen.held = held
        if exchanges[stored.screen]:
            _add_health(screen, exchanges[stored.screen])
    return list(screens.values())


def _add_health(screen: PairedScreen, exchanges: Sequence[Exchange]) -> None:
    screen.health = {}
    for name in CHECKS:
        screen.health[name] = Differences.of([exchange.change(name) for exchange in exchanges])
    misbehaved = Counter[str]()
    for exchange in exchanges:
        misbehaved.update(exchange.theirs.flags)
    screen.misbehaved = misbehaved
