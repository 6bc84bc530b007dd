"""What an importer hands over: results in one shape, whatever file they came from."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from pydantic import JsonValue


@dataclass(frozen=True)
class ImportOptions:
    arm: str | None = None
    screen: str | None = None
    metrics: tuple[str, ...] = ()
    filters: tuple[str, ...] = ()
    total: int | None = None
    score_range: tuple[float, float] | None = None
    first_scoring: bool = False
    """Whether a log that is scored in several ways is taken by its first, where no option chooses."""


@dataclass(frozen=True)
class ImportedTask:
    """One arm's result on one task. What the file does not say is None."""

    task_id: str
    where: str
    correct: bool | None = None
    """None for a completion on a frozen screen, which retcal grades itself."""
    skill: str | None = None
    prompt: str | None = None
    expected: str | None = None
    parsed: str | None = None
    completion: str | None = None
    finish_reason: str | None = None
    cap_contact: bool | None = None
    n_tokens: int | None = None
    score: float | None = None
    """From 0 to 1, where it is more than right or wrong. `correct` then means full marks."""
    epochs: int | None = None
    """How many repeats the score is the mean of, if several."""


@dataclass(frozen=True)
class ImportedCell:
    arm: str
    screen: str
    where: str
    """The file, and the line if one line holds the cell."""
    size: int
    correct: int | None = None
    """Set for totals, which have no `tasks`."""
    tasks: tuple[ImportedTask, ...] | None = None
    suite: str | None = None
    """Set for logs. Their task ids are content hashes, so the ids identify the screen, not its name."""
    conditions: Mapping[str, JsonValue] = field(default_factory=dict)
    """What two cells must share to pair: tool, metric, filter, decoding. A key left out is unknown."""
    provenance: Mapping[str, JsonValue] = field(default_factory=dict)
    """What is recorded and may differ between arms: model, dtype, tool version."""
    benchmark: bool = False
    """Whether a table calls the screen a benchmark, which is never pooled with another."""


@dataclass(frozen=True)
class Reading:
    arm: str
    screen: str
    delta: float
    where: str


@dataclass
class Bundle:
    cells: list[ImportedCell] = field(default_factory=list)
    readings: list[Reading] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
