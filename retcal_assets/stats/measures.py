"""Totals that are no share of right answers: a judge's preference, the likelihood of a text, and none at all."""

import math
from collections.abc import Sequence
from statistics import stdev

import scipy

from retcal_assets.stats.intervals import TAIL, paired_interval
from retcal_assets.stats.pairs import Differences
from retcal_assets.stats.total import Total
from retcal_assets.stats.verdict import Cause

PREFERENCE_MARGIN = 25
"""In points: wins less losses, of 100 pairs. A judge is too noisy for the margin of a score."""
FEWEST_PROMPTS = 20
FEWEST_PASSAGES = 5

Change = tuple[float, float, float]
"""In points, and then the ends of its 95% interval."""


def of_preferences(preferences: Sequence[float]) -> Change:
    differences = Differences.of(preferences)
    low, high, _ = paired_interval(differences, 1)
    scale = 100 / differences.tasks
    return scale * differences.total, scale * low, scale * high


def of_likelihoods(ours: Sequence[float], theirs: Sequence[float]) -> Change:
    """From each passage's bits. A point is 1% of the control's, and fewer is a gain."""
    count, whole = len(theirs), sum(theirs) or 1
    ratio = sum(ours) / whole
    # The usual standard error of a ratio of two sums.
    residuals = [own - ratio * other for own, other in zip(ours, theirs, strict=True)]
    reach = float(scipy.special.stdtrit(count - 1, 1 - TAIL)) * stdev(residuals) * math.sqrt(count) / whole
    return 100 * (1 - ratio), 100 * (1 - ratio - reach), 100 * (1 - ratio + reach)


def against_margin(found: str, change: Change, margin: float) -> Total:
    """`found` opens the sentence. A margin of 0 asks for a gain."""
    points, low, high = change
    found = f"{found}: {points:+.1f} points (95% interval {low:+.1f} to {high:+.1f})"
    limit = f"a loss of more than {margin:g} points" if margin else "a loss"
    if high < -margin:
        return Total("fail", f"{found}, which shows {limit}.", Cause.LOSS)
    if low > -margin:
        return Total("pass", f"{found}, which {f'rules out {limit}' if margin else 'shows a gain'}.")
    if not margin:
        return Total("undecided", f"{found}, which shows no gain.", Cause.NO_GAIN_SHOWN)
    return Total("undecided", f"{found}, which neither shows nor rules out {limit}.", Cause.TOO_FEW_TASKS)


def too_few(count: int, fewest: int, what: str) -> Total:
    reason = f"There are {count} {what}, and a verdict needs {fewest}."
    return Total("undecided", reason, Cause.TOO_FEW_TASKS, fewest)


def unscored(prompts: int) -> Total:
    if prompts < FEWEST_PROMPTS:
        return too_few(prompts, FEWEST_PROMPTS, "prompts without answers")
    reason = f"The quality of its replies to {prompts:,} prompts was not scored: they have no answers, and no --judge."
    return Total("pass", reason, Cause.NOT_SCORED)
