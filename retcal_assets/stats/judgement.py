"""One arm's verdict against one control: the looks in order, and what the total, skills and health say at the last."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from retcal_assets.names import counted, listing
from retcal_assets.stats.health import Symptom, judge_health, pooled_symptoms
from retcal_assets.stats.looks import Look, take_look
from retcal_assets.stats.measures import Change
from retcal_assets.stats.pairs import PairedScreen
from retcal_assets.stats.rules import Rule, looks, protocol_screens
from retcal_assets.stats.skills import Skill, lost_skills, skill_causes, stands_out, with_control_scores
from retcal_assets.stats.total import Total, judge_total
from retcal_assets.stats.verdict import Cause, Status


@dataclass(frozen=True)
class Outlook:
    """Where an unfinished check stands, for whoever waits."""

    tasks: int
    tasks_left: int
    """A forecast."""
    points: float
    settled: Sequence[str]
    in_doubt: Sequence[str]
    fails: bool
    """The tasks that are left only serve to name the cause."""


@dataclass(frozen=True)
class Judgement:
    verdict: Status
    reason: str
    used: int
    """How many of the given screens, from the first, the verdict rests on."""
    rule: Rule
    """As it applied: the pair's own noise may have replaced the calibration's."""
    more: int = 0
    """Screens to draw before judging again."""
    follow_ups: Mapping[str, int] = field(default_factory=dict)
    more_follow_ups: Mapping[str, int] = field(default_factory=dict)
    """By skill, as `used` and `more`: small screens of that skill alone."""
    outlook: Outlook | None = None
    measured: float | None = None
    """The change, in tasks per screen as the interval is, where it does not follow from the scores."""
    low: float | None = None
    high: float | None = None
    interval_method: str | None = None
    """A final verdict's 95% interval. Where the gate could stop early it is wider than `compare`'s."""
    total: Total = Total("undecided", "It could not be run.", Cause.NOT_RUN)  # noqa: RUF009
    """What the total alone says. `verdict` also takes in the rest."""
    skills: Mapping[str, Skill] = field(default_factory=dict)
    skill_causes: Mapping[str, Cause] = field(default_factory=dict)
    """For those that do not hold. They count only under `fail_on_skill_loss`."""
    skill_bounds: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    """Each skill's confidence sequence, as a share of its tasks. Empty where the usual interval holds."""
    standing_out: Sequence[str] = ()
    symptoms: Mapping[str, Symptom] = field(default_factory=dict)
    health_causes: Mapping[str, Cause] = field(default_factory=dict)

    @property
    def is_final(self) -> bool:
        return not self.more and not self.more_follow_ups

    @property
    def tasks_needed(self) -> int | None:
        return self.total.tasks_needed if self.verdict == "undecided" else None

    def binding_skills(self, cause: Cause) -> list[str]:
        found = [name for name, own in self.skill_causes.items() if own is cause]
        return [name for name in found if self.rule.binds(name)]

    def binding_health(self, cause: Cause) -> list[str]:
        found = [name for name, own in self.health_causes.items() if own is cause]
        return [name for name in found if name not in self.rule.advisory]


@dataclass(frozen=True)
class Findings:
    """All that one look finds."""

    look: Look
    skills: Mapping[str, Skill]
    lost: Sequence[str]
    skill_causes: Mapping[str, Cause]
    symptoms: Mapping[str, Symptom]
    health_causes: Mapping[str, Cause]


def judge(rule: Rule, screens: Sequence[PairedScreen], *, stored: bool, doomed: bool = False) -> Judgement:
    """Replay the protocol's looks in order, so that screens drawn after a verdict stood cannot change it.

    `doomed`: the arm fails whatever it scores, so the first look is the last.
    """
    if stored and not screens:
        return Judgement("undecided", "There is no screen to judge.", 0, rule)
    counts = looks(rule, len(screens) if stored else None)
    for count in counts:
        more = count - len(screens)
        if more > 0:
            reason = f"No verdict after {counted(len(screens), 'screen')}: {rule.protocol} draws {more} more."
            return Judgement("undecided", reason, len(screens), rule, more)
        findings = _find(take_look(rule, screens[:count], stored, several_looks=len(counts) > 1))
        if doomed or _fails(findings) or _is_clear(findings):
            break
    return conclude(findings, stored)


