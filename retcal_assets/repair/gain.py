"""What a tune gained, and how much of it a copy keeps. The base itself passes any check, and keeps none."""

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from difflib import SequenceMatcher
from functools import cached_property
from itertools import takewhile
from typing import NamedTuple

from retcal_assets.checks.result import Figures
from retcal_assets.evaluation.evidence.gathering import gather
from retcal_assets.evaluation.judge.marking import run_judge
from retcal_assets.evaluation.picks import on_half
from retcal_assets.evaluation.plans.drafts import benchmarks_and_policy, draft
from retcal_assets.evaluation.plans.policy import Policy, standing_policy
from retcal_assets.evaluation.running.cells import fill, raise_failures
from retcal_assets.evaluation.running.grades import grade_cells
from retcal_assets.evaluation.tasks.screens import derived_seed, store_probe
from retcal_assets.names import listing
from retcal_assets.repair import training_data
from retcal_assets.repair.asking import answered
from retcal_assets.repair.bench import Bench
from retcal_assets.scoring import PER_BYTE
from retcal_assets.suites import screen_hash
from retcal_assets.tasks import Prompt, Task

LEAST_GAIN = 1
"""In points. A share of less would be noise."""
_ROWS = 48
_REPLY_TOKENS = 48


class Likeness(NamedTuple):
    """On the training prompts that the tune and the base answer differently."""

    like_the_tune: int
    prompts: int


@dataclass
class Gain:
    """In points, on one half of the benchmarks that must improve, or else of a sample of the training data."""

    bench: Bench
    half: int
    _measured: dict[str, list[Figures]] = field(default_factory=dict)

    @property
    def improved(self) -> list[str]:
        """The screens of those benchmarks."""
        request, catalog = self.bench.request, self.bench.study.catalog()
        names = request.policy.over(standing_policy(request.settings)).improve
        return [screen for screen in request.screens if catalog.screens[screen].benchmark in names]

    @property
    def is_measurable(self) -> bool:
        return bool(self.improved or self.bench.study.trained_on)

    @property
    def subject(self) -> str:
        screens = self.bench.study.catalog().screens
        names = [screens[name].benchmark for name in self.improved]
        return listing(names) if names else "the likelihood of its training data"

    def of(self, arm: str) -> float:
        return sum(change.points or 0 for change in self._changes(arm))

    def kept(self, arm: str, tune: str) -> float:
        """The share of the tune's gain. On training data, it is at most that of the replies that stay like its own."""
        share = self.of(arm) / max(self.of(tune), LEAST_GAIN)
        likeness = self._likeness(arm, tune)
        return min(share, likeness.like_the_tune / likeness.prompts) if likeness else share

    def sentence(self, arm: str, tune: str) -> str:
        kept = f"It keeps {self.kept(arm, tune):.0%} of its gain"
        points = f"{self.of(arm):+.0f} of {self.of(tune):+.0f} points"
        likeness = self._likeness(arm, tune)
        if not likeness:
            return f"{kept} on {self.subject} ({points})."
        return (
            f"{kept}: {points} on {self.subject}, and it answers {likeness.like_the_tune} of {likeness.prompts} "
            "of those prompts more like the tune than like the base."
        )

    def _likeness(self, arm: str, tune: str) -> Likeness | None:
        """Where a reply's first word decides, a copy can keep most of the likelihood and reply as the base does."""
        chats = [] if self.improved else [one.prompt for one in self._examples if not one.prompt.is_plain]
        if not chats:
            return None
        replies = [self._replies(name, chats) for name in (self.bench.base, tune, arm)]
        are_like_the_tune = [
            is_like_the_tune(of_base, of_tune, of_copy)
            for of_base, of_tune, of_copy in zip(*replies, strict=True)
            if of_base != of_tune
        ]
        return Likeness(sum(are_like_the_tune), len(are_like_the_tune)) if are_like_the_tune else None

    def may_be_chance(self, arm: str) -> bool:
        """No copy could then be confirmed to have improved."""
        return any(one.low is not None and one.low <= 0 for one in self._changes(arm))

    def _changes(self, arm: str) -> list[Figures]:
        if arm not in self._measured:
            measure = self._on_benchmarks if self.improved else self._on_training_data
            self._measured[arm] = measure(arm)
        return self._measured[arm]

    def _on_benchmarks(self, arm: str) -> list[Figures]:
        """As a check would measure it, but with no verdict: these tasks alone say nothing of what may ship."""
        study, base = self.bench.study, self.bench.base
        names = [study.catalog().screens[screen].benchmark for screen in self.improved]
        alone = replace(self.bench.request, screens=self.improved, suites=[], policy=Policy(improve=names))
        request = on_half(study, alone, self.half)
        raise_failures(fill(study, {base: list(request.screens), arm: list(request.screens)}))
        grade_cells(study)
        if request.judge:
            request = replace(request, judgings=run_judge(study, request.judge, [arm], base, request.screens))

        catalog = study.catalog()
        plan = draft(catalog, request, arm, [], *benchmarks_and_policy(catalog, request, {}, warn=False))
        return [gather(catalog, part, base)[0].change for part in plan.parts()]

    @cached_property
    def _examples(self) -> list[training_data.Example]:
        examples = training_data.sample(self.bench.study.trained_on, _ROWS, self.bench.request.production)
        return examples[self.half - 1 :: 2] or examples

    def _replies(self, arm: str, prompts: Sequence[Prompt]) -> list[str]:
        written = answered(self.bench.study, arm, prompts, purpose="gain", tokens=_REPLY_TOKENS)
        return [one.reply for one in written]

    def _on_training_data(self, arm: str) -> list[Figures]:
        """A point is 1% fewer bits than the base needs for the replies. It has no interval."""
        study, base = self.bench.study, self.bench.base
        tasks = _as_tasks(self._examples)
        screen = str(derived_seed(["gain", screen_hash(tasks)]))
        store_probe(study, screen, "gain", tasks)
        raise_failures(fill(study, {base: [screen], arm: [screen]}))
        grade_cells(study)

        def bits(name: str) -> float:
            grading = study.catalog().grid[name][screen].grading
            assert grading
            chances = zip(tasks, grading.values("strict"), strict=True)
            return -sum(len(task.expected.encode()) * math.log2(chance or 1e-300) for task, chance in chances)

        return [Figures(100 * (1 - bits(arm) / (bits(base) or 1)))]


def is_like_the_tune(of_base: str, of_tune: str, of_copy: str) -> bool:
    return _nearness(of_copy, of_tune) > _nearness(of_copy, of_base)


def _nearness(one: str, other: str) -> tuple[int, float]:
    """The opening words that they share count first, since greedy replies drift apart by chance after those."""
    pairs = zip(one.split(), other.split(), strict=False)
    opening = list(takewhile(lambda pair: pair[0] == pair[1], pairs))
    return len(opening), SequenceMatcher(None, one, other, autojunk=False).ratio()


def _as_tasks(examples: Sequence[training_data.Example]) -> list[Task]:
    tasks = []
    for number, one in enumerate(examples):
        continuations = json.dumps([one.reply], ensure_ascii=False)
        prompt = replace(one.prompt, task_id=f"{number:03}", continuations=continuations, temperature=None)
        tasks.append(Task(prompt, "training data", one.reply, scorer=PER_BYTE))
    return tasks
