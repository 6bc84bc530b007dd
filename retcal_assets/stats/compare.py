"""The paired difference between two arms, in all and by skill."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from retcal_assets.errors import RetcalError
from retcal_assets.names import listing, name_order
from retcal_assets.stats.intervals import delta_interval, paired_interval
from retcal_assets.stats.mcnemar import holm, p_value, skill_alerts
from retcal_assets.stats.pairs import Differences, PairedScreen
from retcal_assets.stats.variance import flip_variance, pooled_skills, root

ONE_TOTAL = "one screen's totals give no interval; add a screen or per-task grades"


@dataclass(frozen=True)
class SkillComparison:
    """Counts are over all screens. `low` and `high` are per screen, and not adjusted for multiplicity."""

    tasks: int
    lost: int
    gained: int
    p_value: float
    p_adjusted: float
    low: float
    high: float


@dataclass(frozen=True)
class Comparison:
    screens: list[str]
    deltas: list[float]
    pooled_delta: float
    low: float | None
    high: float | None
    interval_method: str | None
    lost: int | None
    gained: int | None
    p_value: float | None
    flip_sd: float | None
    skills: dict[str, SkillComparison]
    skill_alerts: list[str]
    within_noise: bool | None
    """Whether the interval holds zero."""
    unavailable: dict[str, str]
    """Why each null is null."""


def compare(screens: Sequence[PairedScreen]) -> Comparison:
    if not screens:
        raise RetcalError("The two arms share no screen, so there is nothing to compare.")
    deltas = [screen.delta for screen in screens]
    skills = pooled_skills(screens)
    interval = delta_interval(screens, skills)
    low, high, method = interval or (None, None, None)
    lost = gained = p = flip_sd = None
    unavailable: dict[str, str] = {}
    if skills is None:
        unavailable |= dict.fromkeys(("lost", "gained", "p_value", "flip_sd"), why_no_flips(screens))
    else:
        overall = Differences.pooled(skills.values())
        lost = overall.lost
        gained = overall.gained
        p = p_value(overall)
        flip_sd = root(flip_variance(skills.values(), len(screens)))
    if interval is None:
        unavailable |= dict.fromkeys(("low", "high", "interval_method", "within_noise"), ONE_TOTAL)
    return Comparison(
        screens=[screen.screen for screen in screens],
        deltas=deltas,
        pooled_delta=sum(deltas) / len(deltas),
        low=low,
        high=high,
        interval_method=method,
        lost=lost,
        gained=gained,
        p_value=p,
        flip_sd=flip_sd,
        skills=_by_skill(skills or {}, len(screens)),
        skill_alerts=skill_alerts(skills or {}),
        within_noise=None if interval is None else interval.low <= 0 <= interval.high,
        unavailable=unavailable,
    )


def why_no_flips(screens: Sequence[PairedScreen]) -> str:
    totals = listing(screen.screen for screen in screens if not screen.skills)
    return f"flips need per-task grades, and there are only totals for screen {totals}"


def _by_skill(skills: Mapping[str, Differences], screens: int) -> dict[str, SkillComparison]:
    adjusted = holm(skills)
    compared = {}
    for skill in sorted(skills, key=name_order):
        differences = skills[skill]
        interval = paired_interval(differences, screens)
        compared[skill] = SkillComparison(
            tasks=differences.tasks,
            lost=differences.lost,
            gained=differences.gained,
            p_value=p_value(differences),
            p_adjusted=adjusted[skill],
            low=interval.low,
            high=interval.high,
        )
    return compared
