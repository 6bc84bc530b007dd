"""Scoring whether a regular expression is found in the reply."""

import re


def score(reply: str, expected: str) -> tuple[str | None, float]:
    found = re.search(expected, reply)
    return (found[0], 1) if found else (None, 0)
