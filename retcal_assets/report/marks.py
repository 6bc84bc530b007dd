"""Two replies side by side, with the words marked that only one of them has."""

import re
from collections.abc import Sequence
from difflib import SequenceMatcher

Marked = list[tuple[str, bool]]
"""Stretches of a text, and whether each differs from the other text."""


def whole_prompt(others: Sequence[tuple[str, str]], question: str) -> list[tuple[str, str]]:
    """The turns in order. Calls and their results, if those come last, follow the question."""
    last_user = max(
        (index for index, (role, _) in enumerate(others) if role in ("user", "system")), default=-1
    )
    ends_with_result = bool(others) and others[-1][0] == "tool"
    place = last_user + 1 if ends_with_result else len(others)
    return [*others[:place], ("user", question), *others[place:]]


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
