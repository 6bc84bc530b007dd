"""One arm's verdict against one control, with its reason in words."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from fractions import Fraction
from statistics import fmean
from typing import Literal

from retcal_assets.errors import RetcalError
from retcal_assets.stats.health import may_have_risen, risen
from retcal_assets.stats.intervals import TAIL, Interval, delta_interval, spread_exceeds
from retcal_assets.stats.mcnemar import skill_alerts
from retcal_assets.stats.pairs import Differences, PairedScreen, tidy
from retcal_assets.stats.rules import (
    SEQUENTIAL_MOST,
    TOTALS_FEWEST,
    Rule,
    looks,
    protocol_screens,
    stands,
    totals_screens,
)
from retcal_assets.stats.skills import Skill, gross_losses, stands_out
from retcal_assets.stats.thresholds import exact
from retcal_assets.stats.tolerance import decides, from_one_total, tasks_to_decide
from retcal_assets.stats.variance import (
    flip_variance,
    pooled_by_name,
    pooled_skills,
    sample_variance,
    screens_for,
)

Verdict = Literal["pass", "fail", "undecided"]
_SEVERITY: tuple[Verdict, ...] = ("pass", "undecided", "fail")

# Fresh tasks are independent draws, so it takes far more to doubt their flips than those of stored screens.
_FRESH_EXCESS_TAIL = 0.0001


@dataclass(frozen=True)
class Judgement:
    verdict: Verdict
    reason: str
    used: int
    """How many of the given screens, from the first, the verdict rests on."""
    rule: Rule
    """As it applied: the pair's own noise may have replaced the calibration's."""
    more: int = 0
    """Screens to draw before judging again. Zero means that the verdict is final."""
    tasks_needed: int | None = None
    """The tasks in all that would settle a final `undecided`, where more tasks would."""
    low: float | None = None
    high: float | None = None
    interval_method: str | None = None
    """A final verdict's 95% interval. Where the gate could stop early it is wider than `compare`'s."""
    total: tuple[Verdict, str] = ("undecided", "")
    """What the total alone says. `verdict` also takes in the rest."""
    skills: Mapping[str, Skill] = field(default_factory=dict)
    skill_verdicts: Mapping[str, Verdict] = field(default_factory=dict)
    """Those other than a pass. They count only under `fail_on_skill_loss`."""
    standing_out: Sequence[str] = ()
    risen: Sequence[str] = ()
    """The health checks that fail."""
    doubted: bool = False
    """Whether it is undecided because the replies may not be the models' own."""


@dataclass(frozen=True)
class _Look:
    rule: Rule
    screens: Sequence[PairedScreen]
    total: Fraction
    skills: Mapping[str, Differences] | None
    variance: Fraction | None
    """From the flips. None if there are only totals, or if the deltas show more noise than the flips."""
    by_spread: bool
    """Whether the deltas' own spread is taken as the noise."""
    stands: bool
    interval: Interval | None = None
    """Under a tolerance, which it is held against."""

    @property
    def allowed(self) -> float:
        """The tolerance, in tasks per screen."""
        return (self.rule.tolerance or 0) * fmean(screen.size for screen in self.screens) / 100


