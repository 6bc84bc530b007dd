"""Reading a completion: its thinking, and its reply up to the end of the turn."""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field

from retcal_assets.scoring.markers import Kind, Marker, find_markers, replace_markers

_OWN_HEADER = re.compile(
    r"\s*(?:<s>|<bos>|<\|begin_of_text\|>|<\|START_OF_TURN_TOKEN\|>)?"
    r"(?:<[|\uff5c]?(?i:assistant)[|\uff5c]?>"
    r"|<\|?\w*(?:start|turn)\w*\|?>(?:assistant|model)(?:<\|(?:end_header_id|end_of_role|im_sep)\|>)?)?"
)
_ANSWERED = re.compile(r"(?i:answer)\**:\**\s*\S")
_PLAIN_TURN = re.compile(r"\n(?:user\n|(?:### )?(?:User|Human|USER|Instruction):)")


@dataclass
class _Turn:
    """Sorts the pieces of a completion, as they come."""

    block: str | None
    """The word of the thinking block that is open, if one is."""
    thoughts: list[str] = field(default_factory=list)
    reply: list[str] = field(default_factory=list)
    with_calls: list[str] = field(default_factory=list)
    """The reply and the messages to tools, with the markers that calls are made of."""
    spoken: bool = False
    last: Marker | None = None
    """The latest marker that started a thought, a reply or a message to a tool."""

    def add_text(self, text: str) -> None:
        if self.block is not None:
            # gpt-oss announces a call on its commentary channel. That is neither thought nor reply.
            if not (self.last and "commentary" in self.last.header):
                self.thoughts.append(text)
            return
        self.with_calls.append(text)
        if not self._is_in(Kind.CALLS):
            self.reply.append(text)
            self.spoken = self.spoken or bool(text.strip())

    def add_marker(self, marker: Marker) -> None:
        if marker.kind is Kind.OPENS:
            if self.block is None or marker.header:
                self.last = marker
            if self.block is None:
                self.block = marker.word
        elif marker.closes(self.block or ""):
            self._close(marker)
        elif self.block is None:
            self.with_calls.append(marker.text)

    def is_ended_by(self, marker: Marker) -> bool:
        """Only a message to a tool may follow the message that holds the reply."""
        replied = self.last is not None and self.last.header != "" and self._is_in(Kind.CLOSES)
        return marker.ends or (replied and marker.header != "" and marker.kind is not Kind.CALLS)

    def _is_in(self, kind: Kind) -> bool:
        return self.last is not None and self.last.kind is kind

    def _close(self, marker: Marker) -> None:
        if marker.kind is Kind.CALLS:
            self.with_calls.append(marker.text)
        else:
            if self.block is None and not self._is_in(Kind.CALLS):
                self._take_back()
            self.reply.append("\n")
        self.block = None
        self.last = marker

    def _take_back(self) -> None:
        """With no opening marker, the chat template opened the block, and all so far was thought."""
        if self.last is None:
            self.thoughts += self.reply
        self.reply = []
        self.with_calls = []
        self.spoken = False


def _read_turn(text: str, opened: bool, stops_reply: Collection[Kind] = ()) -> _Turn:
    """`stops_reply`: further kinds of marker that end the turn, once the reply has begun."""
    turn = _Turn("" if opened else None)
    position = _after_own_header(text)
    for marker in find_markers(text, position):
        turn.add_text(text[position : marker.start])
        if turn.is_ended_by(marker) or (turn.spoken and marker.kind in stops_reply):
            return turn
        turn.add_marker(marker)
        position = marker.end
        # A space after the end of thinking is no part of the reply.
        if turn.last is marker and marker.kind is Kind.CLOSES and text.startswith(" ", position):
            position += 1
    turn.add_text(text[position:])
    return turn


def read_reply(text: str, thinking: bool = False) -> str:
    """The reply in a completion. `thinking`: the prompt opened a thinking block."""
    turn = _read_turn(text, thinking, stops_reply=(Kind.UNKNOWN, Kind.CALL_PART))
    return _before_plain_turn("".join(turn.reply))


def after_thinking(text: str, opened: bool = False) -> str:
    """The turn without its thinking. It keeps the markers that a tool call is made of."""
    return "".join(_read_turn(text, opened).with_calls)


def has_thought(text: str, opened: bool) -> bool:
    """Whether it holds a thinking block with words in it. `opened`: the prompt left a block open."""
    thought = "".join(_read_turn(text, opened).thoughts)
    return any(character.isalnum() for character in thought)


def open_thinking(text: str) -> str:
    """The marker that opened the thinking block in which `text` ends, or "". It may hold several turns."""
    opening = None
    for marker in find_markers(text):
        if opening is None:
            opening = marker if marker.kind is Kind.OPENS else None
        elif marker.ends or marker.closes(opening.word):
            opening = None
    if opening is None:
        return ""
    return opening.header or opening.text


def opened_by_prompt(texts: Iterable[str]) -> bool:
    """Whether one of a model's completions closes a thinking block that it did not open."""
    return any(map(_closes_first, texts))


def _closes_first(text: str) -> bool:
    for marker in find_markers(text):
        if marker.ends or marker.kind in (Kind.OPENS, Kind.CLOSES):
            return marker.kind is Kind.CLOSES and bool(marker.word)
    return False


def thinking_is_broken(text: str, opened: bool) -> bool:
    """Whether a block stays open, or one is closed that was not open."""
    for marker in find_markers(text):
        if marker.ends:
            break
        if marker.kind is Kind.CLOSES and marker.word and not opened:
            return True
        if marker.kind in (Kind.OPENS, Kind.CLOSES, Kind.CALLS):
            opened = marker.kind is Kind.OPENS
    return opened


def runs_on(text: str, opened: bool = False) -> bool:
    """Whether words follow the end of the turn, or the next speaker's name does."""
    # A thought may well quote the conversation, names and all.
    if _PLAIN_TURN.search(after_thinking(text, opened)):
        return True
    start = _after_own_header(text)
    for marker in find_markers(text, start):
        if marker.kind is Kind.ENDS_TURN:
            return _has_text(text[start : marker.end]) and _has_text(text[marker.end :])
    return False


def control_tokens(text: str, keeps_end: bool) -> list[str]:
    """The markers that are no part of thinking or of a tool call. `keeps_end`: less those that close the text."""
    found = [marker for marker in find_markers(text) if marker.kind in (Kind.UNKNOWN, Kind.ENDS_TURN)]
    end = len(text)
    while keeps_end and found and not text[found[-1].end : end].strip():
        end = found.pop().start
    return [marker.text for marker in found]


def with_reasoning(reasoning: str | None, reply: str) -> str:
    """One text from a server's two fields. With no reply after it, the block was never closed."""
    if not reasoning:
        return reply
    # The server has said where the thought ends, so a marker within it is only quoted.
    thought = replace_markers(reasoning, "`{}`")
    if not reply:
        return f"<think>\n{thought}"
    return f"<think>\n{thought}\n</think>\n\n{reply}"


def _after_own_header(text: str) -> int:
    """Where the turn starts, if the model wrote the header of its own turn again."""
    header = _OWN_HEADER.match(text)
    return header.end() if header and header[0].strip() else 0


def _has_text(text: str) -> bool:
    return bool(replace_markers(text, "").strip())


def _before_plain_turn(reply: str) -> str:
    """With special tokens stripped, only its role shows the next turn. Before an answer, it is a quote."""
    answered = _ANSWERED.search(reply)
    turn = answered and _PLAIN_TURN.search(reply, answered.end())
    return reply[: turn.start()] if turn else reply
