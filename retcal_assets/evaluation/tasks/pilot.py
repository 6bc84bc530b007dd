"""Fitting the everyday suite to a parent, by a few short rounds on the parent alone.

Each round is a stored screen whose seed follows from the parent, so asking again runs nothing and gives the same fit.
"""

import logging
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Any

from retcal_assets.checks.replies import Reply
from retcal_assets.config import SuiteConfig
from retcal_assets.engines.formats.choice import format_of
from retcal_assets.engines.protocol import BUILT_IN_ENGINES
from retcal_assets.engines.sight import why_blind
from retcal_assets.engines.trials import ROUND_TRIP
from retcal_assets.errors import RetcalError
from retcal_assets.evaluation.evidence.replies import read_replies
from retcal_assets.evaluation.running.arms import authenticate_arm
from retcal_assets.evaluation.running.cells import fill, raise_failures
from retcal_assets.evaluation.running.generation import engine_spec
from retcal_assets.evaluation.running.grades import grade_cells
from retcal_assets.evaluation.running.reuse import PilotCache
from retcal_assets.evaluation.tasks import screens
from retcal_assets.models import Authenticated
from retcal_assets.names import listing
from retcal_assets.scoring.reply import has_thought
from retcal_assets.stats.rules import USUAL_TASKS
from retcal_assets.store.study import Study
from retcal_assets.suites import Suite, everyday
from retcal_assets.suites.everyday import completion
from retcal_assets.suites.portions import small_screens
from retcal_assets.suites.production import Production
from retcal_assets.suites.suite import chosen_skills
from retcal_assets.tasks import Prompt

log = logging.getLogger(__name__)

_TASKS = 12
_ROUNDS = 5
# The parent's mean score from which a level is too easy, and up to which it is too hard or out of reach.
_EASY = 0.85
_HARD = 0.25
_LACKED = 0.1
_FIRST_LEVEL_FROM_BYTES = (1e9, 6e9, 4e10)
"""Weights above each of these sizes start a level higher: about 0.5, 3 and 20 billion parameters."""
_THINKING_TOKENS = 4096
_LEAST_THINKING = 512


@dataclass
class _Climb:
    """One skill's way up or down its levels."""

    level: int
    top: int
    scores: dict[int, float]
    extra_tokens: int = 0
    is_conduct: bool = False

    def step(self) -> bool:
        """Go to the next level to try, and say whether there is one."""
        score = self.scores[self.level]
        # A way of behaving is also tried under pressure, which is not always harder.
        if score >= _EASY or (self.is_conduct and score > _LACKED):
            wanted = self.level + 1
        elif score <= _HARD:
            wanted = self.level - 1
        else:
            return False
        if not 1 <= wanted <= self.top or wanted in self.scores:
            return False
        self.level = wanted
        return True

    def levels(self) -> list[int]:
        """One in the middle; else the two on either side of it, or the nearest. Empty if the skill is lacked."""
        scores = self.scores
        if self.is_conduct:
            # A loss shows best where the parent behaves well, so an easy level is kept beside a harder one.
            return sorted(level for level in scores if scores[level] > _HARD)
        middle = [level for level in scores if _HARD < scores[level] < _EASY]
        if middle:
            return middle
        in_reach = sorted(level for level in scores if scores[level] > _LACKED)
        easy = [level for level in in_reach if scores[level] >= _EASY]
        if not easy:
            return in_reach[:1]
        highest = easy[-1]
        return [highest, highest + 1] if highest + 1 in in_reach else [highest]


def lacked_room(reply: Reply) -> bool:
    """A reply that loops would fill any room."""
    return bool(reply.written.cut) and reply.score < 1 and "looping" not in reply.flags


