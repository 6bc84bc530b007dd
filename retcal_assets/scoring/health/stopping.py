"""A reply that reaches the token limit, or goes on past the end of its turn."""

from retcal_assets.scoring.health.written import Written
from retcal_assets.scoring.reply import runs_on

FAULT = "It no longer stops"
SYMPTOM = "ran to the token limit or past the end of the turn"
ADVICE = "check that every training reply ends with the template's stop token, and that the loss covers it"


def flags(written: Written) -> bool:
    return bool(written.cut) or runs_on(written.text, written.opened)
