"""What became of single skills: which held, which were lost, and which cannot be judged."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import scipy

from retcal_assets.stats.intervals import TAIL, paired_interval
from retcal_assets.stats.mcnemar import ALPHA, holm, skill_alerts
from retcal_assets.stats.pairs import Differences, PairedScreen
from retcal_assets.stats.rules import SKILL_MARGIN, Rule, is_large_share
from retcal_assets.stats.verdict import Cause

_ONE_SIDED_95 = 1.645
FEWEST_HELD = 4
"""With this much to lose, a skill that keeps a quarter seems gone whatever became of the others."""
_FEWEST_TO_JUDGE = 3
_LEAST_LOSS = 2
_GONE_ALPHA = 0.01
"""How often, at most, chance makes one of a harmless arm's small skills seem gone."""
_OPEN_ALPHA = 0.04
"""How often, at most, chance leaves open whether one of a harmless arm's skills is within its margin."""
_GROSS_POINTS = 10
_GROSS_ALPHA = 0.02
GROSS_FALSE_FAIL = _GROSS_ALPHA / 2
"""The most that the skills of all benchmarks add to the chance of failing a harmless arm."""


class Skill(NamedTuple):
    differences: Differences
    held: float
    """The control's score, which is all that there was to lose."""
    margin: int = SKILL_MARGIN

    @property
    def kept(self) -> float:
        return self.held + self.differences.total

    @property
    def net_loss(self) -> float:
        return -self.differences.total

    @property
    def looks_lost(self) -> bool:
        """Whether the margin, or half of the control's score, is gone, significantly or not."""
        beyond_margin = 100 * self.net_loss >= self.margin * self.differences.tasks
        return self.net_loss >= _LEAST_LOSS and (beyond_margin or 2 * self.kept <= self.held)

    @property
    def cleared(self) -> bool:
        """Whether the arm keeps all of the control's score, or significantly more than half of it."""
        variance = self.held / 4 + self.differences.gained
        margin = self.kept - self.held / 2
        return self.held > 0 and (not self.differences.lost or margin >= _ONE_SIDED_95 * variance**0.5)


def with_control_scores(
    flips: Mapping[str, Differences] | None, screens: Sequence[PairedScreen]
) -> dict[str, Skill]:
    """Empty where there is only one skill. Without the control's scores, it is taken to have had every task."""
    if not flips or len(flips) < 2:
        return {}
    if all(screen.held is None for screen in screens):
        return {
            name: Skill(differences, differences.tasks - differences.gained)
            for name, differences in flips.items()
        }
    held = defaultdict[str, float](int)
    for screen in screens:
        for name, score in (screen.held or {}).items():
            held[name] += score
    return {name: Skill(differences, held[name]) for name, differences in flips.items()}


def lost_skills(skills: Mapping[str, Skill], rule: Rule) -> list[str]:
    """Those with a significant loss, the surest first."""
    flips = {name: skill.differences for name, skill in skills.items()}
    if not rule.benchmarks:
        return skill_alerts(flips)
    significant = [name for name, p in holm(flips).items() if p <= _GROSS_ALPHA / rule.benchmarks]
    return [name for name in significant if _is_gross(name, skills, rule)]


def _is_gross(name: str, skills: Mapping[str, Skill], rule: Rule) -> bool:
    """On a benchmark's thousands of tasks a point is significant, so its skills must lose more."""
    skill = skills[name]
    if rule.guards_share and is_large_share(skill.net_loss, skill.held):
        return True
    return 100 * skill.net_loss >= _GROSS_POINTS * skill.differences.tasks and stands_out(name, skills)


