"""Reading the reply out of a completion: what is left without the thinking, up to the end of the turn.

Markers are known by their shape and by the words in them, so a new model family seldom needs an entry.
"""

import re
from collections.abc import Iterable, Iterator
from typing import Literal

# Some families split a turn into messages, each with a header that says whether it is thought or reply.
_NEXT_MESSAGE = (
    r"(?:<\|(?:end|eom|end_message)\|>\s?)?(?:<\|(?:start|begin)\|>assistant|<\|message_model\|>)?"
)
_MARKER = re.compile(
    rf"""(?<!`)(?:
    {_NEXT_MESSAGE}(?:
        (?P<aside><\|channel\|>(?:analysis|commentary)(?:<\|message\|>)?|\ ?to=self<\|message\|>
            |<\|(?:content_thinking|think)\|>)
        |(?P<final>(?:<\|channel\|>final[^\n]{{0,40}}?|\ ?to=user)<\|message\|>|<\|content(?:_text)?\|>))
    |(?P<opens><\|channel>(?:thought)?|<\|inner_prefix\|>|<unused94>|\Aanalysis(?=[A-Z]))
    |(?P<closes><channel\|>|<\|inner_suffix\|>|<unused95>|assistantfinal|\[BEGIN\ FINAL\ RESPONSE\]
        |(?m:^Here\ is\ my\ response:))
    |(?P<ends></s>|\[e~\[|\[/?INST\]|\[EOS\]|\[END\ FINAL\ RESPONSE\]|</?assistant>
        |<(?:\w+:)?(?i:eo[adst]|(?:start|end)_of_(?:turn|text|utterance)|extra_id_\d|special_\d+)>)
    |(?P<special><[|\uff5c][^\s<>|\uff5c]{{1,60}}[|\uff5c]?>|<\w{{1,30}}\|>|\[\|\w{{1,30}}\|\])
    |\[/?THINK\]|</?response>
    |[<\u25c1]/?(?:\w{{1,20}}[:_])?(?i:think(?:ing)?|thoughts?|reasoning|scratchpad)(?:[:_]\w{{1,60}})?[>\u25b7]
    )""",
    re.VERBOSE,
)
_HEADERS = ("aside", "final")
_THOUGHT = re.compile(r"(?<!no)(?<!no_)(?:think|thought|reasoning|scratchpad)")
_CLOSING = re.compile(r"/|end|stop")
_REPLY = re.compile(r"response|solution|answer|final")
_INLINE = re.compile(r"box|ref|quad|tool|image|vision")
_TURN = re.compile(r"end|eo[mst]|turn|start|stop|user|system|assistant|observation")
_OWN_HEADER = re.compile(
    r"\s*(?:<s>|<bos>|<\|begin_of_text\|>|<\|START_OF_TURN_TOKEN\|>)?"
    r"(?:<[|\uff5c]?(?i:assistant)[|\uff5c]?>"
    r"|<\|?\w*(?:start|turn)\w*\|?>(?:assistant|model)(?:<\|(?:end_header_id|end_of_role|im_sep)\|>)?)?"
)
_TO_TOOL = re.compile(r" to=functions\.\w")
_ANSWERED = re.compile(r"(?i:answer)\**:\**\s*\S")
_PLAIN_TURN = re.compile(r"\n(?:user\n|(?:### )?(?:User|Human|USER|Instruction):)")

_Kind = Literal["opens", "closes", "ends", "inline", "unknown"]


def read_reply(text: str, thinking: bool = False) -> str:
    """The reply in a completion. `thinking`: the prompt opened a thinking block."""
    kept: list[str] = []
    header = _OWN_HEADER.match(text)
    position = header.end() if header and header[0].strip() else 0
    block = "" if thinking else None
    spoken = final = False
    for marker, kind, word in _markers(text, position):
        if block is None:
            kept.append(text[position : marker.start()])
            spoken = spoken or bool(kept[-1].strip())
        position = marker.end()
        if kind == "ends" or (kind == "unknown" and spoken) or (final and marker.lastgroup in _HEADERS):
            break
        if kind == "opens" and block is None:
            block = word
        elif kind == "closes" and (not block or word in ("", block)):
            # With no opening marker, the chat template opened this block, and all so far was thought.
            if block is None:
                kept, spoken = [], False
            kept.append("\n")
            block, final = None, marker.lastgroup == "final"
            position += text.startswith(" ", position)
    else:
        kept.append(text[position:] if block is None else "")
    return _before_plain_turn("".join(kept))


def open_thinking(text: str) -> str:
    """The marker that opened the thinking block in which `text` ends, or "". It may hold several turns."""
    opening = block = ""
    for marker, kind, word in _markers(text):
        if kind == "opens" and not opening:
            opening, block = marker["aside"] or marker[0], word
        elif kind == "ends" or (kind == "closes" and (not block or word in ("", block))):
            opening = ""
    return opening


