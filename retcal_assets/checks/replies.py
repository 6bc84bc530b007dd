"""What the two models wrote for one task, with each reply's score and the health checks that it trips."""

from dataclasses import dataclass
from functools import lru_cache

from retcal_assets.scoring import FREE_TEXT, UNSCORED, health, strict
from retcal_assets.scoring.prose import words

Place = tuple[str, int]
"""A screen's name, and a task's position among its ids in order."""


@dataclass(frozen=True)
class Reply:
    """What one model wrote for one task."""

    task_id: str
    skill: str
    score: float
    """From 0 to 1."""
    written: health.Written
    tokens: int | None
    expected: str | None
    prefilled: bool
    skips_thinking: bool = False
    """It came without thinking, where the base is a model that thinks."""
    saw_picture: bool = False
    scorer: str | None = None
    earlier: tuple[tuple[str, str], ...] = ()
    """The rest of its prompt, by role: a system message, earlier turns, and what tools answered."""

    @property
    def is_scored(self) -> bool:
        """Whether its task has an answer or a rubric."""
        return self.scorer != UNSCORED

    @property
    def is_free_text(self) -> bool:
        """Whether all that it says is its answer."""
        return self.scorer in FREE_TEXT

    @property
    def text(self) -> str:
        """All that it wrote, with any thinking and markers."""
        return self.written.text

    @property
    def answer(self) -> str:
        """What a user would read."""
        return self.written.reply

    @property
    def question(self) -> str:
        return self.written.question

    @property
    def flags(self) -> frozenset[str]:
        """The health checks that it trips."""
        flags = _flags(self.written)
        return flags | {"thinking"} if self.skips_thinking else flags

    @property
    def unanswered(self) -> bool:
        """Whether it is empty, or ran out of room before an answer. One that loops would fill any room."""
        if self.score == 1:
            return False
        if not self.written.cut or (self.is_free_text and self.answer):
            return "empty" in self.flags
        stated, _ = strict.score(self.written.reply, "")
        return not self.prefilled and stated is None and "looping" not in self.flags


@dataclass(frozen=True)
class Exchange:
    """One task, with the reply of each of the two models."""

    place: Place
    model: Reply
    base: Reply

    @property
    def lost(self) -> bool:
        return self.model.score < self.base.score

    @property
    def distance(self) -> float:
        """How far the two replies' words differ, from 0 to 1."""
        ours, theirs = (set(words(reply.answer.casefold())) for reply in (self.model, self.base))
        return len(ours ^ theirs) / (len(ours | theirs) or 1)

    def change(self, check: str) -> int:
        """-1 if only the model's reply misbehaves in this way, and 1 if only the base's does."""
        if check == health.LENGTH:
            model, base = self.model.written, self.base.written
            return health.much_longer(base, model) - health.much_longer(model, base)
        return (check in self.base.flags) - (check in self.model.flags)


@lru_cache(maxsize=1 << 16)
def _flags(written: health.Written) -> frozenset[str]:
    return frozenset(name for name, check in health.CHECKS.items() if check.flags(written))
