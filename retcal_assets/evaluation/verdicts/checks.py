"""One line of a verdict. The worst check that is not advisory is the verdict."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from retcal_assets.stats.intervals import paired_interval
from retcal_assets.stats.pairs import Differences
from retcal_assets.stats.verdict import Cause, Verdict
from retcal_assets.store.schema import Row

UNJUDGED = (Cause.MAY_HAVE_FALLEN, Cause.TOO_SMALL, Cause.BASE_SCORES_NOTHING, Cause.MAY_HAVE_RISEN)
"""A check with such a cause did not hold, and does not hold back a pass. The verdict names it as not covered."""


class Figures(NamedTuple):
    """In points, with the 95% interval."""

    points: float | None = None
    low: float | None = None
    high: float | None = None


@dataclass(frozen=True)
class Check:
    name: str
    kind: str
    verdict: Verdict
    reason: str
    advisory: bool = False
    points: float | None = None
    """The change in score or, for health, in the share of replies that misbehave."""
    low: float | None = None
    high: float | None = None
    benchmark: str | None = None
    """The one that it belongs to, in a gate that has any."""
    cause: Cause | None = None
    """Why it does not pass."""

    @property
    def label(self) -> str:
        return label(vars(self))


def label(check: Mapping[str, Any]) -> str:
    within = check.get("benchmark") if check["kind"] != "benchmark" else None
    return f"{check['name']} in {within}" if within else str(check["name"])


def binding_verdicts(checks: Iterable[Check]) -> list[Verdict]:
    return [check.verdict for check in checks if not check.advisory]


def in_points(differences: Differences) -> Figures:
    low, high, _ = paired_interval(differences, 1)
    return Figures(*(100 * value / differences.tasks for value in (differences.total, low, high)))


def total_figures(outcome: Row, size: float) -> Figures:
    """An outcome's mean delta and its limits are in tasks per screen of `size`."""
    figures = [outcome[key] for key in ("pooled_delta", "low", "high")]
    return Figures(*(None if figure is None else 100 * figure / size for figure in figures))


def total_checks(against: Row) -> list[Row]:
    """The checks of a recorded result that has none of its own, from its outcome against each control."""
    rows = []
    for control, outcome in against.items():
        figures = total_figures(outcome, outcome["screen_size"])
        check = Check("total", "total", outcome["verdict"], outcome["reason"], False, *figures)
        rows.append(vars(check) | {"against": control})
    return rows
