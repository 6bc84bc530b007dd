"""What a health check is shown of one completion."""

from dataclasses import dataclass
from functools import cached_property

from retcal_assets.scoring.calls import WrittenCall, find_calls
from retcal_assets.scoring.reply import after_thinking, read_reply


@dataclass(frozen=True)
class Written:
    text: str
    """The completion without its prefill, with thinking and markers."""
    question: str = ""
    cut: bool | None = None
    """Whether it reached the token limit, if that is known."""
    opened: bool = False
    """Whether the prompt left a thinking block open."""
    keeps_end: bool = False
    """Whether the tool that stored it leaves the stop token in the text."""
    may_decline: bool = False
    """Whether declining is a sound reply to the task."""
    wants_prose: bool = False
    """Whether the task is known to ask for plain words."""

    @cached_property
    def reply(self) -> str:
        return read_reply(self.text, self.opened).strip()

    @cached_property
    def calls(self) -> list[WrittenCall]:
        return find_calls(after_thinking(self.text, self.opened))

    @cached_property
    def prose(self) -> str:
        """What the reply says to the user before any call, whose arguments may be any text in any language."""
        if not self.calls:
            return self.reply
        before = after_thinking(self.text, self.opened)[: self.calls[0].start]
        return read_reply(before).strip()
