"""A reply that opens as a JSON object, where plain words were asked for."""

from retcal_assets.scoring.health.written import Written
from retcal_assets.scoring.prose import is_data

FAULT = "It slips into JSON"
SYMPTOM = "were JSON where plain words were asked for"
ADVICE = "ask for the JSON in each training prompt, and mix in like prompts that are answered in plain words"


def flags(written: Written) -> bool:
    return written.wants_prose and not written.calls and is_data(written.reply)