def has_thought(text: str, opened: bool) -> bool:
    """Whether it holds a thinking block with words in it. `opened`: the prompt left a block open."""
    position, inside, first = 0, opened, True
    for marker, kind, word in _markers(text):
        if kind in ("inline", "unknown"):
            continue
        # A block that is closed before any was opened is one that the chat template opened.
        unopened = first and kind == "closes" and bool(word)
        if (inside or unopened) and _has_words(text[position : marker.start()]):
            return True
        if kind == "ends":
            return False
        inside = kind == "opens" and "commentary" not in marker[0]
        position, first = marker.end(), False
    return inside and _has_words(text[position:])


def _has_words(text: str) -> bool:
    return any(character.isalnum() for character in _MARKER.sub("", text))


def opened_by_prompt(texts: Iterable[str]) -> bool:
    """Whether one of a model's completions closes a thinking block that it did not open."""
    firsts = (
        next((m for m in _markers(text) if m[1] in ("opens", "closes", "ends")), None) for text in texts
    )
    return any(first and first[1] == "closes" and first[2] for first in firsts)


def after_thinking(text: str) -> str:
    """What follows the last thought, with its markers. A tool call is made of those."""
    ends = [marker.end() for marker, kind, word in _markers(text) if kind == "closes" and word]
    rest = text[ends[-1] :] if ends else text
    return "" if open_thinking(rest) and not calls_tool(rest) else rest


def calls_tool(text: str) -> bool:
    """Whether it addresses a tool in a message's header, which leaves no reply to read."""
    return bool(_TO_TOOL.search(text))


def thinking_is_broken(text: str, opened: bool) -> bool:
    """Whether a block stays open, or one is closed that was not open."""
    for _, kind, word in _markers(text):
        if kind == "ends":
            break
        if kind == "closes" and word and not opened:
            return True
        if kind in ("opens", "closes"):
            opened = kind == "opens"
    return opened


def runs_on(text: str) -> bool:
    """Whether words follow the end of the turn, or the next speaker's name does."""
    header = _OWN_HEADER.match(text)
    start = header.end() if header else 0
    end = next((m.end() for m, kind, _ in _markers(text, start) if kind == "ends" and _ends_turn(m)), None)
    spoken = end is not None and _MARKER.sub("", text[start:end]).strip()
    return bool((spoken and _MARKER.sub("", text[end:]).strip()) or _PLAIN_TURN.search(text))


def control_tokens(text: str, keeps_end: bool) -> list[str]:
    """The markers that are no part of thinking or of a tool call. `keeps_end`: less those that close the text."""
    found = [m for m, kind, _ in _markers(text) if kind == "unknown" or (kind == "ends" and _ends_turn(m))]
    end = len(text)
    while keeps_end and found and not text[found[-1].end() : end].strip():
        end = found.pop().start()
    return [] if calls_tool(text) else [marker[0] for marker in found if "python_tag" not in marker[0]]


def _ends_turn(marker: re.Match[str]) -> bool:
    """Some families close the reply with a marker of its own, before the turn ends."""
    return not _REPLY.search(marker[0].lower())


def with_reasoning(reasoning: str | None, reply: str) -> str:
    """One text from a server's two fields. With no reply after it, the block was never closed."""
    if not reasoning:
        return reply
    # The server has said where the thought ends, so a marker within it is only quoted.
    thought = _MARKER.sub(r"`\g<0>`", reasoning)
    return f"<think>\n{thought}" + (f"\n</think>\n\n{reply}" if reply else "")


def _markers(text: str, start: int = 0) -> Iterator[tuple[re.Match[str], _Kind, str]]:
    """Each marker, what it does, and the word that pairs an opening marker with its closing one."""
    for marker in _MARKER.finditer(text, start):
        name, group = marker[0].lower(), marker.lastgroup
        if group in ("aside", "opens"):
            yield marker, "opens", ""
        elif group in ("final", "closes"):
            yield marker, "closes", ""
        elif group == "ends":
            yield marker, "ends", ""
        elif word := _THOUGHT.search(name):
            yield marker, "closes" if _CLOSING.search(name) else "opens", word[0]
        elif group is None or _INLINE.search(name):
            yield marker, "inline", ""
        elif _REPLY.search(name):
            yield marker, "ends" if _CLOSING.search(name) else "closes", ""
        else:
            yield marker, "ends" if _TURN.search(name) else "unknown", ""


def _before_plain_turn(reply: str) -> str:
    """With special tokens stripped, only its role shows the next turn. Before an answer, it is a quote."""
    answered = _ANSWERED.search(reply)
    turn = answered and _PLAIN_TURN.search(reply, answered.end())
    return reply[: turn.start()] if turn else reply
