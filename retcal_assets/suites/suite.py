"""What every suite is: a quota of tasks per skill, and a source that offers candidates for them."""

from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import count
from typing import Any, Self

from retcal_assets import files
from retcal_assets.config import SuiteConfig
from retcal_assets.errors import RetcalError
from retcal_assets.hashing import digest
from retcal_assets.names import listing
from retcal_assets.scoring import STATED
from retcal_assets.scoring.choice import are_several
from retcal_assets.suites.hashes import (
    CHOICE_INSTRUCTION,
    CHOICES_INSTRUCTION,
    DEFAULT_INSTRUCTION,
    MARKER,
    prompt_hash,
    text_hash,
)
from retcal_assets.tasks import Message, Task

DEFAULT_SIZE = 104
MAX_ATTEMPTS = 200


@dataclass(frozen=True)
class Candidate:
    """A task that may go on a screen, with the bare question by which a corpus could also hold it."""

    task: Task
    bare: str
    plain: bool = False
    """Whether it is asked with no word on how to answer."""
    among_several_right: bool = False
    """Whether any task of its file has several right options. All are then told so, which gives none away."""

    @classmethod
    def of(cls, task: Task) -> Self:
        return cls(task, task.prompt.question)

    @cached_property
    def prompt_hash(self) -> str:
        return prompt_hash(self.task.prompt)

    @property
    def corpus_hashes(self) -> set[str]:
        # One question suits many pictures, so its words do not make a task a known one.
        if self.task.prompt.images:
            return {self.prompt_hash}
        return {self.prompt_hash, text_hash(self.task.prompt.question), text_hash(self.bare)}

    def framed(self, instruction: str | None, prefill: str | None, scorer: str | None = None) -> Self:
        """Add the instruction and prefill. Unset, the task is told the answer format if its scorer needs one."""
        if self.task.prompt.continuations or self.task.prompt.is_plain:
            return self
        if instruction is None:
            instruction = self._answer_format(scorer) if self._needs_answer_format(scorer) else ""
        messages = list(self.task.prompt.messages)
        own_prefill = ""
        if messages[-1].role == "assistant":
            own_prefill = messages.pop().content
        if prefill is None:
            prefill = own_prefill
        if instruction:
            # The results of tools may follow the question.
            last = max(index for index, message in enumerate(messages) if message.role == "user")
            messages[last] = messages[last]._replace(content=f"{messages[last].content}\n\n{instruction}")
        if prefill:
            messages.append(Message("assistant", prefill))
        prompt = replace(self.task.prompt, messages=tuple(messages))
        return replace(self, task=replace(self.task, prompt=prompt))

    def _needs_answer_format(self, scorer: str | None) -> bool:
        asked = [message.content for message in self.task.prompt.messages if message.role != "assistant"]
        if self.plain or any(MARKER in text for text in asked):
            return False
        return (self.task.scorer or scorer) in STATED

    def _answer_format(self, scorer: str | None) -> str:
        is_choice = self.task.choices or (self.task.scorer or scorer) == "choice"
        if is_choice and (self.among_several_right or are_several(self.task.expected)):
            return CHOICES_INSTRUCTION
        return CHOICE_INSTRUCTION if self.task.choices else DEFAULT_INSTRUCTION


Source = Callable[[int, str, Container[str]], Iterator[Iterator[Candidate]]]
"""Given a seed, a skill and the prompt hashes in use, yields a stream of candidates for each of the skill's
places in turn, without end. A stream that has no more to offer raises RetcalError."""


