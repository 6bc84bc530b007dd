"""The calibration: how far deltas wobble between screens, and the band and protocol that follow."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from itertools import chain
from statistics import fmean

from retcal_assets.errors import RetcalError
from retcal_assets.names import listing
from retcal_assets.stats.compare import ONE_TOTAL, why_no_flips
from retcal_assets.stats.intervals import delta_interval, flip_sd_interval, pooled_sd_interval
from retcal_assets.stats.pairs import PairedScreen
from retcal_assets.stats.rules import protocol_screens
from retcal_assets.stats.thresholds import Thresholds, check_positive, exact
from retcal_assets.stats.variance import (
    flip_variance,
    pooled_skills,
    pooled_variance,
    root,
    sample_variance,
    screens_for,
)

_FLIP_KEYS = ("flip_sd_low", "flip_sd_high")
_DELTA_SD_KEYS = (
    "delta_sd_pooled",
    "delta_sd_low",
    "delta_sd_high",
    "recommended_band",
    "adjudication_protocol",
    "screens_needed",
)


@dataclass(frozen=True)
class ArmReadout:
    screens: list[str]
    correct: list[float]
    deltas: list[float]
    pooled_delta: float | None
    delta_sd: float | None
    flip_sd: float | None
    flip_sd_low: float | None
    flip_sd_high: float | None
    low: float | None
    high: float | None
    interval_method: str | None
    unavailable: dict[str, str]
    """Why each null is null."""


@dataclass(frozen=True)
class Calibration:
    arms: dict[str, ArmReadout]
    delta_sd_pooled: float | None
    delta_sd_low: float | None
    delta_sd_high: float | None
    level_sd_pooled: float | None
    flip_sd_pooled: float | None
    flip_sd_low: float | None
    flip_sd_high: float | None
    recommended_band: float | None
    adjudication_protocol: str | None
    screens_needed: int | None
    unavailable: dict[str, str]
    """Why each null is null."""
    warnings: list[str]


@dataclass(frozen=True)
class Flag:
    low: float | None
    high: float | None
    inside: bool | None
    reason: str | None = None


def calibrate(
    parent_correct: Mapping[str, float],
    arms: Mapping[str, Sequence[PairedScreen]],
    limits: Thresholds,
    band: Fraction,
) -> Calibration:
    """`parent_correct` is keyed by screen. `arms` holds the other arms' screens in order, of one size."""
    check_positive(band, "The band")
    sizes = {screen.size for screen in chain.from_iterable(arms.values())}
    if len(sizes) > 1:
        raise RetcalError(
            f"Screens of {listing(map(str, sorted(sizes)))} tasks differ in size, so they cannot be pooled."
        )
    readouts = {arm: _read_arm(screens) for arm, screens in arms.items()}
    variance = pooled_variance(arm.deltas for arm in readouts.values())
    arms_correct = [arm.correct for arm in readouts.values()]
    levels = pooled_variance([list(parent_correct.values()), *arms_correct])
    unavailable: dict[str, str] = {}
    warnings: list[str] = []

    sd_low = sd_high = recommended = protocol = needed = None
    if variance is None:
        unavailable |= dict.fromkeys(_DELTA_SD_KEYS, "no arm shares two screens with the parent")
    else:
        if variance:
            sd_low, sd_high = pooled_sd_interval(variance, list(arms.values()))
        else:
            unavailable |= dict.fromkeys(("delta_sd_low", "delta_sd_high"), "equal deltas give no interval")
        recommended = _recommended_band(variance, limits)
        protocol = _protocol(variance, limits)
        needed = screens_for(variance, band)
        used = protocol_screens(protocol) or 0
        if needed > used:
            warnings.append(
                f"A band of {float(band):.4g} needs {needed} screens at this noise, but {protocol} uses {used}. "
                f"Gate on more screens or widen the band."
            )
    if levels is None:
        unavailable["level_sd_pooled"] = "no arm has two screens"
    flip_sd = _root_mean_square([arm.flip_sd for arm in readouts.values()])
    if flip_sd is None:
        unavailable |= dict.fromkeys(
            ("flip_sd_pooled", *_FLIP_KEYS),
            "no arm has per-task grades on all the screens that it shares with the parent",
        )
    excess = _excess_noise(arms, readouts)
    if excess:
        warnings.append(excess)

    return Calibration(
        arms=readouts,
        delta_sd_pooled=root(variance),
        delta_sd_low=sd_low,
        delta_sd_high=sd_high,
        level_sd_pooled=root(levels),
        flip_sd_pooled=flip_sd,
        # Averaging the arms' limits claims no gain from pooling, so it holds however their flips correlate.
        flip_sd_low=_root_mean_square([arm.flip_sd_low for arm in readouts.values()]),
        flip_sd_high=_root_mean_square([arm.flip_sd_high for arm in readouts.values()]),
        recommended_band=recommended,
        adjudication_protocol=protocol,
        screens_needed=needed,
        unavailable=unavailable,
        warnings=warnings,
    )


