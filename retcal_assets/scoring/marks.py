"""Reading what a judge answered. An answer that names no choice, or both, is no mark."""

import re

from retcal_assets.scoring.reply import read_reply

PASS, FAIL = "PASS", "FAIL"
FIRST, SECOND, TIE = "A", "B", "TIE"

_OF_A_REPLY = re.compile(r"(?<!not )\b(pass|fail)(?:e?[sd])?\b", re.IGNORECASE)
# "A" is also an article, so it counts only where no word in lower case follows, or after "reply".
_OF_A_PAIR = re.compile(
    r"(?i:reply|answer|response)[ _:*\"]+([AB])\b|\b(B|(?i:tie)|A(?! (?!is |or )[a-z]))\b"
)


def read_mark(answer: str, of_a_pair: bool) -> str | None:
    text = read_reply(answer).strip()
    pattern = _OF_A_PAIR if of_a_pair else _OF_A_REPLY
    # A judge that gives its reasons puts its choice on a line of its own.
    for part in (text, text.rpartition("\n")[2], text.partition("\n")[0]):
        named = {found[found.lastindex or 0].upper() for found in pattern.finditer(part)}
        if len(named) == 1 and (part is text or len(part.split()) <= 3):
            return named.pop()
    return None
