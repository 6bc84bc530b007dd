"""The control tokens and tags in a completion, and what each does.

Markers are known by their shape and by the words in them, so a new model family seldom needs an entry.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum, auto


class Kind(Enum):
    OPENS = auto()
    """Starts a thinking block."""
    CLOSES = auto()
    """Ends a thinking block, or starts the reply."""
    CALLS = auto()
    """The header of a message to a tool."""
    CALL_PART = auto()
    """Belongs to a tool call, and has no place in a reply."""
    ENDS_REPLY = auto()
    """Some families close the reply with a marker of its own, before the turn ends."""
    ENDS_TURN = auto()
    INLINE = auto()
    UNKNOWN = auto()


@dataclass(frozen=True)
class Marker:
    kind: Kind
    text: str
    start: int
    end: int
    word: str = ""
    """Pairs an opening marker with its closing one. A marker without one pairs with any."""
    header: str = ""
    """If it starts a message, the part that says whether that is a thought, a reply or a call."""

    @property
    def ends(self) -> bool:
        return self.kind in (Kind.ENDS_REPLY, Kind.ENDS_TURN)

    def closes(self, block: str) -> bool:
        """Whether it ends the thinking block that has this word."""
        if self.kind is Kind.CALLS:
            return not block
        return self.kind is Kind.CLOSES and (not block or self.word in ("", block))


# gpt-oss, Muse, Inkling and Solar split a turn into messages, each with a header.
_NEXT_MESSAGE = r"""
    (?:<\|(?:end|eom|end_message)\|>\s?)?
    (?:<\|(?:start|begin)\|>assistant|<\|message_model\|>)?
"""
_CHANNEL = r"(?:<\|channel\|>[a-z]{1,20})?"
_CALL_HEADER = rf"""
    {_CHANNEL}\ ?to=(?!self<|user<)[\w.-]{{1,80}}+{_CHANNEL}(?:\ ?<\|constrain\|>\ ?\w+|\ \w+)?\ ?<\|message\|>
    | (?<![\w.-])[\w.-]{{0,80}}+<\|content_invoke_tool_json\|>
    # gpt-oss, where special tokens were stripped
    | (?:assistant|\A)commentary\ to=functions\.[\w.-]{{1,80}}+\ ?json
"""
_THOUGHT_HEADER = r"""
    <\|channel\|>(?:analysis|commentary)(?:<\|message\|>)?
    | \ ?to=self<\|message\|>
    | <\|(?:content_thinking|think)\|>
"""
_REPLY_HEADER = r"""
    (?:<\|channel\|>final[^\n]{0,40}?|\ ?to=user)<\|message\|>
    | <\|content(?:_text)?\|>
"""
_OPENS = r"<\|channel>(?:thought)? | <\|inner_prefix\|> | <unused94> | \Aanalysis(?=[A-Z])"
_CLOSES = r"""
    <channel\|> | <\|inner_suffix\|> | <unused95> | assistantfinal
    | \[BEGIN\ FINAL\ RESPONSE\] | (?m:^Here\ is\ my\ response:)
