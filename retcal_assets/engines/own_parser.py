"""The parser that a model's own files describe, as the `response_template` of its tokenizer.

Scores and health checks read stored text, and know the usual families by their markers. Where the model's
own parser finds a thought or calls that they would miss, the reply is stored as a server would return it.
"""

import json
from dataclasses import dataclass
from typing import Any

from retcal_assets.scoring.calls import PARSED_CALL, Call, calls_in, find_calls
from retcal_assets.scoring.reply import after_thinking, has_thought, with_reasoning


@dataclass(frozen=True)
class ParsedReply:
    thought: str
    content: str
    calls: list[Call]

    def is_missed_in(self, text: str) -> bool:
        """Whether reading `text` by its markers would overlook the thought, or give other calls."""
        as_served = with_reasoning(self.thought, self.content)
        if has_thought(as_served, opened=False) and not has_thought(text, opened=False):
            return True
        read = [call.name for call in find_calls(after_thinking(text)) if call.arguments is not None]
        return bool(self.calls) and read != [name for name, _ in self.calls]

    def as_text(self) -> str:
        lines = [self.content] if self.content else []
        for name, arguments in self.calls:
            lines.append(PARSED_CALL + json.dumps({"name": name, "arguments": arguments}, ensure_ascii=False))
        return with_reasoning(self.thought, "\n".join(lines))


def parse_reply(tokenizer: Any, prompt: str, completion: str, stop: str, tools: Any) -> ParsedReply | None:
    """None if the model wrote what its parser does not take."""
    try:
        message = tokenizer.parse_response(completion + stop, prefix=prompt, tools=tools)
    except (ValueError, LookupError, TypeError, RecursionError):
        return None
    thought = message.get("reasoning_content") or message.get("thinking") or message.get("reasoning") or ""
    content = message.get("content") or ""
    if not (isinstance(thought, str) and isinstance(content, str)):
        return None
    # A parser need not know every token at which the engine stops.
    return ParsedReply(thought, content.removesuffix(stop), calls_in(message.get("tool_calls")))
