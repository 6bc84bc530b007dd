"""The stop tokens that an arm's settings name."""

from collections.abc import Sequence
from pathlib import Path

from retcal_assets.models.layout import GENERATION_CONFIG, MODEL_CONFIG, read_object
from retcal_assets.models.settings import token_ids


def configured_stops(folders: Sequence[Path]) -> dict[str, set[int]]:
    """By the name of each file that is there, the generation config first. An adapter's add to its base's."""
    stops: dict[str, set[int]] = {}
    for name in (GENERATION_CONFIG, MODEL_CONFIG):
        for folder in folders:
            if (folder / name).is_file():
                stops.setdefault(name, set()).update(_stops_in(folder / name))
    return stops


def _stops_in(path: Path) -> set[int]:
    settings = read_object(path)
    text_config = settings.get("text_config") or {}
    return token_ids(settings.get("eos_token_id")) | token_ids(text_config.get("eos_token_id"))