def stability_flag(arm: ArmReadout | None, delta: float) -> Flag:
    """Whether an earlier reading lies within 2 SDs of the arm's mean delta, ends included."""
    if arm is None:
        return Flag(None, None, None, "the arm has no deltas in this calibration")
    variance = sample_variance(arm.deltas)
    if variance is None:
        return Flag(None, None, None, "the arm shares fewer than two screens with the parent")
    mean = Fraction(sum(arm.deltas)) / len(arm.deltas)
    margin = 2 * math.sqrt(variance)
    # In squares, which are exact, so that a reading on the edge is inside.
    inside = (exact(delta) - mean) ** 2 <= 4 * variance
    return Flag(float(mean) - margin, float(mean) + margin, inside)


def _read_arm(screens: Sequence[PairedScreen]) -> ArmReadout:
    deltas = [screen.delta for screen in screens]
    skills = pooled_skills(screens)
    interval = delta_interval(screens, skills)
    low, high, method = interval or (None, None, None)
    flip_sd = flip_low = flip_high = None
    unavailable: dict[str, str] = {}
    if skills is None:
        unavailable |= dict.fromkeys(("flip_sd", *_FLIP_KEYS), why_no_flips(screens))
    else:
        variance = flip_variance(skills.values(), len(screens))
        flip_sd = root(variance)
        flip_low, flip_high = flip_sd_interval(variance, sum(screen.size for screen in screens), len(screens))
    if interval is None:
        unavailable |= dict.fromkeys(("low", "high", "interval_method"), ONE_TOTAL)
    if len(screens) < 2:
        unavailable["delta_sd"] = "an SD needs two screens"
    if not screens:
        unavailable = dict.fromkeys(
            ("pooled_delta", *unavailable), "the arm shares no screen with the parent"
        )
    return ArmReadout(
        screens=[screen.screen for screen in screens],
        correct=[screen.arm_correct for screen in screens],
        deltas=deltas,
        pooled_delta=sum(deltas) / len(deltas) if deltas else None,
        delta_sd=root(sample_variance(deltas)),
        flip_sd=flip_sd,
        flip_sd_low=flip_low,
        flip_sd_high=flip_high,
        low=low,
        high=high,
        interval_method=method,
        unavailable=unavailable,
    )


def _recommended_band(variance: Fraction, limits: Thresholds) -> float:
    # Twice the SD, rounded up. A float's square root could land just above a whole number.
    square = math.ceil(4 * variance)
    two_sd = math.isqrt(square - 1) + 1 if square else 0
    band = max(limits.min_band, Fraction(two_sd))
    return int(band) if band.denominator == 1 else float(band)


def _protocol(variance: Fraction, limits: Thresholds) -> str:
    if variance <= limits.single_screen_sd**2:
        return "single_screen"
    return "pooled_k2" if variance <= limits.pooled_k2_sd**2 else "pooled_k3"


def _root_mean_square(values: Sequence[float | None]) -> float | None:
    squares = [value**2 for value in values if value is not None]
    return math.sqrt(fmean(squares)) if squares else None


def _excess_noise(
    arms: Mapping[str, Sequence[PairedScreen]], readouts: Mapping[str, ArmReadout]
) -> str | None:
    """Warn if, over the arms that have both, the across-screen SD's interval lies above the flips' SD."""
    flip_sds = {}
    for name, arm in readouts.items():
        if arm.flip_sd is not None and len(arm.deltas) > 1:
            flip_sds[name] = arm.flip_sd
    variance = pooled_variance(readouts[name].deltas for name in flip_sds)
    if variance is None:
        return None
    freedom = [len(arms[name]) - 1 for name in flip_sds]
    expected = math.sqrt(fmean([sd**2 for sd in flip_sds.values()], freedom))
    low, _ = pooled_sd_interval(variance, [arms[name] for name in flip_sds])
    if low <= expected:
        return None
    return (
        f"Deltas vary significantly more between screens (SD {math.sqrt(variance):.2f}) than their flips "
        f"explain (SD {expected:.2f}). Tasks may not be independent, or the engine may be unstable. "
        f"Intervals and error rates that rest on flips are then too hopeful."
    )
