"""Chances that are summed instead of simulated: false skill alerts, and the screens that detect a loss."""

import math
from dataclasses import dataclass

import numpy as np
import scipy
from numpy.typing import NDArray

from retcal_assets.stats.mcnemar import ALPHA
from retcal_assets.stats.noise import Chances, Noise, loss_models
from retcal_assets.stats.thresholds import exact

MOST_SCREENS = 1000


@dataclass(frozen=True)
class Detection:
    """Pooling `screens` under `band` tells no loss from `loss` at the error rates given here."""

    loss: float
    screens: int
    tasks: int
    band: float
    false_fail: float
    miss: float


def false_alert(noise: Noise, screens: int) -> float:
    """The chance that an arm which lost nothing raises a skill alert: Holm's first step, over all skills."""
    if not noise.skills:
        return 0.0
    tail = ALPHA / 2 / len(noise.skills)
    spreads = [
        _sum_distribution(Chances(round(skill.tasks * screens), 0, skill.flip_rate))
        for skill in noise.skills.values()
    ]
    flips = np.unique(np.concatenate([counts for counts, _ in spreads]).clip(0))
    # The most gains that still leave a loss significant lie within a few of the normal approximation's.
    approximate = np.floor((flips + scipy.special.ndtri(tail) * np.sqrt(flips)) / 2).astype(int)
    gains = approximate + np.arange(-2, 3)[:, None]
    below = scipy.special.bdtr(gains.clip(0, flips), flips, 0.5)
    alerting = np.where(below <= tail, below, 0).max(axis=0)
    no_alert = 1.0
    for counts, pmf in spreads:
        no_alert *= 1 - float(pmf @ alerting[np.searchsorted(flips, counts)])
    return 1 - no_alert


def detect(noise: Noise, loss: float, false_fail: float, miss: float) -> Detection | None:
    """The fewest pooled screens that meet both rates under either loss model, up to `MOST_SCREENS`."""
    harmless = loss_models(noise, 0)[0]
    harmed = loss_models(noise, loss)
    # The normal approximation with the harmless arm's SD tells where to start, well below the answer.
    errors = -float(scipy.special.ndtri(false_fail) + scipy.special.ndtri(miss))
    least_sd = math.sqrt(max(0, noise.sd**2 - loss**2 / noise.size))
    start = math.ceil(0.8 * min(errors * least_sd / loss, MOST_SCREENS) ** 2) - 2
    screens = max(1, start)
    while screens <= MOST_SCREENS:
        found = _best_band(harmless, harmed, screens, loss, false_fail, miss)
        if found:
            band, its_false_fail, its_miss = found
            return Detection(loss, screens, screens * noise.size, band, its_false_fail, its_miss)
        screens += 1 + screens // 50
    return None


def _best_band(
    harmless: Chances, harmed: list[Chances], screens: int, loss: float, false_fail: float, miss: float
) -> tuple[float, float, float] | None:
    """The band nearest to half the loss that meets both rates, with the rates that it gives."""
    # A gate fails when the summed loss is above one of these.
    tolerated = np.arange(math.ceil(screens * loss) + 1)

    def failing(chances: Chances) -> NDArray[np.float64]:
        totals, pmf = _sum_distribution(chances._replace(tasks=chances.tasks * screens))
        return np.asarray(np.interp(-tolerated - 1, totals, pmf.cumsum().clip(0, 1), left=0, right=1))

    false_fails = failing(harmless)
    misses = 1 - np.min([failing(chances) for chances in harmed], axis=0)
    allowed = tolerated[(false_fails <= false_fail) & (misses <= miss)]
    if not allowed.size:
        return None
    best = int(allowed[np.abs(allowed + 0.5 - (screens * loss + 0.5) / 2).argmin()])
    # The band with the fewest digits that tolerates just that sum.
    roundings = (round((best + 0.5) / screens, digits) for digits in range(6))
    band = next(band for band in roundings if band > 0 and math.floor(exact(band) * screens) == best)
    return band, float(false_fails[best]), float(misses[best])


def _sum_distribution(chances: Chances) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
    """The likely values of gained minus lost and their probabilities, from the characteristic function."""
    tasks, lost, gained = chances
    reach = math.ceil(8 * math.sqrt(tasks * (lost + gained))) + 16
    width = 1 << (2 * reach).bit_length()
    values = round(tasks * (gained - lost)) - reach + np.arange(2 * reach + 1)
    turn = np.exp(-2j * np.pi * np.fft.rfftfreq(width))
    wrapped = np.fft.irfft((1 - lost - gained + lost / turn + gained * turn) ** tasks, width)
    return values, wrapped[values % width].clip(0)