def skill_causes(skills: Mapping[str, Skill], lost: Sequence[str], rule: Rule) -> dict[str, Cause]:
    """The cause for each skill that does not hold."""
    causes = dict.fromkeys(lost, Cause.SKILL_LOST)
    for name, skill in skills.items():
        if name in causes:
            continue
        if not skill.held:
            causes[name] = Cause.BASE_SCORES_NOTHING
        elif _seems_gone(name, skills, rule):
            causes[name] = Cause.SEEMS_GONE
        elif rule.anytime and not _within_margin(skill):
            causes[name] = _open_cause(name, skills, rule)
        elif skill.held < _FEWEST_TO_JUDGE:
            causes[name] = Cause.TOO_SMALL
        elif is_large_share(skill.net_loss, skill.held) or (skill.net_loss > 0 and not skill.cleared):
            causes[name] = Cause.MAY_HAVE_FALLEN
    return causes


def _within_margin(skill: Skill) -> bool:
    return 100 * paired_interval(skill.differences, 1).low > -SKILL_MARGIN * skill.differences.tasks


def _open_cause(name: str, skills: Mapping[str, Skill], rule: Rule) -> Cause:
    """A loss of the margin is not ruled out. One that is too small for that holds back a pass only if it seems lost."""
    skill = skills[name]
    alpha = _OPEN_ALPHA / len(skills) / (rule.benchmarks or 1)
    seems_lost = skill.looks_lost and _chance_of_its_loss(name, skills) <= alpha
    if seems_lost or _is_large_enough(skill, skills, alpha):
        return Cause.TOO_FEW_TASKS
    return Cause.MAY_HAVE_FALLEN if skill.net_loss > 0 else Cause.TOO_SMALL


def _is_large_enough(skill: Skill, skills: Mapping[str, Skill], alpha: float) -> bool:
    """Whether a harmless arm would rule out the margin there, at the flip rate of all skills, but for `alpha`."""
    overall = Differences.pooled(other.differences for other in skills.values())
    tasks = skill.differences.tasks
    error = math.sqrt(tasks * overall.squares / overall.tasks)
    reach = -float(scipy.special.ndtri(TAIL))
    bad_luck = -float(scipy.special.ndtri(alpha))
    # Even without a flip, a score interval reaches that many tasks.
    return SKILL_MARGIN * tasks / 100 >= reach**2 + (reach + bad_luck) * error


def _seems_gone(name: str, skills: Mapping[str, Skill], rule: Rule) -> bool:
    """Whether it keeps a quarter or less, significantly or not. A pass cannot stand on that."""
    skill = skills[name]
    if skill.held < 2 or 4 * skill.kept > skill.held:
        return False
    if skill.held >= FEWEST_HELD and not rule.benchmarks:
        return True
    return _chance_of_its_loss(name, skills) <= _GONE_ALPHA / len(skills) / (rule.benchmarks or 1)


def _chance_of_its_loss(name: str, skills: Mapping[str, Skill]) -> float:
    """Among many small skills one will seem lost by chance, so ask how often the others lose a task."""
    skill = skills[name]
    others = [skills[other] for other in skills if other != name]
    lost_by_rest = sum(other.differences.lost for other in others)
    held_by_rest = sum(other.held for other in others)
    rate = (1 + lost_by_rest) / (2 + held_by_rest)  # Laplace's rule, which never gives 0.
    return float(scipy.special.bdtrc(round(skill.net_loss) - 1, round(skill.held), min(rate, 1)))


def stands_out(name: str, skills: Mapping[str, Skill]) -> bool:
    """Whether it lost at least twice the share that the others did, and significantly more by Fisher's test."""
    others = [skill for other, skill in skills.items() if other != name]
    held = round(skills[name].held)
    lost = round(skills[name].net_loss)
    held_by_rest = round(sum(skill.held for skill in others))
    lost_by_rest = max(0, round(sum(skill.net_loss for skill in others)))
    if not held_by_rest or lost * held_by_rest < 2 * lost_by_rest * held:
        return False
    table = np.array([[lost, held - lost], [lost_by_rest, held_by_rest - lost_by_rest]])
    return bool(scipy.stats.fisher_exact(table, alternative="greater").pvalue <= ALPHA / len(skills))
