"""Reading a list of chat turns, in the OpenAI or the ShareGPT spelling."""

import json
from contextlib import suppress
from typing import Any

from retcal_assets import files
from retcal_assets.errors import RetcalError
from retcal_assets.suites.answers import decoded, listed
from retcal_assets.tasks import Message

_ROLES = {
    "developer": "system",
    "human": "user",
    "gpt": "assistant",
    "model": "assistant",
    "function_call": "assistant",
    "function": "tool",
    "observation": "tool",
    "ipython": "tool",
}
_KNOWN_ROLES = ("system", "user", "assistant", "tool")
_READ = ("role", "from", "content", "value")
_READ_BY_ROLE = {"assistant": ("tool_calls", "function_call"), "tool": ("tool_call_id", "name")}

Turn = dict[str, Any]


def user_texts(value: object, where: str) -> list[str]:
    """What the user says in a chat, whatever else it holds."""
    said = []
    for turn in _turns(value, where):
        if _role(turn) == "user":
            said.append("\n".join(text for text in _texts(turn) if isinstance(text, str)))
    return said


def spoken_turns(value: object, where: str) -> list[Message]:
    """Each turn's text, with any calls written out after it. Parts that are not text are passed over."""
    messages = []
    for turn in _turns(value, where):
        texts = [text for text in _texts(turn) if isinstance(text, str)]
        if _role(turn) == "tool" and not texts:
            texts = [files.cell_text(_content(turn))]
        calls = turn.get("tool_calls") or turn.get("function_call")
        messages.append(Message(_role(turn), "\n".join([*texts, files.cell_text(calls)] if calls else texts)))
    return messages


def read_chat(value: object, where: str) -> list[Message]:
    """Messages from a list, or from the JSON of one, with each tool's result tied to its call."""
    messages = []
    calls_made = 0
    unanswered: list[Turn] = []
    for number, turn in enumerate(_turns(value, where), 1):
        role = _role(turn)
        if role not in _KNOWN_ROLES:
            raise RetcalError(f"{where}: role {role[:40]!r} is none of system, user, assistant and tool.")
        if role == "tool":
            messages.append(_result(turn, unanswered, where, number))
            continue
        unanswered = _calls(turn, calls_made, where, number)
        calls_made += len(unanswered)
        calls = json.dumps(unanswered, ensure_ascii=False) if unanswered else ""
        messages.append(Message(role, _text(turn, where, number), calls))
    return messages


def ends_with_reply(value: object, where: str) -> bool:
    turns = _turns(value, where)
    return bool(turns) and _role(turns[-1]) == "assistant"


def last_reply(value: object, where: str) -> tuple[list[Turn], object]:
    """The turns before the assistant's last, and what it said or called there."""
    turns = _turns(value, where)
    if not turns or _role(turns[-1]) != "assistant":
        raise RetcalError(
            f"{where}: --last-turn takes the assistant's last message, and the chat ends with none."
        )
    return turns[:-1], _written_calls(turns[-1]) or _text(turns[-1], where, len(turns))


def other_fields(value: object, where: str) -> dict[str, list[object]]:
    """What sound turns and their parts hold beside roles and text, such as `messages.image_url`."""
    found: dict[str, list[object]] = {}
    for turn in _turns(value, where):
        read = (*_READ, *_READ_BY_ROLE.get(_role(turn), ()))
        fields = [(key, item) for key, item in turn.items() if key not in read]
        parts = turn["content"] if isinstance(turn.get("content"), list) else []
        for part in parts:
            if isinstance(part, dict):
                fields += [(key, item) for key, item in part.items() if key not in ("type", "text")]
        for key, item in fields:
            found.setdefault(f"messages.{key}", []).append(item)
    return found


def _turns(value: object, where: str) -> list[Turn]:
    if isinstance(value, str):
        with suppress(RetcalError):
            value = files.parse_json(value, where)
        value = decoded(value)
    if not isinstance(value, list):
        raise RetcalError(f'{where}: messages must be a list like [{{"role": "user", "content": "..."}}].')
    for number, turn in enumerate(value, 1):
        if not isinstance(turn, dict) or not isinstance(_written_role(turn), str):
            raise RetcalError(f"{where}: message {number} has no role.")
    return value


def _written_role(turn: Turn) -> Any:
    return turn.get("role") or turn.get("from")


def _role(turn: Turn) -> str:
    role: str = _written_role(turn).strip().lower()
    return _ROLES.get(role, role)


def _content(turn: Turn) -> Any:
    return turn.get("content", turn.get("value"))


def _texts(turn: Turn) -> list[object]:
    """One for each part. An image's is None."""
    return [part.get("text") if isinstance(part, dict) else part for part in listed(_content(turn))]


def _text(turn: Turn, where: str, number: int) -> str:
    if _written_role(turn) == "function_call" or (_content(turn) is None and _written_calls(turn)):
        return ""
    texts = _texts(turn)
    if not all(isinstance(text, str) for text in texts):
        raise RetcalError(f"{where}: the content of message {number} is not text.")
    return "\n".join(map(str, texts))


def _written_calls(turn: Turn) -> list[Any]:
    """ShareGPT gives calls a role of their own, and OpenAI's older form has one under `function_call`."""
    if _written_role(turn) == "function_call":
        return listed(decoded(_content(turn)))
    calls = decoded(turn.get("tool_calls") or turn.get("function_call"))
    return listed(calls) if calls and _role(turn) == "assistant" else []


def _calls(turn: Turn, earlier: int, where: str, number: int) -> list[Turn]:
    """In OpenAI's form. `earlier` counts the chat's calls so far."""
    calls = []
    for count, call in enumerate(_written_calls(turn), earlier + 1):
        function = _function(call)
        if function is None:
            raise RetcalError(
                f"{where}: each call in message {number} needs a name, and arguments that are a JSON object."
            )
        # Mistral's templates want an id of nine letters and digits.
        call_id = str(call.get("id") or f"call{count:05}")
        calls.append({"id": call_id, "type": "function", "function": function})
    return calls


def _function(call: object) -> Turn | None:
    function = (call.get("function") or call) if isinstance(call, dict) else None
    if not isinstance(function, dict) or not isinstance(function.get("name"), str) or not function["name"]:
        return None
    arguments = decoded(function.get("arguments") or function.get("parameters") or function.get("args") or {})
    if not isinstance(arguments, dict):
        return None
    return {"name": function["name"], "arguments": files.cell_text(arguments)}


def _result(turn: Turn, unanswered: list[Turn], where: str, number: int) -> Message:
    """It takes its call from `unanswered`: the one with its id, else the first to its tool."""
    content = _content(turn)
    is_in_parts = isinstance(content, list) and content and all(map(_is_part, content))
    text = _text(turn, where, number) if is_in_parts else files.cell_text(content)
    call_id = str(turn.get("tool_call_id") or "")
    name = str(turn.get("name") or "")
    fitting = [call for call in unanswered if call["id"] == call_id]
    fitting += [call for call in unanswered if name in ("", call["function"]["name"])]
    if not fitting:
        # The call may be written out in the assistant's text.
        return Message("tool", text, tool_call_id=call_id, name=name)
    call = fitting[0]
    unanswered.remove(call)
    return Message("tool", text, tool_call_id=call["id"], name=call["function"]["name"])


def _is_part(item: object) -> bool:
    """As opposed to an item of a list that a tool returned."""
    return isinstance(item, dict) and item.get("type") in ("text", "image", "image_url")
