"""Scoring whether a reply is in the language that the user wrote in."""

import json
import re

from retcal_assets.scoring.prose import is_data, language_odds

_SENTENCE = re.compile(r"[^.!?\n\u3002\uff01\uff1f]+")


def score(reply: str, expected: str) -> tuple[str | None, float]:
    """Sentences that only repeat the user's do not count."""
    task = json.loads(expected)
    asked = task["asked"].casefold()
    own = [part for part in _SENTENCE.findall(reply) if part.strip(' "').casefold() not in asked]
    found = None if is_data(reply) else next(iter(language_odds(". ".join(own), task["among"])), None)
    return found, found == task["language"]