def judge_measured(rule: Rule, screen: PairedScreen, total: Total, change: Change | None) -> Judgement:
    """Where the total is no share of right answers. There are no skills then, and health is judged as ever."""
    symptoms = pooled_symptoms([screen])
    judged = Judgement(
        total.verdict,
        total.reason,
        used=1,
        rule=rule,
        total=total,
        symptoms=symptoms,
        health_causes=judge_health(symptoms, several_looks=False, benchmarks=rule.benchmarks or 1),
    )
    if change:
        delta, low, high = (points * screen.size / 100 for points in change)
        judged = replace(judged, measured=delta, low=low, high=high, interval_method="paired_t")
    return _with_health(judged)


def conclude(findings: Findings, stored: bool) -> Judgement:
    return _with_health(_with_skills(_of_total(findings, stored)))


def _find(look: Look) -> Findings:
    skills = with_control_scores(look.skills, look.screens)
    symptoms = pooled_symptoms(look.screens)
    health_causes = judge_health(symptoms, look.several_looks, look.rule.benchmarks or 1)
    lost = lost_skills(skills, look.rule)
    return Findings(look, skills, lost, _skill_causes(look, skills, lost), symptoms, health_causes)


def _fails(findings: Findings) -> bool:
    rule = findings.look.rule
    risen = {name for name, cause in findings.health_causes.items() if cause is Cause.RISEN}
    lost = [name for name in findings.lost if rule.binds(name)]
    return bool(risen - rule.advisory or lost or findings.look.fails)


def _is_clear(findings: Findings) -> bool:
    """A total that passes says nothing of one skill, or of a fault in one reply of ten."""
    look, rule = findings.look, findings.look.rule
    if not look.stands or look.share_in_doubt:
        return False
    for name, symptom in findings.symptoms.items():
        if symptom.worth_another_look and name not in rule.advisory:
            return False
    return all(skill.cleared for name, skill in findings.skills.items() if rule.binds(name))


def _of_total(findings: Findings, stored: bool) -> Judgement:
    look, rule = findings.look, findings.look.rule
    total = judge_total(look, stored)
    standing_out = [
        name for name in findings.lost if name in rule.safeguards or stands_out(name, findings.skills)
    ]
    # Where the total fails, most skills fall with it, and naming them all would say nothing.
    named = standing_out if total.verdict == "fail" else findings.lost
    reason = total.reason
    if named:
        reason += f" Skills with a significant loss: {', '.join(named)}."
    if total.verdict == "pass" and rule.fail_on_skill_loss and look.skills is None:
        reason += " There are only totals, so single skills could not be checked."
    low, high, method = look.interval or (None, None, None)
    return Judgement(
        total.verdict,
        reason,
        used=len(look.screens),
        rule=rule,
        low=low,
        high=high,
        interval_method=method,
        total=total,
        skills=findings.skills,
        skill_causes=findings.skill_causes,
        standing_out=standing_out,
        symptoms=findings.symptoms,
        health_causes=findings.health_causes,
    )


def _skill_causes(look: Look, skills: Mapping[str, Skill], lost: Sequence[str]) -> dict[str, Cause]:
    rule = look.rule
    causes = skill_causes(skills, lost, rule)
    # A protocol of so many screens fails nothing on fewer.
    if rule.fail_on_skill_loss and len(look.screens) < (protocol_screens(rule.protocol) or 0):
        causes |= dict.fromkeys(lost, Cause.SEEMS_GONE)
    return causes


def _with_skills(judged: Judgement) -> Judgement:
    if judged.verdict == "fail":
        return judged
    if judged.binding_skills(Cause.SKILL_LOST):
        return replace(judged, verdict="fail", reason=f"{judged.reason} A lost skill fails.")
    gone = judged.binding_skills(Cause.SEEMS_GONE)
    if gone:
        reason = f"{judged.reason} But most of {', '.join(gone)} seems gone."
        return replace(judged, verdict="undecided", reason=reason)
    still_open = judged.binding_skills(Cause.TOO_FEW_TASKS)
    if still_open:
        reason = f"{judged.reason} Too few tasks to rule out that a skill is lost: {listing(still_open)}."
        return replace(judged, verdict="undecided", reason=reason)
    return judged


def _with_health(judged: Judgement) -> Judgement:
    risen = judged.binding_health(Cause.RISEN)
    if risen:
        reason = f"Health checks that fail: {', '.join(risen)}. {judged.reason}"
        return replace(judged, verdict="fail", reason=reason)
    doubtful = judged.binding_health(Cause.SEEMS_RISEN)
    if doubtful and judged.verdict != "fail":
        reason = f"{judged.reason} But more replies seem to misbehave: {', '.join(doubtful)}."
        return replace(judged, verdict="undecided", reason=reason)
    return judged
