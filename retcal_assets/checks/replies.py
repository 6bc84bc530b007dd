"""What the two models wrote for one task, with each reply's score and the health checks that it trips."""

from dataclasses import dataclass
from functools import lru_cache

from retcal_assets.scoring import health, strict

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
        if not self.written.cut:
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

    def change(self, check: str) -> int:
        """-1 if only the model's reply misbehaves in this way, and 1 if only the base's does."""
        if check == health.LENGTH:
            model, base = self.model.written, self.base.written
            return health.much_longer(base, model) - health.much_longer(model, base)
        return (check in self.base.flags) - (check in self.model.flags)


@lru_cache(maxsize=1 << 16)
def _flags(written: health.Written) -> frozenset[str]:
    return frozenset(name for name, check in health.CHECKS.items() if check.flags(written))
