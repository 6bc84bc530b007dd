"""Which arms can be shown a picture. No model library is loaded to tell."""

from collections.abc import Sequence
from pathlib import Path

from retcal_assets.engines.protocol import EngineSpec
from retcal_assets.errors import RetcalError
from retcal_assets.models.layout import MODEL_CONFIG, optional_object
from retcal_assets.tasks import Prompt

_PROCESSOR_FILES = ("preprocessor_config.json", "processor_config.json")


def why_blind(spec: EngineSpec) -> str | None:
    """Words to follow the arm's name. None if it is known to take pictures."""
    if spec.server:
        return "is served, so it is not known to have a vision part"
    if spec.model.is_dir() and "vision_config" not in optional_object(spec.model / MODEL_CONFIG):
        return "has no vision part"
    if spec.engine != "transformers":
        return f"runs on {spec.engine}, where retcal shows no pictures"
    if not processor_folder(spec):
        return f"lacks the settings that prepare pictures, in {' or '.join(_PROCESSOR_FILES)}"
    return None


def processor_folder(spec: EngineSpec) -> Path | None:
    for folder in spec.folders:
        if any((folder / name).is_file() for name in _PROCESSOR_FILES):
            return folder
    return None


def require_sight(spec: EngineSpec, prompts: Sequence[Prompt]) -> None:
    """A picture is never dropped in silence. A server is sent it, and says itself if it cannot take it."""
    with_picture = next((prompt for prompt in prompts if prompt.images), None)
    cause = why_blind(spec) if with_picture and not spec.server else None
    if with_picture and cause:
        raise RetcalError(f"Task {with_picture.task_id} has a picture, but the model {cause}.")
