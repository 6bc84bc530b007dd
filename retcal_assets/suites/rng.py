"""Randomness from SHA-256, because Python does not promise that `random` stays the same between versions."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import TypeVar

from retcal_assets.hashing import canonical_json

T = TypeVar("T")


class Rng:
    """A stream of choices determined by a key. Different keys give unrelated streams."""

    def __init__(self, *key: str | int) -> None:
        self._state = canonical_json(key).encode()

    def below(self, limit: int) -> int:
        self._state = hashlib.sha256(self._state).digest()
        return int.from_bytes(self._state) % limit

    def between(self, low: int, high: int) -> int:
        """Both ends are included."""
        return low + self.below(high - low + 1)

    def choice(self, items: Sequence[T]) -> T:
        return items[self.below(len(items))]

    def deal(self, items: Iterable[T]) -> Iterator[T]:
        """Yield the items in random order, doing work only for those that are taken."""
        rest = list(items)
        while rest:
            index = self.below(len(rest))
            rest[index], rest[-1] = rest[-1], rest[index]
            yield rest.pop()

    def sample(self, items: Iterable[T], count: int) -> list[T]:
        return list(islice(self.deal(items), count))

    def shuffled(self, items: Iterable[T]) -> list[T]:
        return list(self.deal(items))
