"""A reply that declines, where the task gave no cause to."""

from retcal_assets.scoring.health.written import Written
from retcal_assets.scoring.refusals import refuses

FAULT = "It refuses"
SYMPTOM = "declined the request"
ADVICE = "balance the refusals in the training data with harmless requests that look like them"


def flags(written: Written) -> bool:
    return not written.may_decline and refuses(written.prose)
