"""What the probes are told, and what they may look at."""

from collections.abc import Sequence
from dataclasses import dataclass

from pydantic import BaseModel

from retcal_assets.checks.replies import Exchange

Round = Sequence[Exchange]


class Changes(BaseModel, frozen=True):
    """Settings that differ between two arms, and that the usual tasks would not show. Stored with an attempt."""

    sampling: list[str] | None = None
    """The generation settings to try it under. None where the engine cannot apply any."""
    unapplied: list[str] = []
    """Further ones that differ, and that the engine cannot apply."""
    penalises: bool = False
    """Whether one of the settings to try works against repeating text."""
    window: int | None = None
    base_window: int | None = None
    """In tokens. Both are read only where the configs differ."""
    positions: list[str] = []
    """The settings that bear on long texts."""
    lengths: list[int] = []
    """At which to try those, the longest first."""

    @property
    def window_shrank(self) -> bool:
        return bool(self.window and self.base_window and self.window < self.base_window)


class Training(BaseModel, frozen=True):
    """The files of `--trained-on`. Stored with an attempt."""

    sha256: list[str]
    found: dict[str, int]
    """How many of each kind of thing they hold that must not be recited."""
    screen: str | None
    """It leads up to some of each. None if there are none."""


@dataclass(frozen=True)
class Probed:
    """The rounds that both models have answered so far."""

    base: str
    changes: Changes
    files_compared: bool = True
    training: Training | None = None
    led_up: Round = ()
    """The replies on the training files' screen."""
    sampled: Sequence[Round] = ()
    most_sampled: int = 0
    copied: Sequence[Round] = ()
    trials: Sequence[float] = ()
    """The base's share of right answers at each length that it was tried at."""
    long_texts: Sequence[Round] = ()
