"""A task, and the part of it that an engine may see."""

import json
from dataclasses import dataclass
from typing import Any, NamedTuple


class Message(NamedTuple):
    role: str
    content: str


@dataclass(frozen=True)
class Prompt:
    """Chat messages. A last message from the assistant is a prefill, which the model continues."""

    task_id: str
    messages: tuple[Message, ...]
    tools: str | None = None
    """The tools on offer, as a JSON list in OpenAI's form. The chat template writes them in its own."""
    max_new_tokens: int | None = None
    """A token limit of its own, in place of the study's."""
    continuations: str | None = None
    """A JSON list of replies whose likelihoods are wanted. The model then writes nothing."""
    seed: int = 0
    """For a study that samples. It is set for each run, and is no part of the task."""

    @property
    def prefill(self) -> str:
        last = self.messages[-1]
        return last.content if last.role == "assistant" else ""

    @property
    def question(self) -> str:
        """The last user message, without the worked examples that may precede it."""
        return next((m.content for m in reversed(self.messages) if m.role == "user"), "")

    def chat(self) -> list[dict[str, str]]:
        return [message._asdict() for message in self.messages]

    def offered(self) -> dict[str, Any]:
        """The `tools` argument of a request or a template, if there are any."""
        return {"tools": json.loads(self.tools)} if self.tools else {}


@dataclass(frozen=True)
class Task:
    prompt: Prompt
    skill: str
    expected: str
    """The bare answer, without the `ANSWER:` marker."""
    vocabulary: str | None = None
    level: int | None = None
    scorer: str | None = None
    """A name in `scoring.SCORERS`. By default the reply is graded by the strict and the lenient rule."""
    aliases: str | None = None
    """A JSON list of further answers that are accepted."""
    choices: str | None = None
    """A JSON list of the options' texts. `expected` is then a letter."""

    @property
    def task_id(self) -> str:
        return self.prompt.task_id
