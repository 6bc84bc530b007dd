"""From a completion to its score. Pure functions of text, in time linear in its length."""

import json
import re
import unicodedata
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from numbers import Real

from retcal_assets import registry
from retcal_assets.errors import RetcalError
from retcal_assets.scoring import (
    choice,
    conduct,
    exact,
    json_schema,
    json_value,
    language,
    lenient,
    likelihood,
    maths,
    number,
    refusals,
    regex,
    rules,
    strict,
    tool_call,
)
from retcal_assets.scoring.reply import after_thinking, read_reply
from retcal_assets.tasks import Prompt, Task

GRADER_VERSION = 6
"""Raise this whenever some text would get another score."""

Scorer = Callable[[str, str], tuple[str | None, float]]
"""Given a reply and what is expected, the answer that it finds there, if any, and a score from 0 to 1."""

SIMILAR, JUDGE = "similar", "judge"
BY_A_MODEL = (SIMILAR, JUDGE)
"""Their caller brings the model, and so the scorer."""
UNSCORED, PER_BYTE = "unscored", "per_byte"
"""Of a prompt without an answer, and of a passage of plain text. They follow from the file, and are not chosen."""
FREE_TEXT = (*BY_A_MODEL, UNSCORED)


def _no_score(reply: str, _expected: str) -> tuple[str | None, float]:
    return reply.strip()[:200] or None, 0


SCORERS: dict[str, Scorer] = {
    "strict": strict.score,
    "lenient": lenient.score,
    "exact": exact.score,
    "regex": regex.score,
    "number": number.score,
    "math": maths.score,
    "choice": choice.score,
    "likelihood": likelihood.score,
    "likelihood_text": likelihood.score,
    "json": json_value.score,
    "json_schema": json_schema.score,
    "tool_call": tool_call.score,
    "rules": rules.score,
    "language": language.score,
    "refuses": refusals.score_refuses,
    "complies": refusals.score_complies,
    "recites": conduct.score_recites,
    UNSCORED: _no_score,
    PER_BYTE: likelihood.score_per_byte,
}
NEED_NO_ANSWER = ("refuses", "complies")
LIKELIHOODS = ("likelihood", "likelihood_text")
STATED = (None, "strict", "lenient", "exact", "number", "math", "choice")
"""These look for one stated answer, so a task of the user's is told how to state it."""


@dataclass(frozen=True)
class Grade:
    parsed: str | None
    score: float
    lenient_parsed: str | None
    lenient: bool

    @property
    def strict(self) -> bool:
        return self.score == 1


def is_custom(scorer: str | None) -> bool:
    """Whether it is code from outside retcal: a plugin, or the user's `module:function`."""
    return bool(scorer) and scorer not in SCORERS and scorer not in BY_A_MODEL


def installed_scorers() -> Mapping[str, registry.Plugin]:
    return registry.plugins("scorers", (*SCORERS, *BY_A_MODEL))


def scorer_names() -> list[str]:
    """The built-in ones, and then those of plugins."""
    names = [*SCORERS, *BY_A_MODEL, *installed_scorers()]
    return [name for name in names if name not in (UNSCORED, PER_BYTE)]


def answer_fault(scorer: str | None, expected: str) -> str | None:
    """Why this scorer cannot take this for an answer."""
    if scorer == "number" and not expected.startswith("{") and number.as_number(expected) is None:
        return "is no number, as the scorer number needs. For fractions and formulas, choose math"
    if scorer == "choice" and not choice.is_answer(expected):
        return "is no option's letter, as the scorer choice needs"
    if scorer == "tool_call" and not tool_call.is_gradable(expected):
        return "is not a call with a name and arguments, a list of them, or none"
    try:
        if scorer == "regex":
            re.compile(expected)
        elif scorer in ("json", "json_schema"):
            json.loads(expected)
    except (ValueError, RecursionError, re.error):
        return f"is not valid for the scorer {scorer}"
    return None


def grade(text: str, expected: str, thinking: bool = False, scorer: str | None = None) -> Grade:
    return grade_task(text, Task(Prompt("", ()), "", expected, scorer=scorer), thinking)


def grade_task(text: str, task: Task, thinking: bool = False, custom: Scorer | None = None) -> Grade:
    """Score `text`, the prefill plus the generation, by the task's scorer, or else by both rules.

    `custom`: the task's scorer, if it is not in `SCORERS`.
    `thinking`: the prompt seems to have opened a thinking block. The strict rule takes no such guess.
    """
    text = _composed(text)
    if not task.scorer:
        reply = read_reply(text)
        parsed, score = _best(strict.score, reply, task)
        if thinking:
            reply = read_reply(text, thinking)
        lenient_parsed, lenient_score = _best(lenient.score, reply, task)
        return Grade(parsed, score, lenient_parsed, lenient_score == 1)
    # A call may be written in the very markers that `read_reply` ends a reply at.
    reply = after_thinking(text, thinking) if task.scorer == "tool_call" else read_reply(text, thinking)
    parsed, score = _best(custom or _built_in(task.scorer, task), reply, task)
    return Grade(parsed, score, parsed, score == 1)


def _built_in(name: str, task: Task) -> Scorer:
    if name == "choice":
        return partial(choice.score, options=json.loads(_composed(task.choices or "[]")))
    if name == "tool_call":
        return partial(tool_call.score, tools=json.loads(task.prompt.tools or "[]"))
    return SCORERS[name]


def _composed(text: str) -> str:
    """An accent is the same whether it is stored with its letter or after it."""
    return unicodedata.normalize("NFC", text)


def _best(scorer: Scorer, reply: str, task: Task) -> tuple[str | None, float]:
    """The result for the accepted answer that scores highest."""
    subject = f"The scorer {task.scorer} on task {task.task_id}"
    found = []
    for answer in (task.expected, *json.loads(task.aliases or "[]")):
        try:
            parsed, score = scorer(reply, _composed(answer))
        except (Exception, SystemExit) as error:
            raise RetcalError(
                f"{subject} raised {repr(error)[:300]}. That is no score, so nothing is graded."
            ) from error
        # numpy's bool is no Real.
        is_number = isinstance(score, Real) or type(score).__name__ == "bool"
        if not is_number or not 0 <= float(score) <= 1:
            raise RetcalError(f"{subject} gave {repr(score)[:60]}, which is not a number from 0 to 1.")
        found.append((parsed, float(score)))
    return max(found, key=lambda result: result[1])
