"""Scoring whether a regular expression is found in the reply."""

import re


def score(reply: str, expected: str) -> tuple[str | None, float]:
    found = re.search(expected, reply)
    if found:
        return found[0], 1
    # A pattern asks for no format, so a reply without it is a wrong answer, and no missing one.
    return ("no match" if reply.strip() else None), 0
