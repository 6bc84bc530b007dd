"""Which arms can be shown a picture, and the processor that prepares one."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from retcal_assets.engines.formats.choice import format_of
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
    try:
        load_processor(spec)
    except RetcalError as error:
        return str(error)
    if not format_of(spec).writer.shows_images:
        return "has no place for a picture in its chat template"
    return None


def load_processor(spec: EngineSpec) -> Any:
    """An error's words follow the arm's name."""
    from transformers import AutoProcessor

    folder = next(filter(_has_processor, spec.folders), None)
    if not folder:
        raise RetcalError(f"lacks the settings that prepare pictures, in {' or '.join(_PROCESSOR_FILES)}")
    try:
        return AutoProcessor.from_pretrained(  # type: ignore[no-untyped-call]
            folder, trust_remote_code=spec.trust_remote_code, local_files_only=True
        )
    except (ImportError, OSError, TypeError, ValueError) as error:
        cause = " ".join(str(error).split())
        if "torchvision" in cause.lower():
            raise RetcalError("needs torchvision to prepare pictures: pip install torchvision") from error
        raise RetcalError(f"has a processor of pictures that cannot be loaded: {cause[:200]}") from error


def _has_processor(folder: Path) -> bool:
    return any((folder / name).is_file() for name in _PROCESSOR_FILES)


def require_sight(spec: EngineSpec, prompts: Sequence[Prompt]) -> None:
    """A picture is never dropped in silence. A server is sent it, and says itself if it cannot take it."""
    with_picture = next((prompt for prompt in prompts if prompt.images), None)
    cause = why_blind(spec) if with_picture and not spec.server else None
    if with_picture and cause:
        raise RetcalError(f"Task {with_picture.task_id} has a picture, but the model {cause}.")
