"""A reply that is clearly in another language than its question."""

from retcal_assets.scoring.health.written import Written
from retcal_assets.scoring.prose import language_odds

FAULT = "It changes language"
SYMPTOM = "were in another language than the question"
ADVICE = "mix replies in your users' languages into the training data"

_COMMON = ("en", "es")
_LEAST_ODDS = 4
"""How much likelier another language must be. Names and short texts often lean a little to some other."""


def flags(written: Written) -> bool:
    guess = next(iter(language_odds(written.prose, _COMMON, or_any=True)), None)
    if guess is None:
        return False
    fair = _languages_of(written.question, guess)
    if not fair or guess in fair:
        return False
    odds = language_odds(written.prose, [*fair, guess])
    best = max(odds.values(), default=0)
    return all(odds.get(code, 0) * _LEAST_ODDS < best for code in fair)


def _languages_of(question: str, guess: str) -> set[str]:
    """A question may quote a second language, and either is then a fair one to reply in."""
    opening = question.partition("\n\n")[0]
    ending = question[-200:]
    languages = set()
    for part in {question, opening, ending}:
        odds = language_odds(part, [*_COMMON, guess], or_any=True)
        best = max(odds.values(), default=0)
        languages |= {code for code in odds if odds[code] * 2 > best}
    return languages
