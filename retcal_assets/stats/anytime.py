"""The `anytime` protocol on fresh tasks: replay its steps in order, and say what the tally then shows."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from retcal_assets.stats.intervals import Interval
from retcal_assets.stats.judgement import Findings, Judgement, Outlook, conclude
from retcal_assets.stats.looks import Look
from retcal_assets.stats.pairs import PairedScreen, tidy
from retcal_assets.stats.rules import Rule
from retcal_assets.stats.tally import HEALTH_NAME, TOTAL_NAME, Step, Tally
from retcal_assets.stats.thresholds import exact
from retcal_assets.stats.verdict import Cause

METHOD = "betting"

FollowUps = Mapping[str, Sequence[PairedScreen]]
"""By skill, in order."""


def judge_anytime(rule: Rule, screens: Sequence[PairedScreen], follow_ups: FollowUps) -> Judgement:
    """Tasks that no step asked for, as another model's check may have drawn them, do not count."""
    tally = Tally(rule)
    while step := tally.next_step():
        if not _is_answered(step, tally, screens, follow_ups):
            return _waiting(tally, step)
        for _ in range(step.screens):
            tally.add_screen(screens[tally.screens])
        for skill, count in step.follow_ups.items():
            for _ in range(count):
                tally.add_follow_up(skill, follow_ups[skill][tally.follow_ups[skill]])
    return _final(tally, screens[: tally.screens])


def _is_answered(step: Step, tally: Tally, screens: Sequence[PairedScreen], follow_ups: FollowUps) -> bool:
    for skill, count in step.follow_ups.items():
        if tally.follow_ups[skill] + count > len(follow_ups.get(skill, ())):
            return False
    return tally.screens + step.screens <= len(screens)


def _waiting(tally: Tally, step: Step) -> Judgement:
    outlook = None
    if tally.screens:
        in_doubt = tally.in_doubt()
        settled = [name for name in (TOTAL_NAME, *tally.skills, HEALTH_NAME) if name not in in_doubt]
        points = -100 * tally.total.net_loss / tally.total.differences.tasks
        outlook = Outlook(tally.tasks, tally.tasks_left(), points, settled, in_doubt, tally.fails)
    return Judgement(
        "undecided",
        f"No verdict after {tally.tasks:,} tasks.",
        used=tally.screens,
        rule=tally.rule,
        more=step.screens,
        follow_ups=tally.follow_ups,
        more_follow_ups=step.follow_ups,
        outlook=outlook,
    )


def _final(tally: Tally, screens: Sequence[PairedScreen]) -> Judgement:
    size = screens[0].size
    look = Look(
        tally.rule,
        screens,
        several_looks=True,
        total=exact(tidy(tally.total.differences.total)),
        skills={name: skill.seen.differences for name, skill in tally.skills.items()},
        variance=None,
        by_spread=False,
        stands=tally.low.clears,
        sequence=Interval(size * tally.low.bound, size * tally.high.bound, METHOD),
    )
    findings = Findings(
        look,
        skills={name: skill.seen for name, skill in tally.skills.items()},
        lost=[name for name, skill in tally.skills.items() if skill.lost],
        skill_causes=_skill_causes(tally),
        symptoms=tally.symptoms,
        health_causes=tally.health_causes(),
    )
    bounds = {name: (skill.low.bound, skill.high.bound) for name, skill in tally.skills.items()}
    return replace(conclude(findings, stored=False), follow_ups=tally.follow_ups, skill_bounds=bounds)


def _skill_causes(tally: Tally) -> dict[str, Cause]:
    causes = {}
    for name, skill in tally.skills.items():
        if skill.lost:
            causes[name] = Cause.SKILL_LOST
        elif not skill.holds and tally.rule.binds(name) and not tally.fails:
            causes[name] = Cause.TOO_FEW_TASKS
        elif not skill.seen.held:
            causes[name] = Cause.BASE_SCORES_NOTHING
        elif not skill.holds:
            causes[name] = Cause.MAY_HAVE_FALLEN if skill.seen.net_loss > 0 else Cause.TOO_SMALL
    return causes
