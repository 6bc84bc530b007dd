"""How often each protocol is wrong at a given noise, what it costs, and how many screens a loss needs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import lru_cache

import numpy as np

from retcal_assets.errors import RetcalError
from retcal_assets.stats import tally
from retcal_assets.stats.health import FALSE_FAIL as HEALTH_FALSE_FAIL
from retcal_assets.stats.intervals import Interval
from retcal_assets.stats.looks import SHARE_FALSE_FAIL
from retcal_assets.stats.mcnemar import ALPHA
from retcal_assets.stats.noise import Noise, loss_models
from retcal_assets.stats.power import MOST_SCREENS, Detection, detect, false_alert
from retcal_assets.stats.rules import Rule, looks, protocol_screens
from retcal_assets.stats.simulation import GATES, Gates, simulate
from retcal_assets.stats.skills import GROSS_FALSE_FAIL
from retcal_assets.stats.thresholds import check_positive, exact
from retcal_assets.stats.tolerance import harmless_chances
from retcal_assets.stats.variance import screens_for

PROTOCOLS = ("single_screen", "pooled_k2", "pooled_k3", "calibrated", "sequential")
_LOSSES_IN_BANDS = (0, 0.5, 1, 1.5, 2, 2.5, 3)
_LEAST_ERROR_RATE = 1e-6


@dataclass(frozen=True)
class Point:
    """What a protocol does at one true loss. The share that neither fails nor is undecided passes."""

    loss: float
    fail: float
    undecided: float
    screens: float
    looks: float
    """Each look may load every arm's model again."""


@dataclass(frozen=True)
class ErrorRates:
    false_fail: float
    """The chance of failing an arm that lost nothing."""
    missed_loss: float
    """The chance of passing an arm that lost `loss` tasks per screen."""
    loss: float
    undecided_no_loss: float | None
    undecided_at_loss: float | None
    screens_no_loss: float | None
    screens_at_loss: float | None
    """These four are None where the first two are bounds that hold at any noise."""
    method: str


@dataclass(frozen=True)
class Plan:
    size: int
    sd: float
    band: float
    losses: list[float]
    curves: dict[str, list[Point]]
    skill_loss_cost: dict[str, float] | None
    """By protocol, the most that `fail_on_skill_loss` adds to the chance of failing an arm that lost nothing."""
    detection: Detection | None
    method: str
    unavailable: dict[str, str]
    """Why each null is null."""


def error_rates(
    rule: Rule, noise: Noise, stored_screens: int | None = None, health: bool = False
) -> ErrorRates:
    """The rule's chances on fresh screens, or on that many stored ones, for a pair with this noise.

    `health`: the health checks are on.
    """
    if stored_screens is not None:
        check_positive(stored_screens, "The number of screens")
    if noise.totals and rule.screens_needed is None:
        # Rounding undoes the square root, so that a variance exactly on a threshold stays on it.
        rule = replace(rule, screens_needed=screens_for(exact(round(noise.sd**2, 9)), rule.band))
    # The simulation draws all skills as one, so pairs that differ only in their skills share it.
    overall = replace(noise, skills={})
    loss = float(min(2 * rule.band, Fraction(noise.size)))
    harmless = _point(rule, overall, 0.0, stored_screens)
    harmed = _point(rule, overall, loss, stored_screens)
    false_fail = harmless.fail
    if health or rule.fail_on_skill_loss:
        # Other checks can call for more looks, each another chance for the total to fail. Take it that all do.
        false_fail = float(_held_open(rule, noise, stored_screens).failed.mean())
    if health:
        false_fail += HEALTH_FALSE_FAIL
    if rule.fail_on_skill_loss:
        false_fail += _false_alerts(rule, noise, stored_screens)
    return ErrorRates(
        false_fail=false_fail,
        missed_loss=_passing(harmed),
        loss=harmed.loss,
        undecided_no_loss=harmless.undecided,
        undecided_at_loss=harmed.undecided,
        screens_no_loss=harmless.screens,
        screens_at_loss=harmed.screens,
        method=_method(noise),
    )


def tolerance_rates(
    rule: Rule, interval: Interval, size: float, screens: int, stored: bool, health: bool
) -> ErrorRates:
    """Under a margin, the loss that must not pass is the margin itself."""
    allowed = (rule.margin or 0) * size / 100
    if rule.anytime and not stored:
        method = "bounds that hold at any noise and after any number of looks"
        return ErrorRates(tally.FALSE_FAIL, tally.FALSE_PASS, allowed, None, None, None, None, method)
    false_fail, undecided, missed = harmless_chances(interval, allowed, 1 if stored else len(looks(rule)))
    other_checks = HEALTH_FALSE_FAIL if health else 0.0
    if rule.tolerance is None:
        other_checks += SHARE_FALSE_FAIL
    if rule.fail_on_skill_loss:
        other_checks += GROSS_FALSE_FAIL if rule.benchmarks else ALPHA / 2
    return ErrorRates(
        false_fail=false_fail + other_checks / (rule.benchmarks or 1),
        missed_loss=missed,
        loss=allowed,
        undecided_no_loss=undecided,
        undecided_at_loss=1 - 2 * missed,
        screens_no_loss=screens,
        screens_at_loss=screens,
        method="bounds from the interval's width and coverage",
    )


