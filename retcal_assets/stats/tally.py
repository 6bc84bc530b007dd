"""What the `anytime` protocol knows so far of the total, of each skill and of health, and what it asks next."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from retcal_assets.stats import health
from retcal_assets.stats.betting import LowerBound, UpperBound
from retcal_assets.stats.health import Symptom
from retcal_assets.stats.health_tally import HealthTally
from retcal_assets.stats.pairs import Differences, PairedScreen
from retcal_assets.stats.rules import MARGIN, Rule, is_large_share
from retcal_assets.stats.skills import Skill
from retcal_assets.stats.verdict import Cause

TOTAL_NAME = "the total"
HEALTH_NAME = "health"

# The most that a loss at its margin passes. With the false fails, that leaves intervals of 95% and 90%.
FALSE_PASS = 0.04
SKILL_FALSE_PASS = 0.095
SKILL_CONFIDENCE = 90
TOTAL_FALSE_FAIL = 0.01
SKILLS_FALSE_FAIL = 0.006
PROBES_FALSE_FAIL = 0.001
PROBE_FALSE_FAIL = PROBES_FALSE_FAIL / 4
"""For `context`, `memorisation`, and each of the two parts of `sampling`."""
GLANCE_FALSE_FAIL = 0.003
"""What the one screen before a pilot can add. Its stake is fixed, so a test works this out exactly."""
FALSE_FAIL = TOTAL_FALSE_FAIL + SKILLS_FALSE_FAIL + PROBES_FALSE_FAIL + health.FALSE_FAIL + GLANCE_FALSE_FAIL

_LOSS_IN_MARGINS = 2
"""The loss that the stakes on a fail expect."""
_MOST_TASKS_AT_ONCE = 128
_MOST_FOLLOW_UPS_AT_ONCE = 4
_MOST_SUSPECTS = 3
_MOST_TASKS_FOR_A_NAME = 48
_MOST_TASKS_FOR_A_QUIET_LOSS = 120
_TASKS_FOR_A_RARE_FAULT = 500
_NO_TASKS = Differences(0, 0, 0, 0, 0)


@dataclass(frozen=True)
class Step:
    """What to ask before the next look. Nothing, once the verdict stands."""

    screens: int = 0
    """Those have every skill, in the suite's proportions."""
    follow_ups: Mapping[str, int] = field(default_factory=dict)
    """Small screens of one skill alone."""

    def __bool__(self) -> bool:
        return bool(self.screens or self.follow_ups)


class SkillTally:
    def __init__(self, points: int, false_fail: float) -> None:
        margin = points / 100
        self.seen = Skill(_NO_TASKS, 0, points)
        self.low = LowerBound(-margin, margin, SKILL_FALSE_PASS)
        self.high = UpperBound(0, _LOSS_IN_MARGINS * margin, false_fail)

    def add(self, differences: Differences, held: float) -> None:
        pooled = Differences.pooled([self.seen.differences, differences])
        self.seen = Skill(pooled, self.seen.held + held, self.seen.margin)
        self.low.add(differences)
        self.high.add(differences)

    @property
    def lost(self) -> bool:
        return self.seen.looks_lost and self.high.clears

    @property
    def holds(self) -> bool:
        return not self.seen.looks_lost and self.low.clears


