"""The checks that rest on scores and replies: the total, each skill, and health."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

from retcal_assets.evaluation.decide import Decision
from retcal_assets.evaluation.evidence.replies import Exchange
from retcal_assets.evaluation.gaps import Gap
from retcal_assets.evaluation.verdicts.checks import UNJUDGED, Check, Figures, in_points
from retcal_assets.scoring import health
from retcal_assets.stats.health import LEAST_RISE
from retcal_assets.stats.judgement import Judgement
from retcal_assets.stats.mcnemar import ALPHA, p_value
from retcal_assets.stats.pairs import Differences
from retcal_assets.stats.skills import Skill
from retcal_assets.stats.verdict import Cause, Verdict

_OF_A_SKILL = {
    None: "",
    Cause.SKILL_LOST: ", a significant loss",
    Cause.FELL_WITH_THE_REST: ", and fell with the other skills",
    Cause.SEEMS_GONE: ": most of it seems gone, on too few tasks to be sure",
    Cause.MAY_HAVE_FALLEN: ": it may have fallen, on too few tasks to tell",
    Cause.TOO_SMALL: ": too little to judge",
}


def reply_checks(decision: Decision, figures: Figures, files_are_broken: bool) -> list[Check]:
    """The total comes first."""
    judgement, pairing = decision.judgement, decision.pairing
    total = judgement.total
    risen = Cause.RISEN in judgement.health_causes.values()
    another_fails = total.verdict == "fail" or risen or files_are_broken
    checks = [Check("total", "total", total.verdict, total.reason, False, *figures, cause=total.cause)]
    for name, skill in judgement.skills.items():
        checks.append(_skill_check(name, skill, judgement, pairing.control, another_fails))
    if pairing.exchanges and not judgement.more:
        checks += _health_checks(judgement, pairing.exchanges, pairing.control)
        checks.append(_length_check(pairing.exchanges, pairing.control))
    # The first gap is the most telling, so it has the last word.
    for gap in reversed(decision.gaps):
        checks = _with_gap(checks, gap)
    return checks


def under_policy(checks: Sequence[Check], benchmark: str | None, advisory: Collection[str]) -> list[Check]:
    """A benchmark's total takes its name. All of an advisory one's checks only report."""
    total, *rest = checks
    if benchmark:
        total = replace(total, name=benchmark, kind="benchmark")
    placed = []
    for check in (total, *rest):
        only_reports = check.advisory or benchmark in advisory or check.name in advisory
        placed.append(replace(check, benchmark=benchmark, advisory=only_reports))
    return placed


def _verdict_of(cause: Cause | None) -> Verdict:
    if cause is None:
        return "pass"
    return "fail" if cause in (Cause.SKILL_LOST, Cause.RISEN) else "undecided"


def _skill_check(name: str, skill: Skill, judgement: Judgement, control: str, another_fails: bool) -> Check:
    cause = judgement.skill_causes.get(name)
    if cause is Cause.SKILL_LOST and another_fails and name not in judgement.standing_out:
        cause = Cause.FELL_WITH_THE_REST
    tasks = skill.differences.tasks
    if cause is Cause.BASE_SCORES_NOTHING:
        reason = f"{control} scores nothing on its {tasks} tasks, so there was nothing to lose."
    else:
        reason = f"It scores {skill.kept:.4g} of {tasks}, against {skill.held:.4g}{_OF_A_SKILL[cause]}."
    advisory = not judgement.rule.fail_on_skill_loss or cause in (*UNJUDGED, Cause.FELL_WITH_THE_REST)
    figures = in_points(skill.differences)
    return Check(name, "skill", _verdict_of(cause), reason, advisory, *figures, cause=cause)


def _health_checks(judgement: Judgement, exchanges: Sequence[Exchange], control: str) -> Iterator[Check]:
    for name, check in health.CHECKS.items():
        ours = sum(name in exchange.ours.flags for exchange in exchanges)
        theirs = sum(name in exchange.theirs.flags for exchange in exchanges)
        symptom = check.SYMPTOM
        if name == "thinking" and any(exchange.ours.skips_thinking for exchange in exchanges):
            symptom = f"came without thinking, or {symptom}"
        reason = f"{ours} of {len(exchanges)} replies {symptom}, against {theirs} for {control}."
        cause = judgement.health_causes.get(name)
        if cause in (Cause.SEEMS_RISEN, Cause.MAY_HAVE_RISEN):
            reason += " On so few replies, that may be chance."
        figures = _rise(name, exchanges)
        yield Check(name, "health", _verdict_of(cause), reason, cause in UNJUDGED, *figures, cause=cause)


def _length_check(exchanges: Sequence[Exchange], control: str) -> Check:
    changes = Differences.of([exchange.change(health.LENGTH) for exchange in exchanges])
    reason = (
        f"{changes.lost} of {len(exchanges)} replies are over twice as long as those of {control}, "
        f"and {changes.gained} under half as long."
    )
    shifted = 100 * abs(changes.total) >= LEAST_RISE * changes.tasks and p_value(changes) <= ALPHA
    cause = Cause.RISEN if shifted else None
    figures = _rise(health.LENGTH, exchanges)
    return Check(health.LENGTH, "health", _verdict_of(cause), reason, True, *figures, cause=cause)


def _rise(check: str, exchanges: Sequence[Exchange]) -> Figures:
    return in_points(Differences.of([-exchange.change(check) for exchange in exchanges]))


def _with_gap(checks: Sequence[Check], gap: Gap) -> list[Check]:
    """What a gap concerns is undecided, unless it fails all the same."""
    kind, name = ("skill", gap.skill) if gap.skill else ("total", "total")
    found = list(checks)
    if not any((check.kind, check.name) == (kind, name) for check in found):
        found.append(Check(name, kind, "undecided", gap.reason))
    for index, check in enumerate(found):
        failed = check.verdict == "fail"
        concerned = (check.kind, check.name) == (kind, name)
        if concerned and (gap.undoes_a_fail or not failed):
            found[index] = replace(
                check, verdict="undecided", reason=gap.reason, cause=gap.cause, advisory=False
            )
        elif failed and gap.undoes_a_fail:
            found[index] = replace(check, verdict="undecided", reason=gap.reason, cause=gap.cause)
    return found