def judge(rule: Rule, screens: Sequence[PairedScreen], *, stored: bool, doomed: bool = False) -> Judgement:
    """Replay the protocol's looks in order, so that screens drawn after a verdict stood cannot change it.

    `doomed`: the arm fails whatever it scores, so the first look is the last.
    """
    if stored and not screens:
        return Judgement("undecided", "There is no screen to judge.", 0, rule)
    counts = looks(rule, len(screens) if stored else None)
    for count in counts:
        if (more := count - len(screens)) > 0:
            reason = f"No verdict after {_count(len(screens))}: {rule.protocol} draws {more} more."
            return Judgement("undecided", reason, len(screens), rule, more)
        look = _look(rule, screens[:count], TAIL if stored else _FRESH_EXCESS_TAIL)
        if rule.tolerance is not None:
            limits = _interval(look, len(counts) > 1) or from_one_total(screens[0])
            look = replace(look, interval=limits, stands=decides(limits, look.allowed))
        skills, health = _skills(look), pooled_by_name(screen.health for screen in look.screens)
        sick = risen(health, len(counts) > 1, rule.benchmarks or 1)
        alerts = (
            gross_losses(skills, rule.benchmarks)
            if rule.benchmarks
            else skill_alerts(look.skills or {})
            if skills
            else []
        )
        binding = {name: skills[name] for name in skills.keys() - rule.advisory if rule.fail_on_skill_loss}
        fails = doomed or set(sick) - rule.advisory or binding.keys() & alerts or _total_fails(look)
        # A total that passes says nothing of one skill, or of a fault in one reply of ten.
        in_doubt = any(may_have_risen(health[name]) for name in health.keys() - rule.advisory)
        if fails or (look.stands and not in_doubt and all(skill.cleared for skill in binding.values())):
            break
    interval = look.interval or _interval(look, len(counts) > 1)
    if rule.tolerance is None and decides(interval, float(rule.band)) and _interval_decides(look, stored):
        look = replace(look, stands=True)
    standing_out = [name for name in alerts if stands_out(name, skills)]
    named = standing_out if _total_fails(look) else alerts
    verdict, reason, needed = (
        _conclude(look, interval, named) if rule.tolerance is None else _by_interval(look)
    )
    total = verdict, reason
    # Among a benchmark's many small skills, one will seem gone by chance.
    gone = [name for name in skills if skills[name].seems_gone and name not in alerts and not rule.benchmarks]
    enough = count >= (protocol_screens(rule.protocol) or 0)
    if verdict != "fail" and enough and (lost := [name for name in alerts if name in binding]):
        cause = f"Skills with a significant loss: {', '.join(lost)}. " * (rule.tolerance is not None)
        verdict, reason, needed = "fail", f"{reason} {cause}With fail_on_skill_loss, that fails.", None
    elif verdict != "fail" and (doubtful := [name for name in gone if name in binding]):
        verdict, reason = "undecided", f"{reason} But most of {', '.join(doubtful)} seems gone."
    if failing := [name for name in sick if name not in rule.advisory]:
        verdict, reason, needed = "fail", f"Health checks that fail: {', '.join(failing)}. {reason}", None
    skill_verdicts: dict[str, Verdict] = dict.fromkeys(gone, "undecided")
    skill_verdicts |= dict.fromkeys(alerts, "fail" if enough or not binding else "undecided")
    low, high, method = interval or (None, None, None)
    details = total, skills, skill_verdicts, standing_out, sick
    return Judgement(verdict, reason, count, look.rule, 0, needed, low, high, method, *details)


def worst(verdicts: Iterable[Verdict]) -> Verdict:
    """Fail outranks undecided, which outranks pass."""
    if not (given := list(verdicts)):
        raise RetcalError("A gate needs at least one arm and one control.")
    return max(given, key=_SEVERITY.index)


def _look(rule: Rule, screens: Sequence[PairedScreen], excess_tail: float) -> _Look:
    deltas, count = [screen.delta for screen in screens], len(screens)
    total, spread, skills = exact(tidy(sum(deltas))), sample_variance(deltas), pooled_skills(screens)
    variance = None if skills is None else flip_variance(skills.values(), count)
    # What the rule would assume: the flips' noise, or the most that the calibration's screens allow for.
    assumed = (rule.screens_needed or 0) * rule.band**2 / 4 if variance is None else max(variance, rule.band)
    by_spread = spread is not None and (not assumed or spread_exceeds(spread, assumed, count, excess_tail))
    if by_spread:
        rule, variance = replace(rule, screens_needed=screens_for(spread or Fraction(0), rule.band)), None
    enough = stands(rule, count, total, variance)
    if skills is not None and variance is None:
        enough &= count >= (rule.screens_needed or 0)
    return _Look(rule, screens, total, skills, variance, by_spread, enough)


def _skills(look: _Look) -> dict[str, Skill]:
    """None where there is only one. Without the control's scores, it is taken to have had every task."""
    if not look.skills or len(look.skills) < 2:
        return {}
    known = [screen.held for screen in look.screens if screen.held is not None]
    return {
        name: Skill(each, sum(held.get(name, 0) for held in known) if known else each.tasks - each.gained)
        for name, each in look.skills.items()
    }


def _total_fails(look: _Look) -> bool:
    if look.interval:
        return look.interval.high < -look.allowed
    return look.stands and look.total < -look.rule.band * len(look.screens)


def _interval(look: _Look, adaptive: bool) -> Interval | None:
    return delta_interval(look.screens, None if look.variance is None else look.skills, adaptive=adaptive)


