"""Grading one completion by both rules. Pure functions of text, in time linear in its length."""

from dataclasses import dataclass

from retcal_assets.grading.lenient import lenient_grade
from retcal_assets.grading.reply import read_reply
from retcal_assets.grading.strict import strict_answer, strictly_equal

__all__ = ["GRADER_VERSION", "Grade", "grade"]

GRADER_VERSION = 2
"""Raise this whenever some text would get another grade."""


@dataclass(frozen=True)
class Grade:
    parsed: str | None
    strict: bool
    lenient_parsed: str | None
    lenient: bool


def grade(text: str, expected: str, thinking: bool = False) -> Grade:
    """Grade `text`, the prefill plus the generation.

    `thinking`: the prompt seems to have opened a thinking block. The strict rule takes no such guess.
    """
    reply = read_reply(text)
    parsed = strict_answer(reply)
    lenient_parsed, lenient = lenient_grade(read_reply(text, thinking) if thinking else reply, expected)
    return Grade(parsed, strictly_equal(parsed, expected), lenient_parsed, lenient)
