"""How two files of settings differ."""

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from retcal_assets.models.packaging import Difference, Kind
from retcal_assets.names import listing

Settings = Mapping[str, Any]

# These say how a file was saved, or are compared as stop tokens or with the weights.
_UNREAD = {
    "dtype",
    "eos_token_id",
    "pad_token_id",
    "quantization_config",
    "torch_dtype",
    "transformers.js_config",
    "use_cache",
}


class Change(NamedTuple):
    name: str
    old: Any
    new: Any

    def __str__(self) -> str:
        return f"{self.name} was {_brief(self.old)}, is {_brief(self.new)}"

    @property
    def is_set_in_both(self) -> bool:
        return self.old is not None and self.new is not None


def changed_settings(ours: Settings, theirs: Settings) -> list[Change]:
    new = dict(_flatten(ours))
    old = dict(_flatten(theirs))
    changes = [Change(name, old.get(name), new.get(name)) for name in sorted(new.keys() | old.keys())]
    return [change for change in changes if change.old != change.new]


def settings_difference(
    kind: Kind, where: str, changes: Sequence[Change], note: str = "", unexercised: str | None = None
) -> Difference:
    detail = f"In {where}, {listing(map(str, changes))}. {note}".strip()
    names = tuple(change.name for change in changes)
    return Difference(kind, detail, settings=names, unexercised=unexercised)


def text_settings(config: Settings) -> dict[str, Any]:
    """The language model's, which a multimodal config nests."""
    return {**config, **(config.get("text_config") or {})}


def token_ids(setting: Any) -> set[int]:
    """A setting that holds one id, several or none."""
    values = setting if isinstance(setting, list) else [setting]
    return {value for value in values if isinstance(value, int)}


def _flatten(settings: Settings, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in settings.items():
        if key in _UNREAD or str(key).startswith("_") or str(key).endswith("_version"):
            continue
        if isinstance(value, dict):
            yield from _flatten(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def _brief(value: Any) -> str:
    if value is None:
        return "unset"
    if isinstance(value, list) and len(value) > 4:
        return f"a list of {len(value)}"
    return json.dumps(value, default=str)[:60]
