"""Handing the cells that exist to the statistical rule."""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace
from fractions import Fraction
from functools import partial
from itertools import count, takewhile

from retcal_assets.checks.replies import Exchange, Place
from retcal_assets.errors import RetcalError
from retcal_assets.evaluation.evidence.measures import measured_total
from retcal_assets.evaluation.evidence.pairing import Pairing, pair
from retcal_assets.evaluation.plans.plan import Plan, require_unchanged
from retcal_assets.evaluation.running.cells import unfinished
from retcal_assets.scoring.health import CHECKS
from retcal_assets.stats.anytime import FollowUps, judge_anytime
from retcal_assets.stats.judgement import Judgement, judge, judge_measured
from retcal_assets.stats.pairs import Differences, PairedScreen
from retcal_assets.stats.total import Total
from retcal_assets.stats.verdict import Cause
from retcal_assets.store.catalog import Catalog

_NOT_ASKED = Total("undecided", "No task was asked, since its files are broken.", Cause.NOT_RUN)


def pair_so_far(catalog: Catalog, plan: Plan, control: str) -> Pairing:
    """Fresh screens count in order, up to the first that either arm lacks, and so do each skill's follow-ups."""
    require_unchanged(catalog, plan)
    arm, names = plan.arm.name, plan.screens

    def is_answered(screen: str) -> bool:
        return not unfinished(catalog, arm, [screen]) and not unfinished(catalog, control, [screen])

    if not plan.retrospective:
        names = list(takewhile(is_answered, names))
    if names and plan.follow_up_size:
        for skill in catalog.screens[names[0]].skill_masks:
            names += takewhile(is_answered, map(partial(plan.follow_up, skill), count()))
    pairing = pair(catalog, arm, control, [catalog.screens[name] for name in names])
    if pairing.refusals:
        raise RetcalError(pairing.refusals[0])
    if plan.judging and plan.measure == "score":
        pairing.unmarked = {(names[0], index) for index in plan.judging.unread}
    return pairing


def judge_pairing(plan: Plan, pairing: Pairing, without: Collection[Place] = ()) -> Judgement:
    rule = plan.rule
    if plan.on_files_alone:
        return Judgement("undecided", _NOT_ASKED.reason, 0, rule, total=_NOT_ASKED)
    screens = pairing.screens(plan.grading, without)
    follow_ups = pairing.follow_ups(plan.grading)
    _add_details([*screens, *follow_ups], pairing, plan, without)
    if plan.measure != "score" and screens:
        return judge_measured(rule, screens[0], *measured_total(plan, pairing))
    if rule.anytime and not plan.retrospective:
        return judge_anytime(rule, screens, _by_skill(follow_ups))
    if screens:
        # The band is a share of a screen, so it shrinks where repeated or doubtful tasks are left out.
        kept = Fraction(sum(screen.size for screen in screens), plan.size * len(screens))
        rule = replace(rule, band=rule.band * kept)
    return judge(rule, screens, stored=plan.retrospective, doomed=plan.doomed)


def _by_skill(follow_ups: Sequence[PairedScreen]) -> FollowUps:
    by_skill = defaultdict(list)
    for screen in follow_ups:
        for skill in screen.skills or ():
            by_skill[skill].append(screen)
    return by_skill


def _add_details(
    paired: Sequence[PairedScreen], pairing: Pairing, plan: Plan, without: Collection[Place]
) -> None:
    """What only a gate asks of its screens: the control's score on each skill, and health."""
    screens = {screen.screen: screen for screen in paired}
    left_out = {*without, *pairing.repeats, *pairing.unmarked}
    exchanges = defaultdict(list)
    for exchange in pairing.exchanges:
        if exchange.place not in left_out:
            exchanges[exchange.place[0]].append(exchange)
    for stored, _, theirs in pairing.cells:
        screen = screens.get(stored.screen)
        if not screen or not screen.skills or not theirs.grading:
            continue
        held = defaultdict[str, float](int)
        scores = theirs.grading.values(plan.grading)
        for index, skill in enumerate(stored.skills or ()):
            if (stored.screen, index) not in left_out:
                held[skill] += scores[index]
        screen.held = held
        if exchanges[stored.screen]:
            _add_health(screen, exchanges[stored.screen])


def _add_health(screen: PairedScreen, exchanges: Sequence[Exchange]) -> None:
    screen.health = {}
    screen.worse_in = {}
    for name in CHECKS:
        changes = [exchange.change(name) for exchange in exchanges]
        worse = [exchange for exchange, change in zip(exchanges, changes, strict=True) if change < 0]
        screen.health[name] = Differences.of(changes)
        screen.worse_in[name] = Counter(exchange.model.skill for exchange in worse)
    misbehaved = Counter[str]()
    for exchange in exchanges:
        misbehaved.update(exchange.base.flags)
    screen.misbehaved = misbehaved
