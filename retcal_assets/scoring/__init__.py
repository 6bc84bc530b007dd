"""From a completion to its score. Pure functions of text, in time linear in its length."""

from collections.abc import Callable
from dataclasses import dataclass

from retcal_assets.errors import RetcalError
from retcal_assets.scoring import json_value, language, lenient, number, rules, strict, tool_call
from retcal_assets.scoring.reply import after_thinking, read_reply

GRADER_VERSION = 2
"""Raise this whenever some text would get another score."""

Scorer = Callable[[str, str], tuple[str | None, float]]
"""Given a reply and what is expected, the answer that it finds there, if any, and a score from 0 to 1."""

SCORERS: dict[str, Scorer] = {
    "strict": strict.score,
    "lenient": lenient.score,
    "rules": rules.score,
    "number": number.score,
    "language": language.score,
    "json": json_value.score,
    "tool_call": tool_call.score,
}


@dataclass(frozen=True)
class Grade:
    parsed: str | None
    score: float
    lenient_parsed: str | None
    lenient: bool

    @property
    def strict(self) -> bool:
        return self.score == 1


def grade(text: str, expected: str, thinking: bool = False, scorer: str | None = None) -> Grade:
    """Score `text`, the prefill plus the generation, by the task's own scorer, or else by both rules.

    `thinking`: the prompt seems to have opened a thinking block. The strict rule takes no such guess.
    """
    reply = after_thinking(text) if scorer == "tool_call" else read_reply(text)
    parsed, score = SCORERS[scorer or "strict"](reply, expected)
    if not 0 <= score <= 1:
        raise RetcalError(f"The scorer {scorer} gave {score!r}, which is not a number from 0 to 1.")
    if scorer:
        return Grade(parsed, float(score), parsed, score == 1)
    other = lenient.score(read_reply(text, thinking) if thinking else reply, expected)
    return Grade(parsed, float(score), other[0], other[1] == 1)
