"""A pair's noise, and the chances that follow from it at a given true loss."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import NamedTuple

from retcal_assets.errors import RetcalError
from retcal_assets.stats.pairs import PairedScreen
from retcal_assets.stats.thresholds import check_positive
from retcal_assets.stats.variance import flip_variance, pooled_skills, pooled_variance


@dataclass(frozen=True)
class SkillNoise:
    tasks: float
    """Per screen."""
    flip_rate: float


@dataclass(frozen=True)
class Noise:
    size: int
    sd: float
    """Of one screen's delta, when nothing is lost."""
    skills: dict[str, SkillNoise] = field(default_factory=dict, hash=False)
    totals: bool = False
    """Whether the pair has only totals, so that its gate sees no flips."""


class Chances(NamedTuple):
    """One screen as `tasks` independent tasks, each lost or gained with these probabilities."""

    tasks: int
    lost: float
    gained: float


def noise_from_sd(sd: float, size: int, *, totals: bool = False) -> Noise:
    check_positive(size, "A screen's size")
    if not 0 <= sd <= 2 * size:
        raise RetcalError(f"Deltas on screens of {size} tasks cannot have an SD of {sd:g}.")
    return Noise(size, float(sd), totals=totals)


def noise_from_pairs(pairs: Sequence[Sequence[PairedScreen]]) -> Noise | None:
    """One or many arms' noise: from flips where any has them, else from totals. None from single totals.

    A skill's flip rate is taken as its variance of d. That leaves out what a real loss explains,
    and makes `sd` the `flip_sd`.
    """
    graded = []
    for screens in pairs:
        pooled = pooled_skills(screens)
        if pooled is not None:
            graded.append((screens, pooled))
    if not graded:
        return _noise_from_totals(pairs)

    tasks: dict[str, float] = defaultdict(float)
    variances: dict[str, float] = defaultdict(float)
    for screens, skills in graded:
        for skill, flips in skills.items():
            tasks[skill] += flips.tasks / len(screens) / len(graded)
            variances[skill] += float(flip_variance([flips], len(screens))) / len(graded)
    # Seeing no flip does not show that there are none, so count at least one in all the screens.
    least = 1 / sum(len(screens) for screens, _ in graded)
    return Noise(
        size=round(sum(tasks.values())),
        sd=math.sqrt(max(sum(variances.values()), least)),
        skills={
            skill: SkillNoise(count, min(1.0, variances[skill] / count)) for skill, count in tasks.items()
        },
    )


def _noise_from_totals(pairs: Sequence[Sequence[PairedScreen]]) -> Noise | None:
    deltas = []
    sizes = []
    for screens in pairs:
        deltas.append([screen.delta for screen in screens])
        sizes += [screen.size for screen in screens]
    variance = pooled_variance(deltas)
    if variance is None:
        return None
    return Noise(round(fmean(sizes)), math.sqrt(variance), totals=True)


def loss_models(noise: Noise, loss: float) -> list[Chances]:
    """A screen under each way to lose `loss` tasks: gains turn into losses, or the loss adds flips."""
    flips = noise.sd**2
    models = []
    for expected in dict.fromkeys((max(flips, loss), flips + loss)):
        # More flips than tasks are drawn on a longer screen, which keeps the noise as large as stated.
        tasks = max(noise.size, math.ceil(expected))
        models.append(Chances(tasks, (expected + loss) / 2 / tasks, (expected - loss) / 2 / tasks))
    return models
