"""Grading one completion by both rules. Pure functions of text, in time linear in its length."""

from dataclasses import dataclass

from retcal_assets.grading.lenient import lenient_grade
from retcal_assets.grading.strict import strict_answer, strictly_equal

__all__ = ["GRADER_VERSION", "Grade", "grade"]

GRADER_VERSION = 1
"""Raise this whenever some text would get another grade."""


@dataclass(frozen=True)
class Grade:
    parsed: str | None
    strict: bool
    lenient_parsed: str | None
    lenient: bool


def grade(text: str, expected: str, thinking: bool = False) -> Grade:
    """Grade `text`, the prefill plus the generation. `thinking`: the prompt opened a thinking block."""
    parsed = strict_answer(text)
    lenient_parsed, lenient = lenient_grade(text, expected, thinking)
    return Grade(parsed, strictly_equal(parsed, expected), lenient_parsed, lenient)
