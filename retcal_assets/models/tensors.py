"""The tensors in safetensors files, read with numpy."""

import math
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from retcal_assets.models.layout import read_header

STORED_AS = {"F32": "<f4", "F16": "<f2", "BF16": "<u2"}
# A number is NaN or infinite if all the bits of its exponent are set.
_EXPONENT = {"F32": ("<u4", 0x7F800000), "F16": ("<u2", 0x7C00), "BF16": ("<u2", 0x7F80)}
_CHUNK = 1 << 22


class Tensor(NamedTuple):
    dtype: str
    shape: list[int]
    data: NDArray[np.uint8]
    """Mapped, and so read only where it is looked at."""

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def is_float(self) -> bool:
        return self.dtype in STORED_AS

    def values(self, start: int, count: int) -> NDArray[np.float32]:
        stored = self.data.view(STORED_AS[self.dtype])[start : start + count]
        return from_bfloat16(stored) if self.dtype == "BF16" else stored.astype(np.float32)

    def value_chunks(self) -> Iterator[NDArray[np.float32]]:
        for start in range(0, self.size, _CHUNK):
            yield self.values(start, _CHUNK)

    def byte_chunks(self) -> Iterator[NDArray[np.uint8]]:
        for start in range(0, len(self.data), _CHUNK):
            yield self.data[start : start + _CHUNK]

    def is_finite(self) -> bool:
        if not self.is_float:
            return True
        bits, exponent = _EXPONENT[self.dtype]
        return all((chunk.view(bits) & exponent).max() != exponent for chunk in self.byte_chunks())

    def is_zero(self) -> bool:
        chunks = self.value_chunks() if self.is_float else self.byte_chunks()
        return not any(chunk.any() for chunk in chunks)

    def equals(self, other: "Tensor") -> bool:
        """The same values in a wider dtype are equal."""
        if self.shape != other.shape:
            return False
        if self.dtype == other.dtype:
            return all(map(np.array_equal, self.byte_chunks(), other.byte_chunks()))
        if self.is_float and other.is_float:
            return all(map(np.array_equal, self.value_chunks(), other.value_chunks()))
        return False

    def is_cast_of(self, other: "Tensor") -> bool:
        """Whether this is what saving `other` in this one's dtype gives."""
        if self.dtype == other.dtype or not (self.is_float and other.is_float):
            return self.equals(other)
        cast = (_cast(chunk, self.dtype) for chunk in other.value_chunks())
        return self.shape == other.shape and all(map(np.array_equal, self.value_chunks(), cast))


Tensors = Mapping[str, Tensor]


def read_tensors(paths: Iterable[Path]) -> dict[str, Tensor]:
    """A name that several files hold is taken from the first."""
    tensors: dict[str, Tensor] = {}
    for path in paths:
        start, header = read_header(path)
        data = np.asarray(np.memmap(path, np.uint8, "r"))[start:]
        for name, entry in header.items():
            begin, end = entry["data_offsets"]
            tensors.setdefault(name, Tensor(entry["dtype"], entry["shape"], data[begin:end]))
    return tensors


def from_bfloat16(stored: NDArray[Any]) -> NDArray[np.float32]:
    """numpy has no bfloat16, which is the upper half of a float32."""
    return (stored.astype(np.uint32) << 16).view(np.float32)


def to_bfloat16(values: NDArray[np.float32]) -> NDArray[np.uint16]:
    """Round to the nearest, ties to even."""
    raw = values.view(np.uint32)
    return ((raw + 0x7FFF + ((raw >> 16) & 1)) >> 16).astype("<u2")


def stored_as(values: NDArray[np.float32], dtype: str) -> bytes:
    return (to_bfloat16(values) if dtype == "BF16" else values.astype(STORED_AS[dtype])).tobytes()


def _cast(values: NDArray[np.float32], dtype: str) -> NDArray[np.float32]:
    if dtype == "BF16":
        return from_bfloat16(to_bfloat16(values))
    with np.errstate(over="ignore"):
        return values.astype(STORED_AS[dtype]).astype(np.float32)
