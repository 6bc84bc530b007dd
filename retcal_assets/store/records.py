"""The rows of the lake's small tables, as objects. Their fields are those of `store/lake_tables.py`, in order."""

import json
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

from retcal_assets.config import GradingRule
from retcal_assets.engines.protocol import SERVED
from retcal_assets.models import Composite

BENCHMARK = "benchmark:"
"""How the suite of a benchmark's screens starts."""
VARIANT = " |"
"""In the suite of a screen that is derived from a task file's, what follows the benchmark's name."""
DETAILS = ("totals", "grades", "completions")
"""How much is known of a cell, least first."""


@dataclass(frozen=True)
class PinnedArm:
    arm: str
    tree_sha256: str
    composite: str
    for_gate: bool
    created_at: str = ""

    @property
    def files(self) -> Composite:
        return _composite(self.composite)


_composite = lru_cache(maxsize=4096)(Composite.from_json)


@dataclass(frozen=True)
class StoredScreen:
    screen: str
    role: str
    suite: str | None
    seed: int | None
    size: int
    screen_sha256: str | None
    ids_sha256: str | None
    skills: list[str] | None
    receipt: str | None
    origin: str
    batch: str = ""
    created_at: str = ""

    @property
    def frozen(self) -> bool:
        """Whether its prompts and answers are here, so that an arm can be run on it."""
        return self.screen_sha256 is not None

    @property
    def fixed(self) -> bool:
        """Whether it is a task file that `check` or `gate` runs again and again."""
        return self.frozen and (self.suite or "").startswith(BENCHMARK)

    @property
    def benchmark(self) -> str:
        """Its own name, or that of the task file that it is derived from."""
        name, is_variant, _ = (self.suite or "").partition(VARIANT)
        return name.removeprefix(BENCHMARK) if is_variant and self.fixed else self.screen

    @property
    def corpora(self) -> list[Any]:
        """Those that its receipt says it was checked against."""
        return list(json.loads(self.receipt or "{}").get("corpora", []))

    @property
    def kind(self) -> tuple[str | None, int]:
        """Only screens of one kind are pooled."""
        return self.suite, self.size

    @cached_property
    def skill_masks(self) -> dict[str, int]:
        """For each skill, its tasks' bits in a grading that is read as a binary number."""
        return _masks(tuple(self.skills or ()))


@lru_cache(maxsize=16)
def _masks(skills: tuple[str, ...]) -> dict[str, int]:
    masks: dict[str, int] = {}
    for bit, skill in enumerate(reversed(skills)):
        masks[skill] = masks.get(skill, 0) | (1 << bit)
    return dict(sorted(masks.items()))


class Grading(NamedTuple):
    cell: str
    grader_version: int | None
    strict: str
    lenient: str | None
    unparsed: int | None
    cap_contacts: int | None
    scores: list[float] | None = None
    lenient_scores: list[float] | None = None
    batch: str = ""

    def bits(self, rule: GradingRule) -> str:
        """Grades that came without completions are the same under either rule."""
        return self.lenient if rule == "lenient" and self.lenient else self.strict

    def values(self, rule: GradingRule) -> list[float]:
        """Each task's score, in order of task id."""
        if rule == "lenient" and self.lenient_scores:
            return self.lenient_scores
        marks: list[float] = list(map(int, self.bits(rule)))
        if not self.scores:
            return marks
        # Partial credit is the same under either rule.
        return [score if 0 < score < 1 else mark for score, mark in zip(self.scores, marks, strict=True)]


class Cell(NamedTuple):
    cell: str
    arm: str
    """The name under which it was stored. Every arm of the same identity shares the cell."""
    screen: str
    size: int
    answered: str | None
    identity: str | None
    detail: str
    total_correct: int | None
    text_sha256: str | None
    conditions: str
    provenance: str
    load_seconds: float | None = None
    generate_seconds: float | None = None
    grading: Grading | None = None
    batch: str = ""
    created_at: str = ""

    @property
    def ran_here(self) -> bool:
        return self.identity is not None

    @property
    def authenticated(self) -> bool:
        return self.ran_here and f'"engine":"{SERVED}"' not in self.conditions

    @property
    def graded(self) -> bool:
        return self.grading is not None or self.total_correct is not None

    def correct(self, rule: GradingRule) -> float | None:
        """The sum of the scores: an integer, unless some are partial. None until the cell is graded."""
        if not self.grading:
            return self.total_correct
        if self.grading.scores:
            return round(sum(self.grading.values(rule)), 9)
        return self.grading.bits(rule).count("1")
