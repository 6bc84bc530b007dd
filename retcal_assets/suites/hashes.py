"""The identities of a screen and of a prompt. Stored studies depend on both."""

import hashlib
import unicodedata
from collections.abc import Iterable
from typing import Any

from retcal_assets.hashing import digest
from retcal_assets.tasks import Prompt, Task

MARKER = "ANSWER:"
DEFAULT_INSTRUCTION = "Finish your reply with a line of the form ANSWER: <answer>, giving the answer alone."
CHOICE_INSTRUCTION = "Finish your reply with a line of the form ANSWER: <letter>, giving the letter alone."
CHOICES_INSTRUCTION = (
    "One or more options are right. Finish your reply with a line of the form ANSWER: <letters>, "
    "giving the letter of every right option, with commas between them."
)


def screen_hash(tasks: Iterable[Task]) -> str:
    """SHA-256 over the tasks' ids, skills, prompts, answers and scorers. Their order does not matter."""
    return digest(sorted(map(_hashed_fields, tasks)))


def _hashed_fields(task: Task) -> tuple[Any, ...]:
    prompt = task.prompt
    optional = [task.scorer, prompt.tools, prompt.max_new_tokens, prompt.continuations, task.aliases]
    if prompt.temperature is not None:
        optional.append(f"temperature={prompt.temperature:g}")
    optional.append(task.rubric)
    # Those that are unset are left out, which keeps the hashes of format 1.
    return (task.task_id, task.skill, prompt.hashed_messages(), task.expected, *filter(None, optional))


def text_hash(text: str) -> str:
    """SHA-256 of a question, whatever its spacing, and with or without the default instruction."""
    plain = " ".join(unicodedata.normalize("NFC", text).split()).removesuffix(" " + DEFAULT_INSTRUCTION)
    return hashlib.sha256(plain.encode(errors="surrogatepass")).hexdigest()


def prompt_hash(prompt: Prompt) -> str:
    """What makes two prompts the same: the question and any context before it.

    Worked examples (earlier turns whose reply holds `ANSWER:`) and a prefill only show how to answer,
    so a question is no fresher for having other ones.
    """
    kept: list[str] = []
    messages = prompt.messages[:-1] if prompt.messages[-1].role == "assistant" else prompt.messages
    for index, message in enumerate(messages):
        if message.role == "assistant" and MARKER in message.content:
            if index and messages[index - 1].role == "user":
                kept.pop()
        else:
            kept.append(message.content + message.tool_calls)
    return text_hash(" ".join([*kept, prompt.tools or "", prompt.continuations or "", *prompt.images]))
