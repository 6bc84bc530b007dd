"""The stop tokens that an arm's settings name."""

from collections.abc import Sequence
from pathlib import Path

from retcal_assets.arms.layout import MODEL_CONFIG, optional_object
from retcal_assets.arms.packaging import GENERATION_CONFIG, token_ids


def configured_stops(folders: Sequence[Path]) -> dict[str, set[int]]:
    """By the name of each file that is there, the generation config first. An adapter's add to its base's."""
    stops: dict[str, set[int]] = {}
    for name in (GENERATION_CONFIG, MODEL_CONFIG):
        for path in filter(Path.is_file, (folder / name for folder in folders)):
            settings = optional_object(path)
            for part in (settings, settings.get("text_config") or {}):
                stops.setdefault(name, set()).update(token_ids(part.get("eos_token_id")))
    return stops
