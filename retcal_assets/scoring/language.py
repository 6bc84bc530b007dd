"""Scoring whether a reply is in the language that the user wrote in."""

import json
import re

from retcal_assets.scoring.prose import is_data, language_odds

_SENTENCE = re.compile(r"[^.!?\n\u3002\uff01\uff1f]+")


def score(reply: str, expected: str) -> tuple[str | None, float]:
    """Sentences that only repeat the user's do not count."""
    if is_data(reply):
        return None, False
    task = json.loads(expected)
    asked = task["asked"].casefold()
    added = [
        sentence for sentence in _SENTENCE.findall(reply) if sentence.strip(' "').casefold() not in asked
    ]
    odds = language_odds(". ".join(added), task["among"])
    likeliest = next(iter(odds), None)
    return likeliest, likeliest == task["language"]
