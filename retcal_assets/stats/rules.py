"""When each protocol looks at its screens, and when it may stop.

The gate applies these rules to exact fractions and the planner to arrays of simulated gates.
"""

import math
import re
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

from retcal_assets.errors import RetcalError
from retcal_assets.stats.thresholds import check_positive

ANYTIME = "anytime"
MARGIN = 5
SKILL_MARGIN = 25
"""The losses, in points, that a pass under `anytime` rules out: in all, and in any one skill."""
STRICT_MARGIN = 10
"""For a skill that a sound model seldom gets wrong, so that a few more tasks show a smaller loss."""
USUAL_TASKS = 400
"""What a pass under it takes where a tenth of the tasks flip. It serves only a forecast."""
CALIBRATED_MOST = 8
SEQUENTIAL_MOST = 5
TOTALS_FEWEST = 3
EVIDENCE = Fraction(10, 3)
"""The log likelihood ratio at which `sequential` stops: odds of about 28 to 1."""


@dataclass(frozen=True)
class Rule:
    """`start_screens` and `screens_needed` come from the calibration. Only `calibrated` reads them."""

    protocol: str
    band: Fraction
    start_screens: int = 3
    screens_needed: int | None = None
    screens_per_look: int = 1
    fail_on_skill_loss: bool = False
    tolerance: float | None = None
    """In points. With one, the interval decides in place of the band. 0 asks for a gain."""
    benchmarks: int = 0
    """How many the gate has, if this is one. They share the error rates of skills and health."""
    advisory: frozenset[str] = frozenset()
    """Skills and health checks that only report."""
    own_band: bool = False
    """Whether the user chose a wider band than the default, and so said what loss is acceptable."""
    max_tasks: int = 0
    follow_up_size: int = 0
    """Only `anytime` reads these two. Without follow-ups, a skill in doubt calls for a whole screen."""
    quiet: frozenset[str] = frozenset()
    """Skills whose loss is looked into after a fail on something else."""
    safeguards: frozenset[str] = frozenset()
    """Skills whose loss is named even where the others fell too."""
    strict: frozenset[str] = frozenset()
    """Skills that `anytime` holds to the strict margin."""

    def __post_init__(self) -> None:
        protocol_screens(self.protocol)
        if not self.anytime:
            check_positive(self.band, "The band")
        for name, value, most in (
            ("start_screens", self.start_screens, CALIBRATED_MOST),
            ("screens_per_look", self.screens_per_look, SEQUENTIAL_MOST),
        ):
            if not 1 <= value <= most:
                raise RetcalError(f"{name} must be from 1 to {most}, not {value}.")

    @property
    def published(self) -> bool:
        """Whether it is one of the published study's protocols, which hold the total against the band alone."""
        return protocol_screens(self.protocol) is not None

    @property
    def anytime(self) -> bool:
        return self.protocol == ANYTIME

    @property
    def margin(self) -> float | None:
        """The loss in points that a pass must rule out. None leaves it to the band."""
        return MARGIN if self.tolerance is None and self.anytime else self.tolerance

    def binds(self, skill: str) -> bool:
        """Whether losing it fails."""
        return self.fail_on_skill_loss and skill not in self.advisory

    def margin_of(self, skill: str) -> int:
        return STRICT_MARGIN if self.anytime and skill in self.strict else SKILL_MARGIN

    @property
    def guards_share(self) -> bool:
        """Whether a loss of a large share of the control's score fails, however few points it is."""
        return self.tolerance is None and not self.own_band and not self.published


def is_large_share(loss: float, score: float) -> bool:
    """A fifth or more."""
    return loss > 0 and 5 * loss >= score


def protocol_screens(protocol: str) -> int | None:
    """The k of `single_screen` and `pooled_kN`. None for the protocols that decide as they go."""
    if protocol in (ANYTIME, "calibrated", "sequential"):
        return None
    if protocol == "single_screen":
        return 1
    match = re.fullmatch(r"pooled_k([1-9][0-9]?)", protocol)
    if match:
        return int(match[1])
    raise RetcalError(
        f"{protocol!r} is not a protocol. "
        f"Choose anytime, calibrated, sequential, single_screen or pooled_kN (N from 1 to 99)."
    )


def looks(rule: Rule, stored_screens: int | None = None) -> list[int]:
    """The numbers of screens at which the gate looks. Stored ones all count, so it looks once.

    After its first look, `anytime` goes by its tally.
    """
    if stored_screens is not None:
        return [stored_screens]
    if rule.anytime:
        return [1]
    fixed = protocol_screens(rule.protocol)
    if fixed:
        return [fixed]
    if rule.protocol == "calibrated":
        return list(range(rule.start_screens, CALIBRATED_MOST + 1))
    return [*range(rule.screens_per_look, SEQUENTIAL_MOST, rule.screens_per_look), SEQUENTIAL_MOST]


def most_screens(rule: Rule) -> int:
    return looks(rule)[-1]


def totals_screens(rule: Rule) -> int | None:
    """The screens that a verdict from totals alone needs. `sequential` cannot give one."""
    if rule.protocol == "calibrated":
        return max(TOTALS_FEWEST, rule.screens_needed or 0)
    return protocol_screens(rule.protocol)


def stands(rule: Rule, screens: int, total: Any, variance: Any) -> Any:
    """Whether the mean decides at this look.

    `total` is the sum of the deltas, and `variance` is `flip_sd` squared, or None from totals: fractions or arrays.
    """
    if variance is None or protocol_screens(rule.protocol):
        return screens >= (totals_screens(rule) or math.inf)
    number = Fraction if isinstance(variance, Fraction) else float
    band = number(rule.band)

    def variance_at_most(limit: Any) -> Any:
        # A few flips understate the noise, so the variance is never taken below the band.
        return (variance <= limit) & (band <= limit)

    distance = abs(total + screens * band)
    band_is_two_errors = variance_at_most(band * band * screens / 4)
    if rule.protocol == "sequential":
        # For normal means of 0 and -2 x band, the log likelihood ratio is 2 x band x distance / variance.
        separated = variance_at_most(2 * band * distance / number(EVIDENCE))
        return separated | (band_is_two_errors & (screens >= SEQUENTIAL_MOST))
    two_errors_from_band = variance_at_most(distance * distance / (4 * screens))
    return band_is_two_errors | (two_errors_from_band & (screens >= rule.start_screens))
