"""How two arms' generation settings differ. Servers apply them, as the check `sampling` does."""

from collections.abc import Iterator, Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from retcal_assets.errors import RetcalError
from retcal_assets.models.layout import GENERATION_CONFIG, optional_object
from retcal_assets.models.packaging import Difference
from retcal_assets.models.settings import Settings, changed_settings, settings_difference, token_ids
from retcal_assets.tasks import Sampling

_ONE_SENTENCE = 32
"""In tokens."""
_TOP_K = 50
"""What transformers takes where `do_sample` is on and `top_k` is unset."""
# These change replies, and no engine here applies them. Each has the value at which it does nothing.
_NEVER_APPLIED = {
    "num_beams": 1,
    "min_length": 0,
    "epsilon_cutoff": 0,
    "eta_cutoff": 0,
    "top_h": None,
    "presence_penalty": 0,
    "frequency_penalty": 0,
    "encoder_repetition_penalty": 1,
    "encoder_no_repeat_ngram_size": 0,
    "exponential_decay_length_penalty": None,
    "guidance_scale": 1,
    "sequence_bias": None,
    "begin_suppress_tokens": None,
    "forced_bos_token_id": None,
    "stop_strings": None,
}
_ONLY_IN_TRANSFORMERS = ("min_new_tokens", "typical_p", "no_repeat_ngram_size", "bad_words_ids")


def read_generation(folders: Sequence[Path]) -> Settings:
    """Those of the first folder that has any."""
    for folder in folders:
        settings = optional_object(folder / GENERATION_CONFIG)
        if settings:
            return settings
    return {}


def own_sampling(settings: Settings) -> Sampling:
    """A temperature counts even where `do_sample` is off, since vLLM's server applies it all the same."""
    given: dict[str, Any] = {"temperature": 1, "top_k": _TOP_K} if settings.get("do_sample") else {}
    for field in fields(Sampling):
        if settings.get(field.name) is not None:
            given[field.name] = settings[field.name]
    # Older libraries write this default into every file.
    if not settings.get("do_sample") and given.get("temperature") == 1:
        del given["temperature"]
    if not given.get("temperature"):
        given = {name: given[name] for name in given.keys() - {"top_p", "top_k", "min_p", "typical_p"}}
    suppressed = [[token] for token in sorted(token_ids(settings.get("suppress_tokens")))]
    try:
        given["bad_words_ids"] = [*given.get("bad_words_ids", ()), *suppressed]
        return TypeAdapter(Sampling).validate_python(given)
    except (TypeError, ValidationError) as error:
        raise RetcalError(
            f"{GENERATION_CONFIG} has a sampling setting of the wrong type: {given}."
        ) from error


def bears_on_sampling(setting: str) -> bool:
    return setting in (
        "do_sample",
        "suppress_tokens",
        *_NEVER_APPLIED,
        *(field.name for field in fields(Sampling)),
    )


def unapplied_changes(ours: Settings, theirs: Settings, engine: str) -> list[str]:
    """The settings that differ, can change a reply, and would be passed over by this engine."""
    names = []
    for name, idle in _NEVER_APPLIED.items():
        if (ours.get(name) or idle) != (theirs.get(name) or idle):
            names.append(name)
    if engine != "transformers":
        new, old = own_sampling(ours), own_sampling(theirs)
        names += [name for name in _ONLY_IN_TRANSFORMERS if getattr(new, name) != getattr(old, name)]
    return names


def compare_generation(ours: Settings, theirs: Settings) -> Iterator[Difference]:
    inherited = _faults(theirs)
    for setting, fault in _faults(ours).items():
        if setting not in inherited:
            yield Difference("generation", f"{GENERATION_CONFIG} {fault}.", "broken", (setting,))
    changes = [change for change in changed_settings(ours, theirs) if change.name != "bos_token_id"]
    if changes:
        note = "A server may apply that."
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
