"""A task, and the part of it that an engine may see."""

import json
from dataclasses import dataclass
from typing import Any, NamedTuple

PLAIN = "text"
"""The role of a prompt's one message, if that is text to continue and no chat."""


class Message(NamedTuple):
    role: str
    content: str
    tool_calls: str = ""
    """What the assistant called in this turn, as a JSON list in OpenAI's form."""
    tool_call_id: str = ""
    """For a tool's result, the call that it answers."""
    name: str = ""
    """For a tool's result, the tool."""
    images: tuple[str, ...] = ()
    """Pictures that come before the text, as data URLs."""

    @classmethod
    def from_dict(cls, message: dict[str, Any]) -> "Message":
        calls = json.dumps(message["tool_calls"], ensure_ascii=False) if "tool_calls" in message else ""
        fields = {**message, "tool_calls": calls}
        if isinstance(message["content"], list):
            *pictures, text = message["content"]
            fields["content"] = text["text"]
            fields["images"] = tuple(part["image_url"]["url"] for part in pictures)
        return cls(**fields)

    def as_dict(self, arguments_as_text: bool = True) -> dict[str, Any]:
        """OpenAI's API takes a call's arguments as text. Ollama's and most chat templates take an object."""
        message: dict[str, Any] = {"role": self.role, "content": self.content}
        if self.images:
            pictures = [{"type": "image_url", "image_url": {"url": url}} for url in self.images]
            message["content"] = [*pictures, {"type": "text", "text": self.content}]
        if self.tool_calls:
            message["tool_calls"] = json.loads(self.tool_calls)
            if not arguments_as_text:
                for call in message["tool_calls"]:
                    call["function"]["arguments"] = json.loads(call["function"]["arguments"])
        if self.tool_call_id:
            message["tool_call_id"] = self.tool_call_id
        if self.name:
            message["name"] = self.name
        return message


@dataclass(frozen=True)
class Sampling:
    """Settings of a model's `generation_config.json`. Each default leaves greedy decoding as it is."""

    temperature: float = 0
    top_p: float = 1
    top_k: int = 0
    min_p: float = 0
    repetition_penalty: float = 1
    max_new_tokens: int | None = None
    min_new_tokens: int = 0
    typical_p: float = 1
    no_repeat_ngram_size: int = 0
    bad_words_ids: tuple[tuple[int, ...], ...] = ()
    """With each of `suppress_tokens` as a word."""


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
    temperature: float | None = None
    """That of production, in place of the study's."""
    seed: int = 0
    """For a study that samples. It is set for each run, and is no part of the task."""
    sampling: Sampling | None = None
    """The model's own, in place of the study's. It too is set for each run."""

    @property
    def is_plain(self) -> bool:
        """No chat template applies to it, and its reply is one line."""
        return bool(self.messages) and self.messages[0].role == PLAIN

    @property
    def images(self) -> list[str]:
        urls: list[str] = []
        for message in self.messages:
            urls += message.images
        return urls

    @property
    def prefill(self) -> str:
        last = self.messages[-1]
        return last.content if last.role == "assistant" else ""

    @property
    def question(self) -> str:
        """The last user message, without the worked examples that may precede it."""
        for message in reversed(self.messages):
            if message.role in ("user", PLAIN):
                return message.content
        return ""

    def chat(self, arguments_as_text: bool = True) -> list[dict[str, Any]]:
        return [message.as_dict(arguments_as_text) for message in self.messages]

    def hashed_messages(self) -> tuple[tuple[str, ...], ...]:
        """What hashes and seeds are made of. Stored ones depend on a plain message being its role and content."""
        hashed: list[tuple[str, ...]] = []
        for message in self.messages:
            about_tools = (message.tool_calls, message.tool_call_id, message.name)
            extras = about_tools if any(about_tools) else ()
            hashed.append((message.role, message.content, *extras, *message.images))
        return tuple(hashed)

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
    """A built-in or installed scorer. By default the reply is graded by the strict and the lenient rule."""
    aliases: str | None = None
    """A JSON list of further answers that are accepted."""
    choices: str | None = None
    """A JSON list of the options' texts. `expected` is then a letter, or those that are right together."""
    rubric: str | None = None
    """What a judge is to look for in a reply."""

    @property
    def task_id(self) -> str:
        return self.prompt.task_id
