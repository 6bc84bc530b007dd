"""One arm's verdict against one control, with its reason in words."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Literal

from retcal_assets.errors import RetcalError
from retcal_assets.stats.intervals import Interval, delta_interval
from retcal_assets.stats.mcnemar import skill_alerts
from retcal_assets.stats.pairs import Flips, PairedScreen
from retcal_assets.stats.rules import (
    SEQUENTIAL_MOST,
    Rule,
    first_look,
    looks,
    lowest_passing_total,
    most_screens,
    protocol_screens,
    stands,
    totals_screens,
)
from retcal_assets.stats.variance import flip_variance, pooled_flips, sample_variance, screens_for

__all__ = ["Judgement", "Rule", "Verdict", "first_look", "judge", "most_screens", "protocol_screens", "worst"]

Verdict = Literal["pass", "fail", "undecided"]
_SEVERITY: tuple[Verdict, ...] = ("pass", "undecided", "fail")


@dataclass(frozen=True)
class Judgement:
    verdict: Verdict
    reason: str
    used: int
    """How many of the given screens, from the first, the verdict rests on."""
    more: int = 0
    """Screens to draw before judging again. Zero means that the verdict is final."""
    tasks_needed: int | None = None
    """The tasks in all that would settle a final `undecided`, where more tasks would."""
    low: float | None = None
    high: float | None = None
    interval_method: str | None = None
    """A final verdict's 95% interval. Where the gate could stop early it is wider than `compare`'s."""


@dataclass(frozen=True)
class _Look:
    rule: Rule
    screens: Sequence[PairedScreen]
    total: int
    skills: Mapping[str, Flips] | None
    variance: Fraction | None
    stands: bool


def judge(rule: Rule, screens: Sequence[PairedScreen], *, stored: bool) -> Judgement:
    """Replay the protocol's looks in order, so that screens added after a verdict stood cannot change it."""
    if stored and not screens:
        return Judgement("undecided", "There is no screen to judge.", 0)
    counts = looks(rule, len(screens) if stored else None)
    for count in counts:
        if (more := count - len(screens)) > 0:
            reason = f"No verdict after {_count(len(screens))}: {rule.protocol} draws {more} more."
            return Judgement("undecided", reason, len(screens), more)
        look = _look(rule, screens[:count])
        if look.stands:
            break
    interval = delta_interval(look.screens, look.skills, adaptive=len(counts) > 1)
    verdict, reason, needed = _conclude(look, interval)
    return Judgement(verdict, reason, count, 0, needed, *(interval or (None, None, None)))


def worst(verdicts: Iterable[Verdict]) -> Verdict:
    """Fail outranks undecided, which outranks pass."""
    if not (given := list(verdicts)):
        raise RetcalError("A gate needs at least one arm and one control.")
    return max(given, key=_SEVERITY.index)


def _look(rule: Rule, screens: Sequence[PairedScreen]) -> _Look:
    deltas = [screen.delta for screen in screens]
    skills = pooled_flips(screens)
    variance = None if skills is None else flip_variance(skills.values(), len(screens))
    if skills is None and rule.screens_needed is None and (spread := sample_variance(deltas)) is not None:
        # Before any calibration, this pair's own deltas are the only measure of the noise.
        rule = replace(rule, screens_needed=screens_for(spread, rule.band))
    total = sum(deltas)
    return _Look(rule, screens, total, skills, variance, stands(rule, len(screens), total, variance))


def _conclude(look: _Look, interval: Interval | None) -> tuple[Verdict, str, int | None]:
    """The verdict, its reason, and the tasks that it lacks."""
    rule, used = look.rule, len(look.screens)
    band = float(rule.band)
    level = sum(screen.control_correct for screen in look.screens)
    if level < 2 * used * rule.band:
        reason = (
            f"The control averages {level / used:.2f} correct, under twice the band of {band:.4g}, "
            f"so it has too little to lose. Use tasks that it can do, or a narrower band."
        )
        return "undecided", reason, None

    alerts = skill_alerts(look.skills or {})
    alerted = f" Skills with a significant loss: {', '.join(alerts)}." if alerts else ""
    mean = f"The mean delta over {_count(used)} is {look.total / used:+.2f}"
    if look.stands and look.total < lowest_passing_total(rule, used):
        return "fail", f"{mean}, a loss beyond the band of {band:.4g}.{alerted}", None
    if alerts and rule.fail_on_skill_loss and used >= (protocol_screens(rule.protocol) or 0):
        return "fail", f"{mean}.{alerted} With fail_on_skill_loss, that fails.", None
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
    if look.variance is None or protocol_screens(rule.protocol):
        if (screens := totals_screens(rule)) is None:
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