"""
_ENDS_REPLY = r"\[END\ FINAL\ RESPONSE\] | <\|end_message\|>(?=\s*+(?:\Z|<\|content_model_end))"
_ENDS_TURN = r"""
    </s> | \[e~\[ | \[/?INST\] | \[EOS\] | </?assistant>
    | <(?:\w+:)?(?i:eo[adst]|(?:start|end)_of_(?:turn|text|utterance)|extra_id_\d|special_\d+)>
    # A call is made, and the tool speaks next.
    | <\|call\|> | <\|tool_response>
"""
_SPECIAL = r"<[|\uff5c][^\s<>|\uff5c]{1,60}[|\uff5c]?> | <\w{1,30}\|> | \[\|\w{1,30}\|\]"
_TAG = r"""
    \[/?THINK\] | </?response>
    | [<\u25c1]/?(?:\w{1,20}[:_])?(?i:think(?:ing)?|thoughts?|reasoning|scratchpad)(?:[:_]\w{1,60})?[>\u25b7]
"""
# How each of the above begins. Most places in a text are no marker's start, and this rules them out at once.
_START = r"""
    [<\[\u25c1] | \ ?to= | assistant | analysis | commentary | Here\ is | (?<![\w.-])[\w.-]{1,80}+<
"""
_MARKER = re.compile(
    rf"""
    (?={_START})(?:
    {_NEXT_MESSAGE}(?:
        (?P<call_header>{_CALL_HEADER}) | (?P<thought_header>{_THOUGHT_HEADER}) | (?P<reply_header>{_REPLY_HEADER})
    )
    | (?P<opens>{_OPENS}) | (?P<closes>{_CLOSES})
    | (?P<ends_reply>{_ENDS_REPLY}) | (?P<ends_turn>{_ENDS_TURN})
    | (?P<special>{_SPECIAL}) | (?P<tag>{_TAG})
    )
    """,
    re.VERBOSE,
)
_HEADERS = {"call_header": Kind.CALLS, "thought_header": Kind.OPENS, "reply_header": Kind.CLOSES}
_LISTED = {
    "opens": Kind.OPENS,
    "closes": Kind.CLOSES,
    "ends_reply": Kind.ENDS_REPLY,
    "ends_turn": Kind.ENDS_TURN,
}

_THOUGHT_WORD = re.compile(r"(?<!no)(?<!no_)(?:think|thought|reasoning|scratchpad)")
_CLOSING_WORD = re.compile(r"/|end|stop")
_REPLY_WORD = re.compile(r"response|solution|answer|final")
_INLINE_WORD = re.compile(r"box|ref|quad|tool|image|vision")
_CALL_WORD = re.compile(r"python_|action|plugin|function")
_TURN_WORD = re.compile(r"end|eo[mst]|turn|start|stop|user|system|assistant|observation")

STRING_QUOTE = '<|"|>'
"""Gemma 4 puts it around each string of a call."""
_CODE_ENDS = re.compile(r"(?:(?:^|[\s(*])`[^`\s][^`\n]*(?<!\s)`|^[ \t]*```)\Z", re.MULTILINE)
_LONGEST_CODE = 200


def find_markers(text: str, start: int = 0) -> Iterator[Marker]:
    """In order, without those that the text only quotes."""
    in_call = False
    for match in _MARKER.finditer(text, start):
        if _is_quoted(text, match.start()):
            continue
        in_call = in_call or "tool_call" in match[0]
        if in_call and match[0] == STRING_QUOTE:
            yield Marker(Kind.CALL_PART, match[0], *match.span())
        else:
            yield _marker(match)


def replace_markers(text: str, form: str) -> str:
    """`form` is a format string, which is given each marker's text."""
    pieces = []
    position = 0
    for marker in find_markers(text):
        pieces += [text[position : marker.start], form.format(marker.text)]
        position = marker.end
    return "".join([*pieces, text[position:]])


def _is_quoted(text: str, start: int) -> bool:
    """Whether a backtick opens code just before. A thought may end in code, with its marker right after."""
    if not text.endswith("`", 0, start):
        return False
    return not _CODE_ENDS.search(text, max(0, start - _LONGEST_CODE), start)


def _marker(match: re.Match[str]) -> Marker:
    group = str(match.lastgroup)
    name = match[0].lower()
    if group in _HEADERS:
        return Marker(_HEADERS[group], match[0], *match.span(), header=match[group])
    if group in _LISTED:
        return Marker(_LISTED[group], match[0], *match.span())
    word = _THOUGHT_WORD.search(name)
    if word:
        kind = Kind.CLOSES if _CLOSING_WORD.search(name) else Kind.OPENS
        return Marker(kind, match[0], *match.span(), word=word[0])
    kind = Kind.INLINE if group == "tag" else _kind_of_token(name)
    return Marker(kind, match[0], *match.span())


def _kind_of_token(name: str) -> Kind:
    if _INLINE_WORD.search(name):
        return Kind.INLINE
    if _CALL_WORD.search(name):
        return Kind.CALL_PART
    if _REPLY_WORD.search(name):
        return Kind.ENDS_REPLY if _CLOSING_WORD.search(name) else Kind.CLOSES
    return Kind.ENDS_TURN if _TURN_WORD.search(name) else Kind.UNKNOWN
