"""Judging an attempt on the cells that exist."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace
from fractions import Fraction

from retcal_assets.errors import RetcalError
from retcal_assets.scoring.health import CHECKS
from retcal_assets.stats.judgement import Judgement, judge, worst
from retcal_assets.stats.pairs import Differences, PairedScreen
from retcal_assets.store.catalog import Catalog
from retcal_assets.study.cells import Work, unfinished
from retcal_assets.study.differences import Place
from retcal_assets.study.gate.attempts import Attempt, require_unchanged
from retcal_assets.study.gate.doubts import doubts
from retcal_assets.study.pairing import Pairing, identical_notice, pair


def next_look(catalog: Catalog, attempts: Sequence[Attempt]) -> Work:
    """The cells that these attempts need before they can be judged again. None, once they can be settled."""
    work: dict[str, set[str]] = {}
    for attempt in attempts:
        for control in attempt.controls:
            _, judgement = decide(catalog, attempt, control.name)
            if judgement.more:
                screens = attempt.screens[: judgement.used + judgement.more]
                for arm in (attempt.arm.name, control.name):
                    work.setdefault(arm, set()).update(unfinished(catalog, arm, screens))
    return {arm: sorted(screens) for arm, screens in sorted(work.items()) if screens}


def decide(catalog: Catalog, attempt: Attempt, control: str) -> tuple[Pairing, Judgement]:
    """The verdict against one control, and the cells that it rests on."""
    require_unchanged(catalog, attempt)
    arm, names = attempt.arm.name, attempt.screens
    if not attempt.retrospective:
        lacking = {*unfinished(catalog, arm, names), *unfinished(catalog, control, names)}
        names = names[: min(map(names.index, lacking), default=len(names))]
    pairing = pair(catalog, arm, control, [catalog.screens[name] for name in names])
    if pairing.refusals:
        raise RetcalError(pairing.refusals[0])
    judgement = _judge(attempt, pairing)
    if not attempt.retrospective:
        return replace(pairing, cells=pairing.cells[: judgement.used]), judgement
    reason = identical_notice(arm, control) if pairing.suspiciously_identical else None
    if not reason and (found := [doubt for doubt in doubts(pairing) if doubt.favours == judgement.verdict]):
        without = _judge(attempt, pairing, set().union(*(doubt.tasks for doubt in found)))
        if without.verdict != judgement.verdict:
            reason = (
                f"{'; and '.join(doubt.cause for doubt in found)}. The verdict would be {judgement.verdict} "
                f"with those tasks and {without.verdict} without them. Run the evaluation again."
            )
    if reason:
        judgement = replace(judgement, verdict="undecided", reason=reason, tasks_needed=None, doubted=True)
    return pairing, judgement


def _judge(attempt: Attempt, pairing: Pairing, without: Collection[Place] = ()) -> Judgement:
    screens, rule = _with_details(pairing, attempt, without), attempt.rule
    if screens:
        # The band is a share of a screen, so it shrinks where repeated or doubtful tasks are left out.
        kept = Fraction(sum(screen.size for screen in screens), attempt.size * len(screens))
        rule = replace(rule, band=rule.band * kept)
    return judge(
        rule, screens, stored=attempt.retrospective, doomed=any(map(attempt.broken, attempt.differences))
    )


def _with_details(pairing: Pairing, attempt: Attempt, without: Collection[Place]) -> list[PairedScreen]:
    """The screens, with what only a gate asks of them: the control's score on each skill, and health."""
    screens = {screen.screen: screen for screen in pairing.screens(attempt.grading, without)}
    left_out, exchanges = {*without, *pairing.repeats}, defaultdict(list)
    for exchange in pairing.exchanges:
        if exchange.place not in left_out:
            exchanges[exchange.place[0]].append(exchange)
    for stored, _, theirs in pairing.cells:
        if (screen := screens.get(stored.screen)) and screen.skills and theirs.grading:
            screen.held = held = defaultdict[str, float](int)
            for index, (skill, score) in enumerate(
                zip(stored.skills or (), theirs.grading.values(attempt.grading), strict=True)
            ):
                held[skill] += score * ((stored.screen, index) not in left_out)
            if own := exchanges[stored.screen]:
                screen.health = {name: Differences.of([each.change(name) for each in own]) for name in CHECKS}
    return list(screens.values())


def verdict_now(catalog: Catalog, attempt: Attempt) -> str | None:
    """What today's rules and grades make of an attempt. None if it lacks cells."""
    binding = [part for part in attempt.parts() if not part.advisory]
    judgements = [decide(catalog, part, control.name)[1] for part in binding for control in attempt.controls]
    if any(map(attempt.broken, attempt.differences)):
        return "fail"
    return None if any(one.more for one in judgements) else worst(one.verdict for one in judgements)
