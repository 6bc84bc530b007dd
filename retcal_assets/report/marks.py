"""Two replies side by side, with the words marked that only one of them has."""

import re
from difflib import SequenceMatcher

Marked = list[tuple[str, bool]]
"""Stretches of a text, and whether each differs from the other text."""


def marked(left: str, right: str) -> tuple[Marked, Marked]:
    words = [re.findall(r"\w+|\s+|.", text, re.DOTALL) for text in (left, right)]
    sides: tuple[Marked, Marked] = [], []
    for tag, *ends in SequenceMatcher(None, words[0], words[1]).get_opcodes():
        for side, own, (start, end) in zip(sides, words, (ends[:2], ends[2:]), strict=True):
            text = "".join(own[start:end])
            # A space that both happen to share would break a marked stretch into words.
            differs = tag != "equal" or (text.isspace() and bool(side) and side[-1][1])
            if side and side[-1][1] == differs:
                text = side.pop()[0] + text
            if text:
                side.append((text, differs))
    return sides
