"""Trial chats, which show what a chat template does without running a model."""

import json
from collections.abc import Mapping
from typing import Any, NamedTuple

from retcal_assets.errors import RetcalError
from retcal_assets.tasks import Message, Prompt

Chat = list[dict[str, Any]]

QUESTION = "Which river is the longest?"
ASKED = Message("user", QUESTION)
TOOL = "look_up_river"
_FUNCTION = {
    "name": TOOL,
    "description": "Look up a river.",
    "parameters": {
        "type": "object",
        "properties": {"rank": {"type": "integer", "description": "Its rank."}},
        "required": ["rank"],
    },
}
TOOLS = [{"type": "function", "function": _FUNCTION}]
_SYSTEM = Message("system", "Be brief.")
TRIALS = {
    "a question": Prompt("trial", (ASKED,)),
    "several turns": Prompt("trial", (Message("user", "Hello."), Message("assistant", "Hi."), ASKED)),
    "a system message": Prompt("trial", (_SYSTEM, ASKED)),
    "tools": Prompt("trial", (ASKED,), json.dumps(TOOLS)),
}


class ToolChat(NamedTuple):
    """A chat in which `TOOLS` are on offer."""

    messages: Chat
    contents: Mapping[str, str]
    """What the model must be shown, in plain words, and a text that occurs only in that."""

    def with_arguments_as_text(self) -> Chat:
        """As OpenAI's API has them. Most templates take an object."""
        messages: Chat = json.loads(json.dumps(self.messages))
        for message in messages:
            for call in message.get("tool_calls", ()):
                call["function"]["arguments"] = json.dumps(call["function"]["arguments"])
        return messages


# The earlier calls go to a tool that is not on offer, so that only a call can put its name into the text.
_CALLED = "measure_river"
# Mistral's templates want an id of nine letters and digits.
_FIRST_ID = "call00001"
_SECOND_ID = "call00002"


def _calls(rivers: Mapping[str, str]) -> dict[str, Any]:
    calls = [
        {"id": id_, "type": "function", "function": {"name": _CALLED, "arguments": {"waterway": river}}}
        for id_, river in rivers.items()
    ]
    return {"role": "assistant", "content": "", "tool_calls": calls}


def _result(id_: str, content: str) -> dict[str, Any]:
    return {"role": "tool", "tool_call_id": id_, "name": _CALLED, "content": content}


_USER = {"role": "user", "content": QUESTION}
_ROUND_TRIP = [_USER, _calls({_FIRST_ID: "Orinoco"}), _result(_FIRST_ID, "2140 km")]
_ROUND_TRIP_CONTENTS = {
    "the name of a tool that was called": _CALLED,
    "an earlier call's arguments": "Orinoco",
    "the result of a tool": "2140 km",
}
ROUND_TRIP = "a tool's result"
ROUND_TRIP_PROMPT = Prompt(
    "trial",
    tuple(map(Message.from_dict, ToolChat(_ROUND_TRIP, {}).with_arguments_as_text())),
    json.dumps(TOOLS),
)
TOOL_CHATS = {
    ROUND_TRIP: ToolChat(
        _ROUND_TRIP,
        {
            **_ROUND_TRIP_CONTENTS,
            "the question, once a tool has answered": QUESTION,
            "the tools, once one has answered": TOOL,
        },
    ),
    "a turn after a tool's result": ToolChat(
        [
            *_ROUND_TRIP,
            {"role": "assistant", "content": "Not that one."},
            {"role": "user", "content": "Try another."},
        ],
        {
            **_ROUND_TRIP_CONTENTS,
            "the reply to a tool's result": "Not that one.",
            "the user's turn after a tool's result": "Try another.",
        },
    ),
    "two calls at once": ToolChat(
        [
            _USER,
            _calls({_FIRST_ID: "Orinoco", _SECOND_ID: "Zambezi"}),
            _result(_FIRST_ID, "2140 km"),
            _result(_SECOND_ID, "2574 km"),
        ],
        {
            "the first of two calls": "Orinoco",
            "the second of two calls": "Zambezi",
            "the first of two results": "2140 km",
            "the second of two results": "2574 km",
        },
    ),
    "a system message beside tools": ToolChat(
        [{"role": "system", "content": _SYSTEM.content}, _USER],
        {
            "the system message, where there are tools": _SYSTEM.content,
            "the tools, where there is a system message": TOOL,
        },
    ),
}
CONTENTS: dict[str, Mapping[str, str]] = {
    "tools": {"a tool's description": "Look up a river", "a tool's parameters": "rank"},
    **{name: chat.contents for name, chat in TOOL_CHATS.items()},
}
"""By trial. For the other trials, a template that leaves out a message is refused as it renders."""


def require_tools(prompt: Prompt, text: str) -> None:
    """llama.cpp drops them in silence."""
    if any(tool["function"]["name"] not in text for tool in prompt.offered().get("tools", ())):
        raise RetcalError(
            f"The chat template refuses task {prompt.task_id}: it leaves out the tools, which the model "
            "would never see."
        )
