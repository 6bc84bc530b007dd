"""The verdict on one model. The terminal, JSON, Markdown, JUnit, the model card, the report and the UI render it."""

from typing import Literal

from pydantic import BaseModel, Field

from retcal_assets.checks.result import CheckResult
from retcal_assets.config import GradingRule
from retcal_assets.evaluation.plans.policy import Policy
from retcal_assets.evaluation.verdicts.coverage import CoverageItem
from retcal_assets.evaluation.verdicts.record import Record, absent
from retcal_assets.evaluation.verdicts.summary import Summary
from retcal_assets.stats.rules import SKILL_MARGIN, STRICT_MARGIN
from retcal_assets.stats.verdict import Status
from retcal_assets.suites.everyday import STRICT


class Question(BaseModel, frozen=True):
    """What an attempt asked, as it is shown."""

    arm: str
    attempt: int
    confirms: int
    protocol: str
    fail_on_skill_loss: bool
    band: float
    benchmarks: dict[str, list[str]]
    """The screens of each."""
    policy: Policy
    system: str | None = None
    temperature: float | None = None
    """Those of production, for both models."""
    grading: GradingRule
    suite: str | None
    retrospective: bool
    started_at: str


class Attempt(Question, frozen=True):
    """An attempt in brief, as it is listed beside another's verdict."""

    against: list[str]
    verdict: Status | Literal["unfinished"]
    void: str | None
    screens: list[str]
    reason: str | None = Field(default=None, exclude_if=absent)
    """Of one that stands against the model."""


class Standing(BaseModel, frozen=True):
    verdict: Status
    """The worst of this verdict and the model's latest on each other question."""
    attempts: list[Attempt]
    """Those others that do not pass."""


class Floor(BaseModel, frozen=True):
    """The flips of a control against itself."""

    arm: str
    against: str
    way: str
    tasks: int
    lost: int
    gained: int


class Verdict(Record, Question, frozen=True):
    """The question, its record, and how it stands among the study's other attempts. `gate --json` prints it."""

    summary: Summary
    coverage: list[CoverageItem]
    standing: Standing
    tree_sha256: str | None
    against_sha256: dict[str, str | None]
    step: int | None
    """Of a training run's checkpoint."""
    floors: list[Floor]
    earlier_verdicts: list[str]
    other_attempts: list[Attempt]
    gates_against_controls: int
    chance_any_wrong: float | None
    servers: list[str]
    """The study's, whose addresses shared outputs mask."""
    never: list[str]
    """The patterns that any of the study's checks forbade. Shared outputs mask what matches."""
    other_gate: "Verdict | None" = None
    """In format 2, a checkpoint had a verdict on task files and one on fresh tasks. The worse holds the other."""

    def margin_of(self, check: CheckResult) -> int:
        """The loss that a pass under `anytime` rules out in that skill or probe."""
        is_strict = check.is_of_everyday(bool(self.fit)) and check.name in STRICT
        return STRICT_MARGIN if is_strict else SKILL_MARGIN
