"""Trial chats, and how two arms differ in the text that they make of them."""

import json
from collections.abc import Iterator, Mapping

from retcal_assets.arms.packaging import Difference
from retcal_assets.errors import RetcalError
from retcal_assets.tasks import Message, Prompt

QUESTION, TOOL = "Which river is the longest?", "look_up_river"
ASKED = Message("user", QUESTION)
_PARAMETERS = {"type": "object", "properties": {"rank": {"type": "integer", "description": "Its rank."}}}
_FUNCTION = {
    "name": TOOL,
    "description": "Look up a river.",
    "parameters": _PARAMETERS | {"required": ["rank"]},
}
TRIALS = {
    "a question": Prompt("trial", (ASKED,)),
    "several turns": Prompt("trial", (Message("user", "Hello."), Message("assistant", "Hi."), ASKED)),
    "a system message": Prompt("trial", (Message("system", "Be brief."), ASKED)),
    "tools": Prompt("trial", (ASKED,), json.dumps([{"type": "function", "function": _FUNCTION}])),
}
_SHOWN = 70

Renderings = Mapping[str, str | RetcalError]
"""What a template makes of each trial chat, or why it cannot."""


def changed_texts(ours: Renderings, theirs: Renderings) -> dict[str, tuple[str, str]]:
    return {
        name: (new, old)
        for name in TRIALS
        if isinstance(new := ours.get(name), str) and isinstance(old := theirs.get(name), str) and new != old
    }


def compare_renderings(ours: Renderings, theirs: Renderings) -> Iterator[Difference]:
    refused = (n for n in ours if isinstance(ours[n], RetcalError) and isinstance(theirs.get(n), str))
    if name := next(refused, None):
        cause = str(ours[name]).partition(": ")[2].rstrip(".")
        yield Difference("template", f"Its chat template no longer takes {name}: {cause}.", "broken")
    for name, (new, old) in list(changed_texts(ours, theirs).items())[:1]:
        differing = (i for i, (a, b) in enumerate(zip(new, old, strict=False)) if a != b)
        start = max(0, next(differing, min(len(new), len(old))) - _SHOWN // 3)
        new, old = (text[start : start + _SHOWN] for text in (new, old))
        yield Difference("template", f"For {name}, its chat template writes {new!r} in place of {old!r}.")


def require_tools(prompt: Prompt, text: str) -> None:
    """llama.cpp drops them in silence."""
    if any(tool["function"]["name"] not in text for tool in prompt.offered().get("tools", ())):
        raise RetcalError(
            f"The chat template refuses task {prompt.task_id}: it leaves out the tools, which the model "
            "would never see."
        )