def any_wrong(chances: Sequence[float]) -> float:
    """An upper bound on the chance of at least one wrong verdict, however the verdicts are linked."""
    for chance in chances:
        if not 0 <= chance <= 1:
            raise RetcalError(f"A chance lies between 0 and 1, unlike {chance:g}.")
    return min(1.0, float(sum(chances)))


def plan(
    noise: Noise,
    band: Fraction,
    *,
    start_screens: int = 3,
    screens_per_look: int = 1,
    loss: float | None = None,
    false_fail: float = 0.025,
    miss: float = 0.025,
) -> Plan:
    """Plan gates on fresh screens. `loss` is the one to detect, by default twice the band."""
    rules = [Rule(protocol, band, start_screens, screens_per_look=screens_per_look) for protocol in PROTOCOLS]
    if 2 * band > noise.size:
        raise RetcalError(
            f"A band of {float(band):g} is over half of the {noise.size} tasks, so no gate could decide."
        )
    loss = float(2 * band if loss is None else loss)
    if not 0 < loss <= noise.size:
        raise RetcalError(f"The loss to detect must be above 0 and at most {noise.size} tasks, not {loss:g}.")
    for name, rate in (("false-fail", false_fail), ("miss", miss)):
        if not _LEAST_ERROR_RATE <= rate < 0.5:
            raise RetcalError(
                f"The {name} rate must be at least {_LEAST_ERROR_RATE:f} and below 0.5, not {rate:g}."
            )

    # Fresh screens are graded task by task, whatever the noise was measured from.
    noise = replace(noise, totals=False)
    steps = {float(band * exact(step)) for step in _LOSSES_IN_BANDS}
    losses = sorted(step for step in steps | {loss} if step <= noise.size)
    unavailable = {}
    costs = None
    if noise.skills:
        costs = {rule.protocol: _skill_loss_cost(rule, noise) for rule in rules}
    else:
        unavailable["skill_loss_cost"] = f"it needs each skill's flips, and is at most about {ALPHA / 2:.1%}"
    curves = {}
    for rule in rules:
        curves[rule.protocol] = [_point(rule, noise, step) for step in losses]
    detection = detect(noise, loss, false_fail, miss)
    if detection is None:
        unavailable["detection"] = (
            f"a loss of {loss:g} needs more than {MOST_SCREENS:,} screens at these rates"
        )
    return Plan(
        size=noise.size,
        sd=noise.sd,
        band=float(band),
        losses=losses,
        curves=curves,
        skill_loss_cost=costs,
        detection=detection,
        method=_method(noise),
        unavailable=unavailable,
    )


def _skill_loss_cost(rule: Rule, noise: Noise) -> float:
    with_skills = error_rates(replace(rule, fail_on_skill_loss=True), noise)
    return with_skills.false_fail - error_rates(rule, noise).false_fail


@lru_cache(maxsize=1 << 12)
def _point(rule: Rule, noise: Noise, loss: float, stored_screens: int | None = None) -> Point:
    """Under the loss model that errs more: by failing a loss within the band, or passing one beyond it."""
    points = []
    for model in loss_models(noise, loss):
        gates = simulate(rule, noise, model, stored_screens)
        point = Point(
            loss,
            fail=float(gates.failed.mean()),
            undecided=float((~gates.decided).mean()),
            screens=float(gates.screens.mean()),
            looks=float(gates.looks.mean()),
        )
        points.append(point)
    if loss <= float(rule.band):
        return max(points, key=lambda point: (point.fail, point.undecided))
    return max(points, key=lambda point: (_passing(point), point.undecided))


def _passing(point: Point) -> float:
    # Shares of the gates have few decimals, so rounding removes only the subtraction's error.
    return abs(round(1 - point.fail - point.undecided, 9))


def _held_open(rule: Rule, noise: Noise, stored_screens: int | None) -> Gates:
    return simulate(rule, replace(noise, skills={}), loss_models(noise, 0)[0], stored_screens, held_open=True)


def _false_alerts(rule: Rule, noise: Noise, stored_screens: int | None) -> float:
    """An approximation, which takes alerts as independent of the total and of when the gate stopped."""
    if noise.size < 2 * rule.band:
        return 0.0
    gates = _held_open(rule, noise, stored_screens)
    exposed = ~gates.failed & (gates.screens >= (protocol_screens(rule.protocol) or 0))
    lengths, counts = np.unique(gates.screens[exposed], return_counts=True)
    alerts = [
        false_alert(noise, int(screens)) * int(count) for screens, count in zip(lengths, counts, strict=True)
    ]
    return sum(alerts) / GATES


def _method(noise: Noise) -> str:
    source = ""
    if noise.skills:
        source = " from flips"
    elif noise.totals:
        source = " from totals"
    return f"{GATES:,} simulated gates at an SD of {noise.sd:.2f}{source}, under the worse of two loss models"
