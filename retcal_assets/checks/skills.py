"""Did each skill hold? A model can lose one and keep its total."""

from collections.abc import Iterator

from retcal_assets.checks.evidence import Evidence
from retcal_assets.checks.result import UNJUDGED, CheckResult, in_points
from retcal_assets.stats.skills import Skill
from retcal_assets.stats.tally import SKILL_CONFIDENCE
from retcal_assets.stats.verdict import Cause, Status

_REMARKS = {
    None: "",
    Cause.SKILL_LOST: ", a significant loss",
    Cause.FELL_WITH_THE_REST: ", and fell with the other skills",
    Cause.SEEMS_GONE: ": most of it seems gone, on too few tasks to be sure",
    Cause.MAY_HAVE_FALLEN: ": it may have fallen, on too few tasks to tell",
    Cause.TOO_FEW_TASKS: ": too few tasks to rule out a loss of {margin} points",
    Cause.TOO_SMALL: ": too little to judge",
}
_STATUS: dict[Cause | None, Status] = {None: "pass", Cause.SKILL_LOST: "fail"}


def check(evidence: Evidence) -> Iterator[CheckResult]:
    judgement = evidence.judgement
    for name, skill in judgement.skills.items():
        cause = judgement.skill_causes.get(name)
        # Where the whole model broke, most skills fall with it, and blaming each would hide the real fault.
        if cause is Cause.SKILL_LOST and name not in judgement.standing_out and _fails_anyway(evidence):
            cause = Cause.FELL_WITH_THE_REST
        decides = judgement.rule.fail_on_skill_loss and cause not in (*UNJUDGED, Cause.FELL_WITH_THE_REST)
        figures = in_points(skill.differences)
        bounds = judgement.skill_bounds.get(name)
        if bounds:
            figures = figures._replace(low=100 * bounds[0], high=100 * bounds[1])
        yield CheckResult(
            name=name,
            kind="skill",
            verdict=_STATUS.get(cause, "undecided"),
            reason=_reason(skill, cause, evidence.base),
            advisory=not decides,
            cause=cause,
            confidence=SKILL_CONFIDENCE if bounds else 95,
            **figures._asdict(),
        )


def _fails_anyway(evidence: Evidence) -> bool:
    judgement = evidence.judgement
    if judgement.total.verdict == "fail":
        return True
    return bool(judgement.binding_health(Cause.RISEN) or evidence.broken_files)


def _reason(skill: Skill, cause: Cause | None, base: str) -> str:
    tasks = skill.differences.tasks
    if cause is Cause.BASE_SCORES_NOTHING:
        return f"{base} scores nothing on its {tasks} tasks, so there was nothing to lose."
    remark = _REMARKS[cause].format(margin=skill.margin)
    return f"It scores {skill.kept:.4g} of {tasks}, against {skill.held:.4g}{remark}."
