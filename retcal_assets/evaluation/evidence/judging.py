"""Handing the cells that exist to the statistical rule."""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace
from fractions import Fraction

from retcal_assets.checks.replies import Exchange, Place
from retcal_assets.errors import RetcalError
from retcal_assets.evaluation.evidence.pairing import Pairing, pair
from retcal_assets.evaluation.plans.plan import Plan, require_unchanged
from retcal_assets.evaluation.running.cells import unfinished
from retcal_assets.scoring.health import CHECKS
from retcal_assets.stats.judgement import Judgement, judge
from retcal_assets.stats.pairs import Differences, PairedScreen
from retcal_assets.store.catalog import Catalog


def pair_so_far(catalog: Catalog, plan: Plan, control: str) -> Pairing:
    """Fresh screens count in order, up to the first that either arm lacks."""
    require_unchanged(catalog, plan)
    arm, names = plan.arm.name, plan.screens
    if not plan.retrospective:
        lacking = {*unfinished(catalog, arm, names), *unfinished(catalog, control, names)}
        names = names[: min(map(names.index, lacking), default=len(names))]
    pairing = pair(catalog, arm, control, [catalog.screens[name] for name in names])
    if pairing.refusals:
        raise RetcalError(pairing.refusals[0])
    return pairing


def judge_pairing(plan: Plan, pairing: Pairing, without: Collection[Place] = ()) -> Judgement:
    screens, rule = _with_details(pairing, plan, without), plan.rule
    if screens:
        # The band is a share of a screen, so it shrinks where repeated or doubtful tasks are left out.
        kept = Fraction(sum(screen.size for screen in screens), plan.size * len(screens))
        rule = replace(rule, band=rule.band * kept)
    return judge(rule, screens, stored=plan.retrospective, doomed=plan.doomed)


def _with_details(pairing: Pairing, plan: Plan, without: Collection[Place]) -> list[PairedScreen]:
    """The screens, with what only a gate asks of them: the control's score on each skill, and health."""
    screens = {screen.screen: screen for screen in pairing.screens(plan.grading, without)}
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
        scores = theirs.grading.values(plan.grading)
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
        misbehaved.update(exchange.base.flags)
    screen.misbehaved = misbehaved
