"""One line of a verdict. The worst result that is not advisory is the verdict."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Literal, NamedTuple

from pydantic import ConfigDict
from pydantic.dataclasses import dataclass

from retcal_assets.checks.replies import Place
from retcal_assets.stats.intervals import paired_interval
from retcal_assets.stats.pairs import Differences
from retcal_assets.stats.verdict import Cause, Status, worst
from retcal_assets.suites import everyday

Kind = Literal["total", "benchmark", "skill", "health", "packaging", "weights", "probe", "custom"]

UNJUDGED = (
    Cause.MAY_HAVE_FALLEN,
    Cause.TOO_SMALL,
    Cause.BASE_SCORES_NOTHING,
    Cause.MAY_HAVE_RISEN,
    Cause.NOT_APPLICABLE,
    Cause.NOT_SCORED,
)
"""A check with such a cause did not hold, and does not hold back a pass. The verdict names it as not covered."""


class Figures(NamedTuple):
    """In points, with the 95% interval."""

    points: float | None = None
    low: float | None = None
    high: float | None = None


@dataclass(frozen=True, kw_only=True, config=ConfigDict(allow_inf_nan=False, extra="forbid"))
class CheckResult:
    """Stored with each verdict, and so part of the study's format."""

    name: str
    kind: Kind = "custom"
    verdict: Status
    reason: str
    """A sentence with the figures, for people. No rule reads it."""
    advisory: bool = False
    """It is reported, and decides nothing."""
    points: float | None = None
    """The change in score or, for health, in the share of replies that misbehave."""
    low: float | None = None
    high: float | None = None
    confidence: int = 95
    """Of the interval from `low` to `high`, in percent."""
    cause: Cause | None = None
    """Why it does not pass. A built-in check's advice follows from it."""
    advice: str | None = None
    """What to do about it, from a check that has no cause code."""
    example: Place | None = None
    """The `place` of an exchange that shows the fault."""
    benchmark: str | None = None
    """The one that it belongs to, in a gate that has any."""
    against: str = ""

    @property
    def label(self) -> str:
        if self.benchmark and self.kind != "benchmark":
            return f"{self.name} in {self.benchmark}"
        return self.name

    @property
    def added_by(self) -> str | None:
        """The name of the check that gave it, if that is one which explains itself, as a package's does."""
        return self.name.partition(".")[0] if self.kind == "custom" else None

    @property
    def is_total(self) -> bool:
        """Of a suite or of a benchmark."""
        return self.kind in ("total", "benchmark")

    def is_of_everyday(self, is_fitted: bool) -> bool:
        """A file's skills may have the names of `everyday`'s. Only an attempt that asks that suite is fitted."""
        return is_fitted and self.benchmark in (None, everyday.NAME)

    def as_shown(self) -> "CheckResult":
        """A health check counts the replies that misbehave. People are shown the sound ones: less is worse."""
        if self.kind != "health" or self.points is None or self.low is None or self.high is None:
            return self
        return replace(self, points=0 - self.points, low=0 - self.high, high=0 - self.low)

    @property
    def blocks(self) -> bool:
        """Whether it keeps the model from passing."""
        return self.verdict != "pass" and not self.advisory


def status_of(results: Iterable[CheckResult]) -> Status:
    return worst(result.verdict for result in results if not result.advisory)


def in_points(differences: Differences) -> Figures:
    low, high, _ = paired_interval(differences, 1)
    tasks = differences.tasks
    return Figures(100 * differences.total / tasks, 100 * low / tasks, 100 * high / tasks)


def per_screen_in_points(delta: float | None, low: float | None, high: float | None, size: float) -> Figures:
    """From figures in tasks per screen of `size`."""

    def scaled(figure: float | None) -> float | None:
        return None if figure is None else 100 * figure / size

    return Figures(scaled(delta), scaled(low), scaled(high))
