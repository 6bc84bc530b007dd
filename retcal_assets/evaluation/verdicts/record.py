"""The record of a finished attempt. It is stored as JSON, and so is part of the study's format.

A field with a default is one that an earlier format may lack.
"""

from typing import Any, Literal

from pydantic import BaseModel, Field

from retcal_assets.checks.replies import Exchange, Reply
from retcal_assets.checks.result import CheckResult, per_screen_in_points
from retcal_assets.evaluation.evidence.comparison import PairFigures, Score
from retcal_assets.models.packaging import Kind, Severity
from retcal_assets.scoring.in_words import in_words
from retcal_assets.stats.planning import ErrorRates
from retcal_assets.stats.verdict import Status

Blame = Literal["weights", "packaging", "both"]


def absent(value: object) -> bool:
    """For a key that the JSON has only where it applies."""
    return not value


class Subject(BaseModel, frozen=True):
    """What stored screens asked, by which a later attempt is known to ask it again."""

    name: str
    tasks: int = 0
    prompts: str | None = None
    """A task file's digest, less its answers."""


class Outcome(PairFigures, frozen=True):
    """Against one control. With benchmarks, the figures are those of the one that decides."""

    verdict: Status
    reason: str
    tasks_needed: int | None = None
    """The tasks in all that would settle an `undecided`, where more tasks would."""
    error_rates: ErrorRates | None = None
    band: float | None = None
    tolerance: float | None = None
    sampling: str | None = None
    subjects: list[Subject] | None = None
    follow_ups: list[str] = Field(default=[], exclude_if=absent)
    """Screens of one skill that was in doubt. The figures here leave them out, as the total does."""
    follow_up_tasks: int | None = Field(default=None, exclude_if=absent)
    """Those of them that counted. Another model's check may have drawn more."""
    benchmark: str | None = Field(default=None, exclude_if=absent)
    benchmarks: dict[str, "Outcome"] = Field(default={}, exclude_if=absent)

    @property
    def parts(self) -> list["Outcome"]:
        return list(self.benchmarks.values()) or [self]

    def as_check(self, control: str) -> CheckResult:
        """The one check of a record that has no others."""
        figures = per_screen_in_points(self.pooled_delta, self.low, self.high, self.screen_size)
        return CheckResult(
            name="total",
            kind="total",
            verdict=self.verdict,
            reason=self.reason,
            against=control,
            **figures._asdict(),
        )


class FileDifference(BaseModel, frozen=True):
    kind: Kind
    detail: str
    severity: Severity
    settings: tuple[str, ...] = ()
    unexercised: str | None = None
    against: str


class QuotedReply(BaseModel, frozen=True):
    reply: str
    score: Score
    flags: list[str]
    is_scored: bool = True

    @classmethod
    def of(cls, reply: Reply, most: int | None) -> "QuotedReply":
        return cls(
            reply=reply.text[:most], score=reply.score, flags=sorted(reply.flags), is_scored=reply.is_scored
        )


class Example(BaseModel, frozen=True):
    """One task, with both replies."""

    screen: str
    task_id: str
    skill: str
    prompt: str
    arm: QuotedReply
    against: QuotedReply
    expected: str | None = Field(default=None, exclude_if=absent)
    """Where it is the file's answer that is in doubt."""
    earlier: list[tuple[str, str]] = Field(default=[], exclude_if=absent)
    """The rest of the prompt, by role."""
    wanted: str | None = Field(default=None, exclude_if=absent)
    """What the task expects, in words."""

    @classmethod
    def of(cls, exchange: Exchange, most: int | None = None, expected: str | None = None) -> "Example":
        """`most` limits the characters of each text. A prompt keeps its end, where the question usually is."""
        prompt = exchange.model.question
        return cls(
            screen=exchange.place[0],
            task_id=exchange.model.task_id,
            skill=exchange.model.skill,
            prompt=prompt[-most:] if most else prompt,
            arm=QuotedReply.of(exchange.model, most),
            against=QuotedReply.of(exchange.base, most),
            expected=expected,
            earlier=[(role, text[:most]) for role, text in exchange.model.earlier],
            wanted=in_words(exchange.model.scorer, exchange.model.expected or "")[:most],
        )


class Explanation(BaseModel, frozen=True):
    cause: str | None = None
    blame: Blame | None = None
    lines: list[str]
    example: Example | None = None
    next: str
    repair: str | None = None
    """The `fix` command, where one applies."""
    against: str


class LeftOut(BaseModel, frozen=True):
    name: str
    reason: str


class Record(BaseModel, frozen=True):
    verdict: Status
    void: str | None = None
    """Why a pass does not count. Its verdict is then `undecided`."""
    screens: list[str]
    authenticated: bool
    against: dict[str, Outcome]
    checks: list[CheckResult]
    differences: list[FileDifference] = []
    explanation: Explanation | None = None
    fit: dict[str, Any] | None = None
    """What the pilot made of the suite: each skill's levels, and the skills that it left out."""
    left_out: list[LeftOut] = []
    """Tasks that only one of the two logs has."""
    not_probed: dict[str, str] = {}
    """The probes that had nothing to judge, each with the reason."""
    engines: dict[str, str] = {}
    scorers: dict[str, str] = {}
    sampling: str | None = None
    uses: dict[str, int] = {}
    """How many gates each stored screen has served."""
    judges: dict[str, str] = {}
    """By benchmark, who judged it and how its exam went."""
    most_changed: list[Example] = []
    """Among the replies to prompts that have no answers."""
    only_own_tasks: bool = False
    """It rests on task files alone, so general skills were not checked."""
    warnings: list[str]
