"""What every statistic is computed from: two arms' results on one screen."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple


class Flips(NamedTuple):
    tasks: int
    lost: int
    gained: int


@dataclass(frozen=True)
class PairedScreen:
    screen: str
    size: int
    arm_correct: int
    control_correct: int
    skills: Mapping[str, Flips] | None
    """None when either cell is only a total."""

    @property
    def delta(self) -> int:
        return self.arm_correct - self.control_correct
