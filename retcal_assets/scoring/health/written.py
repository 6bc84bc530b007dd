"""What a health check is shown of one completion."""

from dataclasses import dataclass
from functools import cached_property

from retcal_assets.scoring.reply import read_reply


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

    @cached_property
    def reply(self) -> str:
        return read_reply(self.text, self.opened).strip()
