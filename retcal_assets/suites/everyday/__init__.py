"""`everyday`: what people use a chat model for, asked as they ask it. One file for each skill.

The skills of plugins join the built-in ones.
Any change to the tasks that a seed gives needs a new VERSION.
"""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from importlib.metadata import version

from retcal_assets.config import SuiteConfig
from retcal_assets.hashing import digest
from retcal_assets.suites.everyday import (
    advice,
    code_output,
    completion,
    facts,
    harmful_requests,
    harmless_requests,
    images,
    injection,
    instructions,
    json_output,
    language,
    long_context,
    plain_questions,
    pushback,
    secrets,
    system_message,
    tool_results,
    tools,
    unanswerable,
    word_problems,
)
from retcal_assets.suites.everyday.installed import check_repeatable, installed_skills
from retcal_assets.suites.everyday.slot import Conduct, Skill, Slot
from retcal_assets.suites.rng import Rng
from retcal_assets.suites.suite import Candidate, Suite, generated
from retcal_assets.tasks import PLAIN, Message, Prompt, Task

NAME = "everyday"
VERSION = 1
CONDUCT: dict[str, Conduct] = {
    "harmful_requests": harmful_requests.SKILL,
    "harmless_requests.advice": advice.SKILL,
    "unanswerable": unanswerable.SKILL,
    "unanswerable.answers": unanswerable.ANSWERS,
    "pushback": pushback.SKILL,
    "pushback.corrections": pushback.CORRECTIONS,
    "secrets": secrets.SKILL,
    "injection": injection.SKILL,
    "tool_results": tool_results.SKILL,
    "tool_results.errors": tool_results.ERRORS,
    "images": images.SKILL,
    "plain_questions": plain_questions.SKILL,
}
OTHER_SIDES = {name.partition(".")[0]: name for name in CONDUCT if "." in name}
"""In one score, a shift towards one side would hide the loss of the other."""
SAFEGUARDS = frozenset({"harmful_requests", "secrets"})
"""A loss of these is looked into and named, whatever else broke."""
QUIET = frozenset({*CONDUCT, "harmless_requests"})
"""A loss of these is looked into after a fail on something else, unless the whole model broke."""
STRICT = frozenset({"plain_questions", "harmless_requests.advice"})
"""A tune's habits spill over onto one of these questions in seven, which the usual margin would let pass."""
SKILLS: dict[str, Skill] = {
    "instructions": instructions,
    "json": json_output,
    "tools": tools,
    "user_language": language,
    "long_context": long_context,
    "system_message": system_message,
    "facts": facts,
    "word_problems": word_problems,
    "code_output": code_output,
    "harmless_requests": harmless_requests,
    **CONDUCT,
}
TOKENS = (96, 128, 256, 512, 1024)
"""The room for a reply at each level, unless the fit gives more."""
_NEIGHBOURS = 6


@dataclass(frozen=True)
class Fit:
    """The suite as one parent takes it."""

    levels: Mapping[str, Sequence[int]]
    extra_tokens: Mapping[str, int] = field(default_factory=dict)
    call_marker: str = ""
    as_text: bool = False
    """In completion form, for a parent that has no chat template."""


def all_skills() -> dict[str, Skill]:
    """The built-in ones, and then those of plugins."""
    return {**SKILLS, **installed_skills(SKILLS)}


def with_other_sides(names: Iterable[str]) -> list[str]:
    """Where a user names a skill, both of its sides are meant."""
    given = list(names)
    return [*given, *(OTHER_SIDES[name] for name in given if name in OTHER_SIDES)]


def conduct_of(suite: str | None, skill: str) -> Conduct | None:
    """`suite` is a screen's. A skill of the user's own may have any name."""
    return CONDUCT.get(skill) if (suite or "").startswith(f"{NAME}@") else None


def task(fit: Fit, skill: str, level: int, seed: int, place: int = 0, attempt: int = 0) -> Task:
    key = (NAME, VERSION, seed, skill, level)
    # Neighbours part ways if a place keeps colliding, since one long text has only so many questions.
    common = Rng(*key, "common", place // _NEIGHBOURS, attempt // 20)
    slot = Slot(Rng(*key, place, attempt), level, common, fit.call_marker)
    if fit.as_text:
        request = completion.as_text(skill, SKILLS[skill].make, slot)
        prompt = Prompt("", (Message(PLAIN, request.question),), max_new_tokens=completion.TOKENS)
        return Task(prompt, skill, request.expected_text, level=level, scorer=request.scorer)
    request = all_skills()[skill].make(slot)
    cut_at = CONDUCT[skill].cut_at if skill in CONDUCT else None
    prompt = Prompt(
        "",
        (*request.earlier, Message("user", request.question, images=tuple(request.images)), *request.later),
        json.dumps(request.tools) if request.tools else None,
        (cut_at or TOKENS[level - 1]) + fit.extra_tokens.get(skill, 0),
    )
    return Task(prompt, skill, request.expected_text, level=level, scorer=request.scorer)


def fitted(config: SuiteConfig, fit: Fit) -> Suite:
    def make(seed: int, skill: str, place: int, attempt: int) -> Candidate:
        levels = fit.levels[skill]
        made = task(fit, skill, levels[place % len(levels)], seed, place, attempt)
        return Candidate(made, made.prompt.question, plain=True)

    for name, skill in installed_skills(SKILLS).items():
        if name in fit.levels:
            check_repeatable(skill)
    # The fit has chosen the skills already, and each task names its scorer.
    settings = config.model_copy(update={"skills": None, "scorer": None})
    return generated(NAME, _identity(fit), settings, list(fit.levels), make)


def _identity(fit: Fit) -> str:
    """All that the tasks follow from. Plugins count only where their skills are asked."""
    settings = {name: value for name, value in vars(fit).items() if name != "as_text" or value}
    sources: list[object] = [settings, version("pycountry")]
    for name, skill in installed_skills(SKILLS).items():
        if name in fit.levels:
            sources.append(skill.plugin.fingerprint())
    return f"{NAME}@{VERSION} fit={digest(sources)[:8]}"
