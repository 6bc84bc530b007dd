"""A thinking block that is never closed, or that is closed more often than it was opened."""

from retcal_assets.scoring.health.written import Written
from retcal_assets.scoring.reply import thinking_is_broken

FAULT = "Its thinking is broken"
SYMPTOM = "left the thinking block open or spilled out of it"
ADVICE = "keep the thinking markers, as the template writes them, in the training replies"


def flags(written: Written) -> bool:
    return thinking_is_broken(written.text, written.opened)
