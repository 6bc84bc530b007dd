"""What a heal's process is told."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from retcal_assets.engines.protocol import EngineSpec
from retcal_assets.tasks import Prompt

RESULT = "healed.safetensors"
"""In the job's folder, once it is done: the student's own adapter, or those of its full weights that changed."""


@dataclass(frozen=True)
class Lesson:
    teacher: EngineSpec
    examples: Sequence[tuple[Prompt, str, bool]]
    """Each with its reply, and whether the turn ends there."""
    weight: float
    kept: Path
    """Where the teacher's probabilities are, once they have been read."""


@dataclass(frozen=True)
class Job:
    student: EngineSpec
    taught: Lesson
    held: Lesson
    steps: int
    layers: frozenset[int]
    """Those of the language model that are trained."""
    narrows: bool
    """Whether the student's change is first narrowed to the user's data."""
    folder: Path
    device: str = "cpu"
