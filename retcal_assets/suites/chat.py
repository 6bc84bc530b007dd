"""Reading a list of chat turns, in the OpenAI or the ShareGPT spelling."""

from contextlib import suppress
from typing import Any

from retcal_assets import files
from retcal_assets.errors import RetcalError
from retcal_assets.tasks import Message

_ROLES = {"human": "user", "gpt": "assistant", "model": "assistant", "developer": "system"}
_READ = ("role", "from", "content", "value")


def read_turns(value: object, where: str, *, text_only: bool) -> list[Message]:
    """Turns from a list, or from the JSON of one. Images and the like are refused if `text_only`."""
    turns = []
    for number, turn in enumerate(_listed(value, where), 1):
        role = (turn.get("role") or turn.get("from")) if isinstance(turn, dict) else None
        if not isinstance(role, str):
            raise RetcalError(f"{where}: message {number} has no role.")
        content = turn.get("content", turn.get("value"))
        parts = content if isinstance(content, list) else [content]
        texts = [part.get("text") if isinstance(part, dict) else part for part in parts]
        if text_only and not all(isinstance(text, str) for text in texts):
            raise RetcalError(f"{where}: the content of message {number} is not text.")
        text = "\n".join(text for text in texts if isinstance(text, str))
        turns.append(Message(_ROLES.get(role.lower(), role.lower()), text))
    return turns


def last_reply(value: object, where: str) -> tuple[list[Any], object]:
    """The turns before the assistant's last, and what it said or called there."""
    if [turn.role for turn in read_turns(value, where, text_only=False)][-1:] != ["assistant"]:
        raise RetcalError(
            f"{where}: --last-turn takes the assistant's last message, and the chat ends with none."
        )
    *earlier, last = _listed(value, where)
    return earlier, last.get("tool_calls") or read_turns([last], where, text_only=True)[0].content


def other_fields(value: object, where: str) -> dict[str, list[object]]:
    """What sound turns and their parts hold beside roles and text, such as `messages.tool_calls`."""
    found: dict[str, list[object]] = {}
    for turn in _listed(value, where):
        fields = [(key, item) for key, item in turn.items() if key not in _READ]
        for part in turn["content"] if isinstance(turn.get("content"), list) else ():
            fields += (
                [f for f in part.items() if f[0] not in ("type", "text")] if isinstance(part, dict) else []
            )
        for key, item in fields:
            found.setdefault(f"messages.{key}", []).append(item)
    return found


def _listed(value: object, where: str) -> list[Any]:
    if isinstance(value, str):
        with suppress(RetcalError):
            value = files.parse_json(value, where)
    if not isinstance(value, list):
        raise RetcalError(f'{where}: messages must be a list like [{{"role": "user", "content": "..."}}].')
    return value
