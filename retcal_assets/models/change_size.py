"""How far tensors have moved, and the words for that."""

import math
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from retcal_assets.models.tensors import Tensor

_BLOCK = 1 << 14
_BLOCKS_IN_ALL = 1 << 12
_FEWEST_BLOCKS = 16


class Movement(NamedTuple):
    """Sums of squares."""

    change: float
    original: float

    @property
    def share(self) -> float:
        """The norm of the change over that of the old values, or 0 where there is no such figure."""
        if self.original > 0 and math.isfinite(self.change):
            return math.sqrt(self.change / self.original)
        return 0.0


def movement(new: NDArray[Any], old: NDArray[Any]) -> Movement:
    with np.errstate(all="ignore"):
        change = np.square(new - old, dtype=np.float64).sum()
        return Movement(float(change), float(np.square(old, dtype=np.float64).sum()))


def total(movements: Iterable[Movement]) -> Movement:
    listed = list(movements)
    change = sum(moved.change for moved in listed)
    original = sum(moved.original for moved in listed)
    return Movement(change, original)


def measure(pairs: Mapping[str, tuple[Tensor, Tensor]]) -> dict[str, Movement]:
    """For each new and old tensor of floats. Of a large model it reads blocks, evenly spread over each tensor."""
    blocks = max(_FEWEST_BLOCKS, _BLOCKS_IN_ALL // max(1, len(pairs)))
    movements = {}
    for name, (new, old) in pairs.items():
        if new.is_float and old.is_float:
            step = max(_BLOCK, old.size // blocks)
            starts = range(0, old.size, step)
            sample = total(movement(new.values(start, _BLOCK), old.values(start, _BLOCK)) for start in starts)
            weight = step / _BLOCK
            movements[name] = Movement(weight * sample.change, weight * sample.original)
    return movements


def in_words(share: float) -> str:
    """As it goes between "by" and "their size"."""
    percent = 100 * share
    if percent < 0.01:
        return "less than 0.01% of"
    if percent < 10:
        return f"about {percent:.2g}% of"
    if percent < 1000:
        return f"about {percent:.0f}% of"
    return f"about {share:,.0f} times"


def outlier(movements: Mapping[str, Movement]) -> str:
    """A sentence on the tensor that moved most, if it stands out from the others."""
    if len(movements) < 2:
        return ""
    name = max(sorted(movements), key=lambda name: movements[name].share)
    rest = total(moved for other, moved in movements.items() if other != name)
    if movements[name].share <= 3 * rest.share:
        return ""
    return f"{name} differs most, by {in_words(movements[name].share)} its size."