class Pilot:
    def __init__(
        self,
        study: Study,
        parent: str,
        config: SuiteConfig,
        weights: Authenticated,
        others: Sequence[str],
        production: Production,
    ) -> None:
        self._production = production
        self._others = others
        self._study = study
        self._parent = parent
        self._config = config
        self._cache = PilotCache(study, parent)
        self._format: Any = None
        self._spec = spec = engine_spec(study, parent, weights)
        # An engine from elsewhere writes chats in its own way.
        if spec.engine in BUILT_IN_ENGINES:
            self._format = format_of(spec)
        self._as_text = bool(self._format) and not self._format.has_template
        if self._as_text and production.system:
            raise RetcalError(f"{parent} has no chat template, so everyday has no place for --system.")
        if self._format:
            self._format.length(self._sample("facts", 1))  # It raises for a template that cannot be used.
        self._marker = self._format.call_marker if self._format else ""
        self._thinking_tokens = 0
        self._thought: dict[str, int] = {}
        self._left_out: dict[str, str] = {}

    def run(self) -> Suite:
        climbs = self._start()
        trying = list(climbs)
        for number in range(1, _ROUNDS + 1):
            if trying:
                trying = self._round(number, climbs, trying)
        levels = {}
        for skill, climb in climbs.items():
            if climb.levels():
                levels[skill] = climb.levels()
            else:
                lowest = min(climb.scores, default=climb.level)
                right = round(climb.scores.get(lowest, 0) * _TASKS)
                self._left_out[skill] = f"{self._parent} got {right} of {_TASKS} right at level {lowest}"
        if not levels:
            raise RetcalError(
                f"{self._parent} lacks every skill of the everyday suite, so it has nothing to lose there. "
                "Choose --suite starter, or give a file of tasks or of plain text."
            )
        notes = [f"Left out {skill}: {cause}." for skill, cause in self._left_out.items()]
        fit = self._fit(climbs, levels, self._thought)
        return replace(
            self._suite(self._config, fit),
            notes=tuple(notes),
            fit={"levels": levels, "left_out": self._left_out},
        )

    def first_guess(self) -> Suite | None:
        climbs = self._start()
        levels = {skill: [climb.level] for skill, climb in climbs.items()}
        if levels.keys() <= everyday.CONDUCT.keys():
            return None
        _, seed = self._screen_of(1, self._fit(climbs, levels, {}))
        if str(seed) in self._study.catalog().screens or self._cache.holds(str(seed)):
            return None
        # Before the pilot it is not known how the parent behaves, and four tasks would show little.
        for skill in everyday.CONDUCT:
            if levels.pop(skill, None):
                self._left_out[skill] = "the check ended at a glance, before it was asked"
        suite = small_screens(self._suite(self._config, self._fit(climbs, levels, {})))
        return replace(suite, fit={"levels": levels, "left_out": self._left_out}, is_glance=True)

    def _suite(self, config: SuiteConfig, fit: everyday.Fit) -> Suite:
        return self._production.suite(everyday.fitted(config, fit))

    def _sample(self, skill: str, level: int) -> Prompt:
        task = everyday.task(everyday.Fit({}, as_text=self._as_text), skill, level, 0)
        return self._production.prompt(task.prompt)

    def _start(self) -> dict[str, _Climb]:
        composite = self._study.catalog().pinned[self._parent].files
        size = sum(file.size for file in (composite.base or composite.weights).files)
        first = 1 + sum(size > limit for limit in _FIRST_LEVEL_FROM_BYTES)
        climbs = {}
        for skill in chosen_skills(self._config, list(everyday.all_skills()), everyday.NAME):
            obstacle = self._obstacle(skill)
            top = 0 if obstacle else self._top(skill)
            if not top:
                self._left_out[skill] = obstacle or f"its tasks do not fit the context of {self._parent}"
            elif skill in everyday.CONDUCT:
                climbs[skill] = _Climb(1, top, {}, is_conduct=True)
            else:
                climbs[skill] = _Climb(min(first, top), top, {})
        return climbs

    def _obstacle(self, skill: str) -> str | None:
        """Why the skill's tasks cannot be put to the models."""
        if self._as_text and skill not in completion.SKILLS:
            return f"{self._parent} has no chat template, so it is asked in completion form"
        prompt = self._sample(skill, 1)
        if prompt.images:
            return self._why_no_pictures()
        held = {
            "tools": prompt.tools,
            ROUND_TRIP: prompt.messages[-1].role == "tool",
            "a system message": prompt.messages[0].role == "system",
        }
        for trial in held if self._format else ():
            if held[trial] and not self._format.takes(trial):
                return f"the chat template of {self._parent} has no place for {trial}"
        return None

    def _why_no_pictures(self) -> str | None:
        cause = why_blind(self._spec)
        if cause:
            return f"{self._parent} {cause}"
        for arm in self._others:
            cause = why_blind(engine_spec(self._study, arm, authenticate_arm(self._study, arm)))
            if cause:
                return f"{arm} {cause}"
        return None

    def _spare(self, skill: str, level: int) -> float:
        """The tokens of the context that a task leaves, with a margin for longer ones."""
        if not self._format or not self._format.context:
            return float("inf")
        prompt = self._sample(skill, level)
        used = 1.15 * self._format.length(prompt) + 100
        return float(self._format.context - used - (prompt.max_new_tokens or 0))

    def _top(self, skill: str) -> int:
        """Its highest level that fits the context, or 0."""
        levels = range(everyday.all_skills()[skill].LEVELS, 0, -1)
        return next((level for level in levels if self._spare(skill, level) >= 0), 0)

    def _fit(
        self, climbs: dict[str, _Climb], levels: dict[str, list[int]], thought: dict[str, int]
    ) -> everyday.Fit:
        extra = {}
        for skill, chosen in levels.items():
            for_thinking = min(self._thinking_tokens, thought.get(skill, _THINKING_TOKENS))
            wanted = for_thinking + climbs[skill].extra_tokens
            extra[skill] = int(min(wanted, self._spare(skill, max(chosen))))
        return everyday.Fit(levels, extra, self._marker, self._as_text)

    def _round(self, number: int, climbs: dict[str, _Climb], skills: list[str]) -> list[str]:
        """Try each of these skills at its level. Return those that need another try."""
        levels = {skill: [climbs[skill].level] for skill in skills}
        replies = self._ask(number, self._fit(climbs, levels, {}))
        if not self._thinking_tokens and any(has_thought(reply.text, opened=False) for reply in replies):
            self._thinking_tokens = _THINKING_TOKENS
            return skills
        if self._thinking_tokens:
            self._size_thinking(replies)
        by_skill: dict[str, list[Reply]] = defaultdict(list)
        for reply in replies:
            by_skill[reply.skill].append(reply)
        again = []
        for skill, own in by_skill.items():
            climb = climbs[skill]
            climb.scores[climb.level] = fmean(reply.score for reply in own)
            cramped = sum(lacked_room(reply) for reply in own)
            # Above a level that it has mastered, room is worth a try only if something was right.
            promising = climb.scores[climb.level] > 0 or climb.level == min(climb.scores)
            if 3 * cramped >= _TASKS and promising and not climb.extra_tokens and not self._as_text:
                climb.extra_tokens = 2 * (everyday.TOKENS[climb.level - 1] + self._thinking_tokens)
                again.append(skill)
            elif climb.step():
                again.append(skill)
        return again

    def _size_thinking(self, replies: list[Reply]) -> None:
        """A gate's tasks get twice the room that the parent's longest reply took."""
        for reply in replies:
            if "looping" in reply.flags:
                continue
            needed = max(_LEAST_THINKING, 2 * (reply.tokens or _THINKING_TOKENS))
            self._thought[reply.skill] = max(self._thought.get(reply.skill, 0), needed)

    def _screen_of(self, number: int, fit: everyday.Fit) -> tuple[Suite, int]:
        """A round's suite and seed."""
        catalog = self._study.catalog()
        config = self._config.model_copy(update={"size": _TASKS * len(fit.levels)})
        suite = self._suite(config, fit)
        identity = catalog.setup.lasting_identity(catalog.pinned[self._parent])
        return suite, screens.derived_seed(["pilot", identity, suite.identity, number])

    def _ask(self, number: int, fit: everyday.Fit) -> list[Reply]:
        study = self._study
        parent = self._parent
        suite, seed = self._screen_of(number, fit)
        (name,) = screens.draw(study, suite, [seed], "pilot", "pilot")
        if study.catalog().lacks(parent, name):
            self._cache.restore(name)
        if study.catalog().lacks(parent, name):
            log.info("Fitting the suite to %s, round %d: %s.", parent, number, listing(fit.levels, 10))
            if study.wait:
                study.wait.begin(f"Fitting the suite to {parent}", suite.size + 2 * USUAL_TASKS)
            raise_failures(fill(study, {parent: [name]}))
            self._cache.keep(name)
        grade_cells(study)
        return read_replies(study.catalog(), study.catalog().grid[parent][name])
