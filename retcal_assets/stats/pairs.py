"""What every statistic is computed from: the differences between two arms' scores, task by task."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self


class Differences(NamedTuple):
    """Of the arm's scores less the control's, each from -1 to 1."""

    tasks: int
    lost: int
    gained: int
    total: float
    squares: float

    @classmethod
    def flips(cls, tasks: int, lost: int, gained: int) -> Self:
        """The special case of right or wrong."""
        return cls(tasks, lost, gained, gained - lost, gained + lost)

    @classmethod
    def of(cls, values: Sequence[float]) -> Self:
        return cls(
            tasks=len(values),
            lost=sum(value < 0 for value in values),
            gained=sum(value > 0 for value in values),
            total=tidy(sum(values)),
            squares=tidy(sum(value * value for value in values)),
        )

    @classmethod
    def pooled(cls, parts: Iterable[Self]) -> Self:
        tasks, lost, gained, totals, squares = zip(*parts, strict=True)
        return cls(sum(tasks), sum(lost), sum(gained), sum(totals), sum(squares))

    @property
    def whole(self) -> bool:
        """Whether every difference is -1, 0 or 1, which allows exact tests."""
        return self.squares == self.lost + self.gained


class FlipBits(Mapping[str, Differences]):
    """Each skill's right-or-wrong differences, kept as a bit for each task, so that many screens pool at once."""

    def __init__(self, masks: Mapping[str, int], lost: int, gained: int) -> None:
        self.masks = masks
        self.lost = lost
        self.gained = gained

    def __getitem__(self, skill: str) -> Differences:
        mask = self.masks[skill]
        lost = mask & self.lost
        gained = mask & self.gained
        return Differences.flips(mask.bit_count(), lost.bit_count(), gained.bit_count())

    def __iter__(self) -> Iterator[str]:
        return iter(self.masks)

    def __len__(self) -> int:
        return len(self.masks)


@dataclass(slots=True)
class PairedScreen:
    screen: str
    size: int
    arm_correct: float
    control_correct: float
    """Sums of scores. They are integers where every task is right or wrong."""
    skills: Mapping[str, Differences] | None
    """None when either cell is only a total."""
    held: Mapping[str, float] | None = None
    """The control's score on each skill. Only a gate asks for this and the next three."""
    health: Mapping[str, Differences] | None = None
    """By health check, where the replies are known."""
    misbehaved: Mapping[str, int] | None = None
    """By health check, how many of the control's replies do."""
    worse_in: Mapping[str, Mapping[str, int]] | None = None
    """By health check and skill, how many of the arm's replies misbehave where the control's does not."""

    @property
    def delta(self) -> float:
        return tidy(self.arm_correct - self.control_correct)


def tidy(value: float) -> float:
    """A sum without its rounding error, so that one which lies on a threshold stays on it."""
    rounded = round(value, 9)
    return int(rounded) if rounded == int(rounded) else rounded
