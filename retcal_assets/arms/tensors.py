"""The tensors in safetensors files, read with numpy, and how two models' differ."""

import math
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from retcal_assets.arms.layout import read_header
from retcal_assets.arms.packaging import Difference
from retcal_assets.names import listing

STORED_AS = {"F32": "<f4", "F16": "<f2", "BF16": "<u2"}
_EXPONENT = {"F32": ("<u4", 0x7F800000), "F16": ("<u2", 0x7C00), "BF16": ("<u2", 0x7F80)}
_PART, _SAMPLE = 1 << 24, 1 << 18
_LAYER = re.compile(r"\.(?:layers|h)\.(\d+)\.")


class Tensor(NamedTuple):
    dtype: str
    shape: list[int]
    data: NDArray[np.uint8]
    """Mapped, and so read only where it is looked at."""

    def values(self, start: int, count: int) -> NDArray[np.float32]:
        stored = self.data.view(STORED_AS[self.dtype])[start : start + count]
        return from_bfloat16(stored) if self.dtype == "BF16" else stored.astype(np.float32)

    def parts(self) -> Iterator[NDArray[np.uint8]]:
        return (self.data[start : start + _PART] for start in range(0, len(self.data), _PART))


def read_tensors(paths: Iterable[Path]) -> dict[str, Tensor]:
    found: dict[str, Tensor] = {}
    for path in paths:
        start, header = read_header(path)
        data = np.asarray(np.memmap(path, np.uint8, "r"))[start:]
        found |= {
            name: Tensor(each["dtype"], each["shape"], data[slice(*each["data_offsets"])])
            for name, each in header.items()
        }
    return found


def from_bfloat16(stored: NDArray[Any]) -> NDArray[np.float32]:
    """numpy has no bfloat16, which is the upper half of a float32."""
    return (stored.astype(np.uint32) << 16).view(np.float32)


def layer_count(tensors: Iterable[str]) -> int:
    return len({match[1] for name in tensors if (match := _LAYER.search(name))})


def compare_tensors(ours: Mapping[str, Tensor], theirs: Mapping[str, Tensor]) -> Iterator[Difference]:
    """The same values in other files or in a wider dtype are no difference."""
    shared = [name for name in ours if name in theirs and ours[name].shape == theirs[name].shape]
    changed = [name for name in shared if not _same(ours[name], theirs[name])]
    added = [name for name in ours if name not in theirs and not _is_tied(name, ours)]
    reshaped = [name for name in ours if name in theirs and ours[name].shape != theirs[name].shape]
    yield from unusable_tensors(
        {
            name: ours[name]
            for name in (*changed, *added, *reshaped)
            if name not in theirs or _finite(theirs[name])
        }
    )
    if changed:
        dtypes = {
            f"{theirs[n].dtype} became {ours[n].dtype}" for n in changed if ours[n].dtype != theirs[n].dtype
        }
        size = _relative_change([(ours[name], theirs[name]) for name in changed])
        yield Difference(
            "weights",
            f"{len(changed)} of {len(ours)} tensors differ"
            + (f", by about {100 * size:.2g}% of their size" if 0 < size < math.inf else "")
            + (f" ({listing(sorted(dtypes))})." if dtypes else "."),
        )
    missing = [name for name in theirs if name not in ours and not _is_tied(name, theirs)]
    for names, what in ((missing, "are gone"), (added, "are new"), (reshaped, "have another shape")):
        if names:
            yield Difference("weights", f"{len(names)} tensors {what}: {listing(sorted(names), 2)}.")


def unusable_tensors(tensors: Mapping[str, Tensor]) -> Iterator[Difference]:
    if names := [name for name, tensor in tensors.items() if not _finite(tensor)]:
        yield Difference("weights", f"There is NaN or infinity in {listing(names, 2)}.", "broken")


def _finite(tensor: Tensor) -> bool:
    if tensor.dtype not in _EXPONENT:
        return True
    bits, exponent = _EXPONENT[tensor.dtype]
    return not any((part.view(bits) & exponent).max() == exponent for part in tensor.parts())


def _same(one: Tensor, other: Tensor) -> bool:
    if one.shape != other.shape:
        return False
    if one.dtype == other.dtype:
        return all(map(np.array_equal, one.parts(), other.parts()))
    return {one.dtype, other.dtype} <= STORED_AS.keys() and all(
        np.array_equal(one.values(start, _PART), other.values(start, _PART))
        for start in range(0, math.prod(one.shape), _PART)
    )


def _is_tied(name: str, tensors: Mapping[str, Tensor]) -> bool:
    """Some tools write the output layer out although it is the embedding."""
    embeddings = (tensor for other, tensor in tensors.items() if "embed" in other)
    return name.endswith("lm_head.weight") and any(_same(tensors[name], each) for each in embeddings)


def _relative_change(pairs: list[tuple[Tensor, Tensor]]) -> float:
    """The norm of the change over that of the old values, from the start of each tensor."""
    change = size = 0.0
    with np.errstate(all="ignore"):
        for new, old in pairs:
            if {new.dtype, old.dtype} <= STORED_AS.keys():
                before = old.values(0, _SAMPLE)
                change += float(np.square(new.values(0, _SAMPLE) - before).sum())
                size += float(np.square(before).sum())
    return math.sqrt(change / size) if size > 0 else 0.0
