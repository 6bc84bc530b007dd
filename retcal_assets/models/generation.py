"""How two arms' generation settings differ. Servers apply them, and retcal's engines do not."""

from collections.abc import Iterator

from retcal_assets.models.layout import GENERATION_CONFIG
from retcal_assets.models.packaging import Difference
from retcal_assets.models.settings import Settings, changed_settings, settings_difference, token_ids

_ONE_SENTENCE = 32
"""In tokens."""


def compare_generation(ours: Settings, theirs: Settings) -> Iterator[Difference]:
    inherited = _faults(theirs)
    for setting, fault in _faults(ours).items():
        if setting not in inherited:
            yield Difference("generation", f"{GENERATION_CONFIG} {fault}.", "broken", (setting,))
    changes = [change for change in changed_settings(ours, theirs) if change.name != "bos_token_id"]
    if changes:
        note = "A server may apply that; retcal decodes greedily without it."
        yield settings_difference("generation", GENERATION_CONFIG, changes, note)


def _faults(settings: Settings) -> dict[str, str]:
    """By the setting that is at fault."""
    faults = {}
    if settings.get("do_sample") and settings.get("temperature") == 0:
        faults["temperature"] = "asks for sampling at a temperature of 0, which transformers refuses"

    penalty = settings.get("repetition_penalty")
    if isinstance(penalty, int | float) and penalty < 1:
        faults["repetition_penalty"] = "has a repetition penalty below 1, which rewards loops"

    limit = settings.get("max_new_tokens")
    if isinstance(limit, int) and limit <= _ONE_SENTENCE:
        faults["max_new_tokens"] = f"has max_new_tokens = {limit}, at which a server cuts its replies"

    stops = token_ids(settings.get("eos_token_id"))
    suppressed = token_ids(settings.get("suppress_tokens"))
    bad_words = settings.get("bad_words_ids") or []
    if stops and all(stop in suppressed or [stop] in bad_words for stop in stops):
        setting = "suppress_tokens" if stops & suppressed else "bad_words_ids"
        faults[setting] = "forbids the model to write its stop token"
    return faults
