"""What a judge contributed to an attempt. It is stored with that, and so is part of the study's format."""

from pydantic import BaseModel


class Exam(BaseModel, frozen=True):
    asked: int
    right: dict[str, int]
    """By the kind of reply."""

    def __str__(self) -> str:
        figures = ", ".join(f"{kind} {count}" for kind, count in self.right.items())
        return f"Of {self.asked} replies of each kind, it judged rightly: {figures}."


class Judging(BaseModel, frozen=True):
    """Of one arm's replies on one screen."""

    judge: str
    exam: Exam
    unread: list[int] = []
    """The tasks, by their place in order of id, on which the judge's answer for either model is no mark."""
    preferences: list[float] | None = None
    """For prompts without answers: from -1, where it prefers the control's reply in both orders, to 1."""
