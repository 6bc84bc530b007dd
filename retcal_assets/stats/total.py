"""What the total says at a gate's last look, with its reason in words."""

import math
from dataclasses import dataclass, replace
from fractions import Fraction

from retcal_assets.names import counted
from retcal_assets.stats.intervals import Interval
from retcal_assets.stats.looks import Look
from retcal_assets.stats.rules import SEQUENTIAL_MOST, TOTALS_FEWEST, protocol_screens, totals_screens
from retcal_assets.stats.tolerance import decides, tasks_to_decide
from retcal_assets.stats.verdict import Cause, Status


@dataclass(frozen=True)
class Total:
    verdict: Status
    reason: str
    cause: Cause | None = None
    tasks_needed: int | None = None
    """The tasks in all that would settle an `undecided`, where more tasks would."""


def judge_total(look: Look, stored: bool) -> Total:
    if look.rule.margin is not None:
        return _by_margin(look, look.rule.margin)
    if decides(look.interval, float(look.rule.band)) and _interval_is_enough(look, stored):
        return _by_band(replace(look, stands=True))
    return _by_band(look)


def _interval_is_enough(look: Look, stored: bool) -> bool:
    """Whether an interval that is clear of the band decides, where the protocol would ask for more."""
    fixed = protocol_screens(look.rule.protocol)
    if look.variance is not None:
        return stored and not fixed
    can_judge = bool(look.skills or totals_screens(look.rule))
    return look.by_spread and can_judge and len(look.screens) >= (fixed or TOTALS_FEWEST)


def _by_margin(look: Look, margin: float) -> Total:
    assert look.interval
    # A margin that nobody chose must be small beside the score.
    least = 2 * margin if look.rule.tolerance is None else margin
    if look.share_lost and not look.beyond_limit:
        return Total("fail", f"{_share(look)} That is significant, and a fifth or more.", Cause.SHARE_LOST)
    has_gained = look.interval.low > 0
    if margin and 100 * look.level <= least * look.tasks and not look.beyond_limit and not has_gained:
        reason = f"The base scores no more than {least:g} points of 100, so it has too little to lose."
        return Total("undecided", reason, Cause.TOO_LITTLE_TO_LOSE)

    low, high = (100 * end * len(look.screens) / look.tasks for end in look.interval[:2])
    points = float(100 * look.total / look.tasks)
    found = f"The score changed by {points:+.2f} points (95% interval {low:+.2f} to {high:+.2f})"
    if margin:
        limit = f"a loss of more than {margin:g} {'point' if margin == 1 else 'points'}"
        fails, passes, cause = f"shows {limit}", f"rules out {limit}", Cause.TOO_FEW_TASKS
        if high >= -margin:
            fails = f"is a real loss, and most likely one of {margin:g} points or more"
    else:
        limit = "a gain"
        fails, passes, cause = "shows a loss, where a gain is required", "shows a gain", Cause.NO_GAIN_SHOWN
    if look.beyond_limit:
        return Total("fail", f"{found}, which {fails}.", Cause.LOSS)
    if look.stands and look.share_in_doubt:
        reason = f"{_share(look)} That is a fifth or more, on too few tasks to be sure."
        return Total("undecided", reason, Cause.TOO_FEW_TASKS)
    if look.stands:
        return Total("pass", f"{found}, which {passes}.")

    needed = tasks_to_decide(look.screens, look.interval, look.allowed)
    cure = "The mean lies on that limit."
    if needed:
        cure = f"At this mean, about {needed:,} tasks would decide it, and there are {look.tasks:,}."
    return Total("undecided", f"{found}, which neither shows nor rules out {limit}. {cure}", cause, needed)


def _by_band(look: Look) -> Total:
    used, band = len(look.screens), float(look.rule.band)
    mean = f"The mean delta over {counted(used, 'screen')} is {float(look.total / used):+.2f}"
    too_little = look.level < 2 * used * look.rule.band
    if look.beyond_limit and not too_little:
        return Total("fail", f"{mean}, a loss beyond the band of {band:.4g}.", Cause.LOSS)
    if look.share_lost:
        return Total("fail", f"{_share(look)} That is significant, and a fifth or more.", Cause.SHARE_LOST)
    if too_little:
        reason = (
            f"The control averages {look.level / used:.2f} correct, under twice the band of {band:.4g}, "
            "so it has too little to lose."
        )
        return Total("undecided", reason, Cause.TOO_LITTLE_TO_LOSE)
    if not look.stands:
        return _shortfall(look, mean)
    if look.share_in_doubt:
        reason = f"{_share(look)} That is a fifth or more, on too few tasks to be sure."
        return Total("undecided", reason, Cause.TOO_FEW_TASKS)
    return Total("pass", f"{mean}, no loss beyond the band of {band:.4g}. {_allowed(look.interval)}")


def _share(look: Look) -> str:
    before, after = look.level / look.tasks, (look.level + float(look.total)) / look.tasks
    return f"It lost {1 - after / before:.0%} of the base's score, from {before:.1%} to {after:.1%}."


def _allowed(interval: Interval | None) -> str:
    if interval is None:
        return "One screen's totals give no interval, so a larger loss is not ruled out."
    if interval.low >= 0:
        return "The 95% interval allows no loss."
    return f"The 95% interval allows a loss of up to {-interval.low:.2f} tasks per screen."


def _shortfall(look: Look, mean: str) -> Total:
    """Why the mean does not decide, and the tasks in all with which it would."""
    rule, used = look.rule, len(look.screens)
    size = Fraction(look.tasks, used)
    if look.skills and look.variance is None:
        screens = max(TOTALS_FEWEST, rule.screens_needed or 0, protocol_screens(rule.protocol) or 0)
        reason = (
            f"{mean}, but the deltas vary more between screens than their flips explain, so tasks may not be "
            f"independent. At that spread a verdict needs about {counted(screens, 'screen')}."
        )
        return Total("undecided", reason, Cause.SCREENS_DISAGREE, math.ceil(screens * size))
    if look.variance is None or protocol_screens(rule.protocol):
        return _too_few_screens(look, mean, size)

    variance = max(look.variance, rule.band)
    needed = math.ceil(4 * variance / rule.band**2 * size)
    if rule.protocol == "sequential" and used < SEQUENTIAL_MOST:
        needed = max(needed, math.ceil(SEQUENTIAL_MOST * size))
        why = "the tasks ran out before they told a harmless model from a harmed one"
    else:
        error = math.sqrt(variance / used)
        why = f"a standard error of {error:.2f} is too large for a band of {float(rule.band):.4g}"
    reason = (
        f"{mean}, but {why}. A verdict needs about {needed:,} tasks in all, and there are {look.tasks:,}."
    )
    return Total("undecided", reason, Cause.TOO_FEW_TASKS, needed)


def _too_few_screens(look: Look, mean: str, size: Fraction) -> Total:
    protocol, screens = look.rule.protocol, totals_screens(look.rule)
    if not screens:
        reason = f"{mean}, but sequential needs per-task grades, and there are only totals."
        return Total("undecided", reason, Cause.ONLY_TOTALS)
    needs = f"{mean}, but {protocol} needs {counted(screens, 'screen')}"
    if protocol == "calibrated":
        return Total("undecided", f"{needs} from totals.", Cause.ONLY_TOTALS, math.ceil(screens * size))
    return Total("undecided", f"{needs}.", Cause.TOO_FEW_TASKS, math.ceil(screens * size))
