"""A difference between two arms' files, and those that lie in their settings."""

import json
from collections.abc import Iterator, Mapping
from typing import Any, Literal, NamedTuple

from retcal_assets.names import listing

GENERATION_CONFIG = "generation_config.json"
Kind = Literal["weights", "template", "stop_tokens", "tokenizer", "config", "generation"]
Severity = Literal["broken", "changed", "cosmetic"]

# These say how a file was saved, or are compared as stop tokens or with the weights.
_UNREAD = {"eos_token_id", "pad_token_id", "use_cache", "dtype", "torch_dtype", "transformers.js_config"}
_UNREAD |= {"quantization_config"}


class Difference(NamedTuple):
    kind: Kind
    detail: str
    severity: Severity = "changed"
    """`broken` is provably so, and is not so in the control. `cosmetic` cannot change a reply."""


UNSEEN = Difference("weights", "Weights behind a server cannot be compared.")


def changed_settings(ours: Mapping[str, Any], theirs: Mapping[str, Any]) -> list[str]:
    new, old = dict(_flat(ours)), dict(_flat(theirs))
    return [
        f"{key} was {_brief(old.get(key))}, is {_brief(new.get(key))}"
        for key in sorted(new.keys() | old.keys())
        if new.get(key) != old.get(key)
    ]


def compare_generation(ours: Mapping[str, Any], theirs: Mapping[str, Any]) -> Iterator[Difference]:
    for fault in _unusable(ours):
        if fault not in _unusable(theirs):
            yield Difference("generation", f"{GENERATION_CONFIG} {fault}.", "broken")
    if changes := changed_settings(*({**each, "bos_token_id": None} for each in (ours, theirs))):
        yield Difference(
            "generation",
            f"In {GENERATION_CONFIG}, {listing(changes)}. A server may apply that; retcal decodes greedily without it.",
        )


def token_ids(setting: Any) -> set[int]:
    """A setting that holds one id, several or none."""
    return {each for each in (setting if isinstance(setting, list) else [setting]) if isinstance(each, int)}


def _unusable(settings: Mapping[str, Any]) -> list[str]:
    stops, bad_words = token_ids(settings.get("eos_token_id")), settings.get("bad_words_ids") or []
    banned = token_ids(settings.get("suppress_tokens")) | {stop for stop in stops if [stop] in bad_words}
    faults = {
        "asks for sampling at a temperature of 0, which transformers refuses": (
            settings.get("do_sample") and settings.get("temperature") == 0
        ),
        "has a repetition penalty below 1, which rewards loops": (
            isinstance(penalty := settings.get("repetition_penalty"), int | float) and penalty < 1
        ),
        "forbids the model to write its stop token": stops and stops <= banned,
    }
    return [fault for fault, found in faults.items() if found]


def _flat(settings: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in settings.items():
        if key in _UNREAD or str(key).startswith("_") or str(key).endswith("_version"):
            continue
        if isinstance(value, dict):
            yield from _flat(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def _brief(value: Any) -> str:
    if isinstance(value, list) and len(value) > 4:
        return f"a list of {len(value)}"
    return "unset" if value is None else json.dumps(value, default=str)[:60]
