"""Tasks as production would ask them: under its system prompt, and at its temperature."""

import re
from collections.abc import Container, Iterator
from dataclasses import replace

from pydantic import BaseModel

from retcal_assets.hashing import digest
from retcal_assets.suites.suite import Candidate, Suite
from retcal_assets.tasks import Message, Prompt, Task


class Production(BaseModel, frozen=True):
    """Stored with an attempt, and so part of the study's format."""

    system: str | None = None
    temperature: float | None = None
    """None leaves it to the study."""

    def __bool__(self) -> bool:
        return bool(self.label)

    @property
    def label(self) -> str:
        """What tells a suite or a screen from the same one without it."""
        parts = []
        if self.system:
            parts.append(f"system={digest(self.system)[:8]}")
        if self.temperature is not None:
            parts.append(f"temperature={self.temperature:g}")
        return " ".join(parts)

    def prompt(self, prompt: Prompt) -> Prompt:
        """A task's own system message follows that of production. Plain text has no place for either."""
        messages = prompt.messages
        if self.system and messages[0].role == "system":
            messages = (Message("system", f"{self.system}\n\n{messages[0].content}"), *messages[1:])
            if prompt.messages[0].content.startswith(self.system):  # As in production's own logs.
                messages = prompt.messages
        elif self.system and not prompt.is_plain:
            messages = (Message("system", self.system), *messages)
        return replace(prompt, messages=messages, temperature=self.temperature)

    def task(self, task: Task) -> Task:
        return replace(task, prompt=self.prompt(task.prompt))

    def candidate(self, candidate: Candidate) -> Candidate:
        return replace(candidate, task=self.task(candidate.task))

    def suite(self, suite: Suite) -> Suite:
        if not self:
            return suite
        of_pool = {one.prompt_hash: self.candidate(one).prompt_hash for one in suite.whole}

        def as_written(taken: Container[str]) -> set[str]:
            """A pool knows its tasks by their own prompts."""
            return {own for own, asked in of_pool.items() if own in taken or asked in taken}

        def source(seed: int, skill: str, taken: Container[str]) -> Iterator[Iterator[Candidate]]:
            return (map(self.candidate, place) for place in suite.source(seed, skill, as_written(taken)))

        left = suite.screens_left
        return replace(
            suite,
            identity=f"{suite.identity} {self.label}",
            source=source,
            screens_left=(lambda taken: left(as_written(taken))) if left else None,
        )


def temperature_of(suite: str | None) -> float | None:
    """That of a screen's tasks, if they have one of their own."""
    found = re.search(r" temperature=([0-9.e-]+)", suite or "")
    return float(found[1]) if found else None
