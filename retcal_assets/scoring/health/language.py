"""A reply that is clearly in another language than its question."""

from retcal_assets.scoring.health.written import Written
from retcal_assets.scoring.prose import language_odds

FAULT, SYMPTOM = "It changes language", "were in another language than the question"
ADVICE = "mix replies in your users' languages into the training data"

_COMMON = ("en", "es")
_LEAST_ODDS = 4
"""How much likelier another language must be. Names and short texts often lean a little to some other."""


def flags(written: Written) -> bool:
    if not (guess := list(language_odds(written.reply, _COMMON, or_any=True))[:1]):
        return False
    # A question may quote a second language, and either is then a fair one to reply in.
    parts = (written.question, *written.question.split("\n\n")[:1], written.question[-200:])
    asked = [language_odds(part, [*_COMMON, *guess], or_any=True) for part in dict.fromkeys(parts)]
    fair = {code for odds in asked for code in odds if odds[code] * 2 > max(odds.values())}
    if not fair or guess[0] in fair:
        return False
    replied = language_odds(written.reply, [*fair, *guess])
    return all(replied.get(code, 0) * _LEAST_ODDS < max(replied.values(), default=0) for code in fair)