@dataclass(frozen=True)
class Suite:
    name: str
    identity: str
    """Names the distribution of tasks. Only screens of one identity are pooled."""
    quotas: Mapping[str, int]
    source: Source
    notes: tuple[str, ...] = ()
    screens_left: Callable[[Container[str]], int] | None = None
    """For a pool: the screens that it yields beside the prompt hashes in use, if no corpus takes any task."""
    fit: Mapping[str, Any] | None = None
    """For a suite that was fitted to a parent: each skill's `levels`, and why others were `left_out`."""
    scorer: str | None = None
    """For the tasks that name none."""
    whole: Sequence[Candidate] = ()
    """For a pool: all of its tasks, which serve as a fixed set once fresh ones run out."""
    is_glance: bool = False
    """Whether it is `everyday` before its pilot."""

    @property
    def size(self) -> int:
        return sum(self.quotas.values())

    @property
    def is_pool(self) -> bool:
        """Only a pool of the user's own tasks can run out."""
        return self.screens_left is not None


def identity(base: str, config: SuiteConfig, quotas: Mapping[str, int], all_skills: Sequence[str]) -> str:
    """`base`, followed by whichever settings make the suite differ from its defaults."""
    parts = [base]
    size = sum(quotas.values())
    if size != DEFAULT_SIZE:
        parts.append(f"size={size}")
    if set(quotas) != set(all_skills):
        names = "+".join(sorted(quotas))
        if len(names) > 32:
            names = digest(names)[:8]
        parts.append(f"skills={names}")
    for setting, value in (("instruction", config.instruction), ("prefill", config.prefill)):
        if value is not None:
            parts.append(f"{setting}={digest(value)[:8]}")
    return " ".join(parts)


def chosen_skills(config: SuiteConfig, available: Sequence[str], suite: str) -> list[str]:
    """The skills that `skills` selects, in the suite's own order."""
    if config.skills is None:
        return list(available)
    unknown = [skill for skill in config.skills if skill not in available]
    if unknown or not config.skills:
        problem = f"names {listing(map(repr, unknown))}, which {suite} lacks" if unknown else "is empty"
        raise RetcalError(f"study.toml: suite.skills {problem}. Choose from {listing(available, 30)}.")
    return [skill for skill in available if skill in config.skills]


def check_size(size: int) -> None:
    if size > files.MAX_SCREEN_TASKS:
        raise RetcalError(
            f"study.toml: suite.size is {size:,}, but a screen holds "
            f"at most {files.MAX_SCREEN_TASKS:,} tasks."
        )


def _even_quotas(config: SuiteConfig, skills: Sequence[str]) -> dict[str, int]:
    """Share the screen equally among the skills. The first ones take the remainder."""
    size = config.size or DEFAULT_SIZE
    check_size(size)
    if size < len(skills):
        raise RetcalError(
            f"study.toml: suite.size is {size}, fewer than the suite's {len(skills)} skills. "
            "Raise it, or choose some of them with suite.skills."
        )
    share, remainder = divmod(size, len(skills))
    quotas = dict.fromkeys(skills, share)
    for skill in skills[:remainder]:
        quotas[skill] += 1
    return quotas


def generated(
    name: str,
    base: str,
    config: SuiteConfig,
    skills: Sequence[str],
    make: Callable[[int, str, int, int], Candidate],
) -> Suite:
    """A suite whose tasks come from `make(seed, skill, place, attempt)`. Its identity starts with `base`."""
    quotas = _even_quotas(config, chosen_skills(config, skills, name))

    def attempts(seed: int, skill: str, place: int) -> Iterator[Candidate]:
        for attempt in range(MAX_ATTEMPTS):
            candidate = make(seed, skill, place, attempt)
            prompt = replace(candidate.task.prompt, task_id=f"{seed}-{skill}-{place + 1:02}")
            named = replace(candidate, task=replace(candidate.task, prompt=prompt, skill=skill))
            yield named.framed(config.instruction, config.prefill, config.scorer)
        raise RetcalError(
            f"Skill {skill!r} has run out of new tasks for screen {seed}: {MAX_ATTEMPTS} in a row were "
            "already on a screen or in a corpus. Widen the range of its generator, or lower suite.size."
        )

    def source(seed: int, skill: str, _taken: Container[str]) -> Iterator[Iterator[Candidate]]:
        return (attempts(seed, skill, place) for place in count())

    return Suite(name, identity(base, config, quotas, skills), quotas, source, scorer=config.scorer)
