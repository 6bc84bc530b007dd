"""Which column of a task file is what: the usual names, and those that the user gives."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from retcal_assets import files
from retcal_assets.errors import RetcalError

COLUMNS = {
    "question": (
        "messages",
        "prompt",
        "question",
        "problem",
        "input",
        "query",
        "instruction",
        "conversations",
        "conversation",
        "ctx",
    ),
    "context": (
        "context",
        "passage",
        "story",
        "body",
        "article",
        "paragraph",
        "document",
        "background",
        "instruction",
    ),
    "choices": ("choices", "options", "endings", "answer_choices"),
    "answer": (
        "answer",
        "expected",
        "target",
        "answers",
        "answer_key",
        "correct_answer",
        "expected_answer",
        "expected_output",
        "final_answer",
        "ideal",
        "gold",
        "ground_truth",
        "correct",
        "label",
        "reference",
        "output",
        "solution",
        "response",
        "completion",
        "reply",
    ),
    "rubric": ("rubric", "rubrics", "criteria"),
    "system": ("system_prompt", "system_message", "system"),
    "tools": ("tools", "functions"),
    "image": ("image", "images", "image_path", "image_file", "image_url"),
    "id": ("task_id", "id"),
    "skill": ("skill", "kind", "category", "subject"),
    "scorer": ("scorer",),
    "vocabulary": ("vocabulary", "surface"),
    "level": ("level",),
}
"""For each role, the names that a column may have. The first that a row has a value under is read."""
IGNORE = "ignore"


@dataclass(frozen=True)
class Layout:
    """What the user says of a file."""

    columns: Mapping[str, str] = field(default_factory=dict)
    """By role, a column's name, or several with commas between them."""
    scorer: str | None = None
    last_turn: bool = False
    """Whether the assistant's last message is the answer."""
    free_text: bool = False
    """As under `check`: prose is scored by its meaning, a chat's last reply is its answer, and there may be none."""
    judged: bool = False
    """Whether there is a judge, which then takes the prose and the rubrics."""
    folder: Path = Path()
    """What the paths of images start from."""

    def __post_init__(self) -> None:
        unknown = sorted(self.columns.keys() - {*COLUMNS, IGNORE})
        if unknown:
            raise RetcalError(
                f"A column cannot be the {unknown[0]!r}. Choose from {', '.join([*COLUMNS, IGNORE])}."
            )

    def named(self, role: str) -> list[str]:
        """The columns that the user gave this role."""
        names = self.columns.get(role, "").split(",")
        return [files.column_name(name) for name in names if name.strip()]

    def names(self, role: str) -> Sequence[str]:
        """The user's or else the usual ones, less those that the user gave another role."""
        if self.named(role):
            return self.named(role)
        taken = set()
        for other in self.columns:
            taken.update(self.named(other))
        return [name for name in COLUMNS[role] if name not in taken]
