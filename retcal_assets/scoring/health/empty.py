"""A completion with no reply in it. One that was cut off while thinking is left to those checks."""

from retcal_assets.scoring.health import thinking
from retcal_assets.scoring.health.written import Written

FAULT = "It says nothing"
SYMPTOM = "were empty"
ADVICE = "look for empty or wholly masked replies in the training data"


def flags(written: Written) -> bool:
    blank = not any(character.isprintable() and not character.isspace() for character in written.reply)
    return blank and not thinking.flags(written) and not written.calls