def _by_interval(look: _Look) -> tuple[Verdict, str, int | None]:
    assert look.interval
    tolerance, tasks = look.rule.tolerance or 0, sum(screen.size for screen in look.screens)
    low, high = (100 * end * len(look.screens) / tasks for end in look.interval[:2])
    points = float(100 * look.total / tasks)
    found = f"The score changed by {points:+.2f} points (95% interval {low:+.2f} to {high:+.2f})"
    limit = f"a loss of more than {tolerance:g} point{'s' * (tolerance != 1)}"
    if tolerance and 100 * sum(screen.control_correct for screen in look.screens) <= tolerance * tasks:
        return (
            "undecided",
            f"The control scores no more than the tolerance of {tolerance:g}, so it has too little to lose.",
            None,
        )
    if _total_fails(look):
        return (
            "fail",
            f"{found}, which shows {limit if tolerance else 'a loss, where a gain is required'}.",
            None,
        )
    if look.stands:
        return "pass", f"{found}, which {f'rules out {limit}' if tolerance else 'shows a gain'}.", None
    needed = tasks_to_decide(look.screens, look.interval, look.allowed)
    cure = (
        f"At this mean, about {needed:,} tasks would decide it, and there are {tasks:,}."
        if needed
        else "The mean lies on that limit."
    )
    return (
        "undecided",
        f"{found}, which neither shows nor rules out {limit if tolerance else 'a gain'}. {cure}",
        needed,
    )


def _interval_decides(look: _Look, stored: bool) -> bool:
    """Whether an interval that is clear of the band is enough, where the protocol would ask for more."""
    count, fixed = len(look.screens), protocol_screens(look.rule.protocol)
    if look.variance is not None:
        return stored and not fixed
    can_judge = bool(look.skills or totals_screens(look.rule))
    return look.by_spread and can_judge and count >= (fixed or TOTALS_FEWEST)


def _conclude(
    look: _Look, interval: Interval | None, alerts: Sequence[str]
) -> tuple[Verdict, str, int | None]:
    """The total's verdict, its reason, and the tasks that it lacks."""
    rule, used = look.rule, len(look.screens)
    band = float(rule.band)
    alerted = f" Skills with a significant loss: {', '.join(alerts)}." if alerts else ""
    level = sum(screen.control_correct for screen in look.screens)
    if level < 2 * used * rule.band:
        reason = (
            f"The control averages {level / used:.2f} correct, under twice the band of {band:.4g}, "
            f"so it has too little to lose. Use tasks that it can do, or a narrower band.{alerted}"
        )
        return "undecided", reason, None

    mean = f"The mean delta over {_count(used)} is {float(look.total / used):+.2f}"
    if _total_fails(look):
        return "fail", f"{mean}, a loss beyond the band of {band:.4g}.{alerted}", None
    if not look.stands:
        cause, needed = _shortfall(look)
        return "undecided", f"{mean}, but {cause}.{alerted}", needed
    if rule.fail_on_skill_loss and len(look.skills or {}) < 2:
        alerted = " The results are not split into skills, so fail_on_skill_loss could not be checked."
    return "pass", f"{mean}, no loss beyond the band of {band:.4g}. {_allowed(interval)}{alerted}", None


def _allowed(interval: Interval | None) -> str:
    if interval is None:
        return "One screen's totals give no interval, so a larger loss is not ruled out."
    if interval.low >= 0:
        return "The 95% interval allows no loss."
    return f"The 95% interval allows a loss of up to {-interval.low:.2f} tasks per screen."


def _shortfall(look: _Look) -> tuple[str, int | None]:
    """Why the mean does not decide, and the tasks in all with which it would."""
    rule, used = look.rule, len(look.screens)
    seen = sum(screen.size for screen in look.screens)
    size = Fraction(seen, used)
    if look.skills and look.variance is None:
        screens = max(TOTALS_FEWEST, rule.screens_needed or 0, protocol_screens(rule.protocol) or 0)
        cause = (
            "the deltas vary more between screens than their flips explain, so tasks may not be independent"
        )
        return f"{cause}. At that spread a verdict needs about {_count(screens)}", math.ceil(screens * size)
    if look.variance is None or protocol_screens(rule.protocol):
        if not (screens := totals_screens(rule) or 0):
            return "sequential needs per-task grades, and there are only totals", None
        basis = " from totals" if rule.protocol == "calibrated" else ""
        return f"{rule.protocol} needs {_count(screens)}{basis}", math.ceil(screens * size)

    variance = max(look.variance, rule.band)
    needed = math.ceil(4 * variance / rule.band**2 * size)
    if rule.protocol == "sequential" and used < SEQUENTIAL_MOST:
        needed = max(needed, math.ceil(SEQUENTIAL_MOST * size))
        cause = "the screens ran out before the flips told no loss from a loss of twice the band"
    else:
        error = math.sqrt(variance / used)
        cause = f"a standard error of {error:.2f} is too large for a band of {float(rule.band):.4g}"
    return f"{cause}. A verdict needs about {needed:,} tasks in all, and there are {seen:,}", needed


def _count(screens: int) -> str:
    return f"{screens} screen{'' if screens == 1 else 's'}"