class Tally:
    """Follow-ups never count towards the total, which so keeps the suite's proportions."""

    def __init__(self, rule: Rule) -> None:
        assert rule.margin is not None
        self.rule = rule
        self.screens = 0
        self.follow_ups = Counter[str]()
        self.tasks = 0
        """Of screens and follow-ups together."""
        self.total = Skill(_NO_TASKS, 0)
        self.skills: dict[str, SkillTally] = {}
        self._health: dict[str, HealthTally] = {}

        self._margin = rule.margin / 100
        lead = self._margin or MARGIN / 100
        self.low = LowerBound(-self._margin, lead, FALSE_PASS)
        # Under a tolerance of the user's own, only a loss beyond that fails.
        failing = 0 if rule.tolerance is None else -self._margin
        self.high = UpperBound(failing, _LOSS_IN_MARGINS * max(lead, MARGIN / 100), TOTAL_FALSE_FAIL)

    def add_screen(self, screen: PairedScreen) -> None:
        assert screen.skills
        if not self.screens and len(screen.skills) > 1:
            false_fail = SKILLS_FALSE_FAIL / len(screen.skills)
            self.skills = {name: SkillTally(self.rule.margin_of(name), false_fail) for name in screen.skills}
        differences = Differences.pooled(screen.skills.values())
        pooled = Differences.pooled([self.total.differences, differences])
        self.total = Skill(pooled, self.total.held + screen.control_correct)
        self.low.add(differences)
        self.high.add(differences)
        self.screens += 1
        self._add_to_parts(screen)

    def add_follow_up(self, skill: str, screen: PairedScreen) -> None:
        self.follow_ups[skill] += 1
        self._add_to_parts(screen)

    def _add_to_parts(self, screen: PairedScreen) -> None:
        assert screen.skills
        assert screen.held is not None
        self.tasks += screen.size
        for name in self.skills.keys() & screen.skills.keys():
            self.skills[name].add(screen.skills[name], screen.held[name])
        of_health = screen.health or {}
        for name, differences in of_health.items():
            if name not in self._health:
                self._health[name] = HealthTally(len(of_health))
            of_control = (screen.misbehaved or {}).get(name, 0)
            self._health[name].add(differences, of_control, (screen.worse_in or {}).get(name, {}))

    @property
    def symptoms(self) -> dict[str, Symptom]:
        return {name: tally.seen for name, tally in self._health.items()}

    def health_causes(self) -> dict[str, Cause]:
        symptoms = self.symptoms
        causes = {}
        for name, symptom in symptoms.items():
            if not symptom.over_limit:
                continue
            if self._health[name].high.clears:
                causes[name] = Cause.RISEN
            else:
                causes[name] = health.unproven_cause(name, symptoms)
        return causes

    @property
    def fails(self) -> bool:
        lost_a_skill = any(tally.lost for tally in self._binding_skills().values())
        return self._total_fails or lost_a_skill or Cause.RISEN in self._binding_health().values()

    def in_doubt(self) -> list[str]:
        names = [] if self._total_holds else [TOTAL_NAME]
        names += self._skills_in_doubt()
        return [*names, HEALTH_NAME] if self._health_in_doubt or self._leads() else names

    def next_step(self) -> Step:
        if not self.screens:
            return Step(1)
        if self.fails:
            unsettled = {name: self._follow_ups_for(name) for name in self._unsettled_quiet_skills()}
            return self._within_limit(Step(0, unsettled | self._follow_ups_of_suspects()))
        in_doubt = self._skills_in_doubt()
        leads = dict.fromkeys(self._leads(), _MOST_FOLLOW_UPS_AT_ONCE)
        if self._total_holds and (leads or not self._health_in_doubt):
            if self.rule.follow_up_size:
                follow_ups = {name: self._follow_ups_for(name) for name in in_doubt}
                return self._within_limit(Step(0, follow_ups | leads))
            return self._within_limit(Step(1 if in_doubt else 0))
        # The other skills get their tasks from the screens that the total needs anyway.
        return self._within_limit(Step(self._screens_at_once(), self._follow_ups_of_suspects()))

    def tasks_left(self) -> int:
        """A forecast, which decides nothing."""
        for_total = 0.0 if self._total_holds else self._tasks_for_total()
        for_skills = sum(self.skills[name].low.tasks_to_clear for name in self._skills_in_doubt())
        left = 0 if self.fails else round(max(for_total, for_skills))
        return min(max(left, self._size_of(self.next_step())), self._room)

    @property
    def _total_looks_lost(self) -> bool:
        if self.total.net_loss >= self._margin * self.total.differences.tasks:
            return True
        return self.rule.guards_share and is_large_share(self.total.net_loss, self.total.held)

    @property
    def _total_fails(self) -> bool:
        return self._total_looks_lost and self.high.clears

    @property
    def _total_holds(self) -> bool:
        return not self._total_looks_lost and self.low.clears

    @property
    def _health_in_doubt(self) -> bool:
        if Cause.SEEMS_RISEN in self._binding_health().values():
            return True
        if self.tasks >= _TASKS_FOR_A_RARE_FAULT:
            return False
        binding = self._health.keys() - self.rule.advisory
        return any(self._health[name].may_prove_risen for name in binding)

    def _leads(self) -> list[str]:
        """Skills whose own tasks would soonest show or clear a new habit."""
        if not self.rule.follow_up_size or self.fails:
            return []
        leads = []
        for name, tally in self._health.items():
            skill = tally.lead
            if name in self.rule.advisory or skill not in self.skills:
                continue
            has_room = self.skills[skill].seen.differences.tasks < _MOST_TASKS_FOR_A_QUIET_LOSS
            if has_room or tally.seen.is_new_habit:
                leads.append(skill)
        return leads

    def _binding_health(self) -> dict[str, Cause]:
        return {name: cause for name, cause in self.health_causes().items() if name not in self.rule.advisory}

    def _binding_skills(self) -> dict[str, SkillTally]:
        return {name: tally for name, tally in self.skills.items() if self.rule.binds(name)}

    def _skills_in_doubt(self) -> list[str]:
        return [name for name, tally in self._binding_skills().items() if not tally.holds]

    def _unsettled_quiet_skills(self) -> list[str]:
        """A fail on one thing must not leave unseen what no chat would show either."""
        if self._is_broken or not self.rule.follow_up_size:
            return []
        names = []
        for name in self._skills_in_doubt():
            tally = self.skills[name]
            has_room = tally.seen.differences.tasks < _MOST_TASKS_FOR_A_QUIET_LOSS
            if name in self.rule.quiet and not tally.lost and has_room:
                names.append(name)
        return names

    def _follow_ups_of_suspects(self) -> dict[str, int]:
        """A quiet loss is seldom whole, and so takes more tasks to show."""
        return {name: _MOST_FOLLOW_UPS_AT_ONCE if name in self.rule.quiet else 1 for name in self._suspects()}

    def _suspects(self) -> list[str]:
        """Skills that a few more tasks would name or clear."""
        if not self.rule.follow_up_size:
            return []
        unproven = {}
        for name, tally in self._binding_skills().items():
            if tally.seen.looks_lost and not tally.lost:
                unproven[name] = tally.seen.differences.tasks
        standing_out = self._standing_out(
            [name for name in unproven if unproven[name] < _MOST_TASKS_FOR_A_NAME]
        )
        quiet = self.rule.safeguards if self._is_broken else self.rule.quiet
        return [
            name
            for name, tasks in unproven.items()
            if name in standing_out or (name in quiet and tasks < _MOST_TASKS_FOR_A_QUIET_LOSS)
        ]

    @property
    def _is_broken(self) -> bool:
        """As a whole, so that most skills fall with it."""
        return is_large_share(self.total.net_loss, self.total.held)

    def _standing_out(self, names: Sequence[str]) -> list[str]:
        """Those that seem to have lost twice the share that the others did."""
        if Cause.RISEN in self._binding_health().values():
            return []
        lost_by_all = sum(tally.seen.net_loss for tally in self.skills.values())
        held_by_all = sum(tally.seen.held for tally in self.skills.values())
        suspects = []
        for name in names:
            seen = self.skills[name].seen
            if seen.net_loss * (held_by_all - seen.held) >= 2 * (lost_by_all - seen.net_loss) * seen.held:
                suspects.append(name)
        return suspects if len(suspects) <= _MOST_SUSPECTS else []

    def _tasks_for_total(self) -> float:
        bound = self.high if self._total_looks_lost else self.low
        return bound.tasks_to_clear

    def _screens_at_once(self) -> int:
        """An engine answers several screens together much sooner than in turn. So go half the likely way."""
        half_way = math.ceil(self._tasks_for_total() / 2 / self._screen_size)
        return max(1, min(half_way, self.screens, _MOST_TASKS_AT_ONCE // self._screen_size))

    def _follow_ups_for(self, skill: str) -> int:
        half_way = math.ceil(self.skills[skill].low.tasks_to_clear / 2 / self.rule.follow_up_size)
        return max(1, min(half_way, _MOST_FOLLOW_UPS_AT_ONCE))

    @property
    def _screen_size(self) -> int:
        return self.total.differences.tasks // self.screens

    @property
    def _room(self) -> int:
        return max(0, self.rule.max_tasks - self.tasks)

    def _size_of(self, step: Step) -> int:
        return step.screens * self._screen_size + sum(step.follow_ups.values()) * self.rule.follow_up_size

    def _within_limit(self, step: Step) -> Step:
        screens = min(step.screens, self._room // self._screen_size)
        room = self._room - screens * self._screen_size
        follow_ups = {}
        for name, wanted in step.follow_ups.items():
            count = min(wanted, room // self.rule.follow_up_size)
            if count:
                follow_ups[name] = count
            room -= count * self.rule.follow_up_size
        return Step(screens, follow_ups)
