"""A reply in which the user would see control tokens, a turn's header, or a tokenizer's own symbols."""

import re

from retcal_assets.scoring.health.written import Written
from retcal_assets.scoring.markers import replace_markers
from retcal_assets.scoring.reply import control_tokens

FAULT = "It leaks control tokens"
SYMPTOM = "showed special tokens, a turn's header or broken characters"
ADVICE = "train and serve with one chat template, and apply it once"

_RAW = re.compile(
    r"(?<!`)(?:<(?:s|bos|pad|unk|mask|sep|cls|unused\d+|0x[0-9A-F]{2})>|\[(?:PAD|UNK|CLS|SEP|MASK|gMASK)\]|<</?SYS>>)"
    r"|\A\s*(?:assistant|model)[ \t]*\n|(?:[\u0120\u2581]\w+ ?){2}"
    # A byte that is no text. At the very end, the token limit may have cut a character in two.
    r"|\ufffd(?!\s*+\Z)"
)


def flags(written: Written) -> bool:
    found = control_tokens(written.text, written.keeps_end)
    # DeepSeek's markers are spelled with SentencePiece's symbol for a space.
    found += _RAW.findall(replace_markers(written.text, "|"))
    return any(token not in written.question for token in found)
