"""A gate's checks as intervals on one scale, each against its limit."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from retcal_assets.checks import shifts
from retcal_assets.checks.result import CheckResult
from retcal_assets.evaluation.verdicts.coverage import item_for
from retcal_assets.evaluation.verdicts.verdict import Verdict
from retcal_assets.report.figures import in_points, interval_of
from retcal_assets.report.questions import question_of
from retcal_assets.scoring.health import LENGTH
from retcal_assets.stats.health import LEAST_RISE
from retcal_assets.stats.rules import ANYTIME
from retcal_assets.stats.verdict import Cause

_MOST_PASSING = 30
_KINDS = ("total", "benchmark", "packaging", "weights", "probe", "custom", "health", "skill")
_HALF_WIDTH = 48
"""In percent of the row, which leaves a margin."""


@dataclass(frozen=True)
class Bar:
    name: str
    question: str
    verdict: str
    state: str
    figures: str
    limit: str
    places: dict[str, float]
    """Of `low`, `high`, `points` and `limit`, where they are known, in percent from the left. Zero is at 50."""


class _Limit(NamedTuple):
    points: float | None
    text: str


def bars(verdict: Verdict) -> tuple[list[Bar], int]:
    """Also how many that pass are left out."""
    ranked = sorted((check.as_shown() for check in verdict.checks), key=_rank)
    quiet = [check for check in ranked if check.verdict == "pass" and check.kind in ("skill", "health")]
    left_out = len(quiet[_MOST_PASSING:])
    shown = ranked[: len(ranked) - left_out]
    reach = 1.0
    for check in shown:
        reach = max([reach, *map(abs, _marks(verdict, check).values())])
    return [_bar(verdict, check, math.ceil(reach)) for check in shown], left_out


def _rank(check: CheckResult) -> tuple[bool, bool, int]:
    return not check.is_total, check.verdict == "pass", _KINDS.index(check.kind)


def _marks(verdict: Verdict, check: CheckResult) -> dict[str, float]:
    marks = {
        "low": check.low,
        "high": check.high,
        "points": check.points,
        "limit": _limit(verdict, check).points,
    }
    return {name: points for name, points in marks.items() if points is not None}


def _bar(verdict: Verdict, check: CheckResult, reach: float) -> Bar:
    scale = _HALF_WIDTH / reach
    places = {name: round(50 + scale * points, 1) for name, points in _marks(verdict, check).items()}
    figures = in_points(check.points)
    if "low" in places and "high" in places:
        figures += f" ({interval_of(check)})"
    name = check.label
    if len(verdict.against) > 1:
        name += f" against {check.against}"
    question = question_of(check, is_fitted=bool(verdict.fit))
    was_asked = check.cause is not Cause.NOT_RUN or check.kind == "probe"
    state = item_for(check, verdict.verdict).state if was_asked else "left_out"
    return Bar(name, question, check.verdict, state, figures, _limit(verdict, check).text, places)


def _limit(verdict: Verdict, check: CheckResult) -> _Limit:
    if check.kind == "health":
        if check.name in (*shifts.NAMES, LENGTH):
            return _Limit(None, "a clear shift")
        return _Limit(-LEAST_RISE, f"{LEAST_RISE} points or 3 times as many such replies, whichever is less")
    if (check.kind == "skill" and verdict.protocol == ANYTIME) or (
        check.kind == "probe" and check.low is not None
    ):
        margin = verdict.margin_of(check)
        return _Limit(-margin, f"a loss of {margin}")
    if not check.is_total or check.points is None:
        return _Limit(None, "a significant loss" if check.kind == "skill" else "")
    whole = verdict.against[check.against]
    outcome = whole.benchmarks.get(check.name, whole)
    if outcome.tolerance is not None:
        return _Limit(
            -outcome.tolerance, f"a loss of {outcome.tolerance:g}" if outcome.tolerance else "must gain"
        )
    points = 100 * (outcome.band or verdict.band) / outcome.screen_size
    return _Limit(-points, f"a loss of {points:.1f}")
