"""How the weights in a GGUF file differ from those of a folder, or of another such file."""

from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import gguf
import numpy as np
from numpy.typing import NDArray

from retcal_assets.models import change_size
from retcal_assets.models.gguf_files import Gguf
from retcal_assets.models.packaging import Difference
from retcal_assets.models.parts import (
    AUDIO_ENCODER,
    CONNECTOR,
    LANGUAGE_MODEL,
    VISION_TOWER,
    Parts,
    is_unexercised,
)
from retcal_assets.models.settings import Settings
from retcal_assets.models.tensors import Tensor, Tensors
from retcal_assets.names import listing

_ROWS = 16
# Ollama keeps these in the model's own file, under such prefixes.
_PART_PREFIXES = {"v": VISION_TOWER, "mm": CONNECTOR, "a": AUDIO_ENCODER}


class Folder(NamedTuple):
    config: Settings
    tensors: Tensors
    has_adapter: bool


Model = Gguf | Folder


class _Matrix(NamedTuple):
    dtype: str
    shape: tuple[int, ...]
    rows: Callable[[int], NDArray[Any]]
    """The first so many, as numbers."""


class _Sample(NamedTuple):
    new: NDArray[Any]
    old: NDArray[Any]


def compare_matrices(our_model: Model, their_model: Model) -> tuple[Difference, bool]:
    """The difference, from the first rows of each matrix, and whether ours are only theirs rounded."""
    ours = _matrices(our_model, their_model)
    theirs = _matrices(their_model, our_model)
    dtypes = Counter(matrix.dtype for matrix in ours.values())
    stored = f"Its matrices are {listing(dtype for dtype, _ in dtypes.most_common())}"
    samples = _samples(ours, theirs)

    unusable = [name for name in samples if _finite(samples[name].old) and not _finite(samples[name].new)]
    if unusable:
        return Difference("weights", f"There is NaN or infinity in {listing(unusable, 2)}.", "broken"), False
    if 2 * len(samples) <= max(len(ours), len(theirs)):
        return Difference("weights", f"{stored}, and most have no match in the other arm's files."), False
    lost = sorted(name for name in theirs.keys() - ours.keys() if name.startswith("blk."))
    if lost:
        return Difference("weights", f"{stored}, and {len(lost)} have no match: {listing(lost, 2)}."), False

    movements = {name: change_size.movement(sample.new, sample.old) for name, sample in samples.items()}
    share = change_size.total(movements.values()).share
    rounded = all(_is_rounded(sample, ours[name].dtype) for name, sample in samples.items())
    if rounded and share < 1e-4:
        return Difference("weights", f"{stored}, with the same values in a sample of each.", "cosmetic"), True
    size = f"{change_size.in_words(share)} their size"
    if rounded:
        return Difference("weights", f"{stored}. They are the same values, rounded by {size}."), True
    detail = f"{stored}. A sample of each differs by {size}. {change_size.outlier(movements)}"
    return Difference("weights", detail.strip()), False


def compare_other_parts(our_model: Model, their_model: Model) -> Iterator[Difference]:
    ours = _other_parts(our_model)
    theirs = _other_parts(their_model)
    for part in {**theirs, **ours}:
        if part not in ours:
            detail = f"It lacks {part}."
            if isinstance(our_model, Gguf):
                detail += " llama.cpp takes that from a separate mmproj file, which retcal does not read."
        elif part not in theirs:
            detail = f"It adds {part}."
        elif not _same_bytes(ours[part], theirs[part]):
            detail = f"It holds {part} in another form, or with other values."
        else:
            continue
        yield Difference("weights", detail, unexercised=part)


def _other_parts(model: Model) -> dict[str, dict[str, NDArray[Any]]]:
    """The data of each tensor that text does not run, by part."""
    if isinstance(model, Folder):
        data = {name: tensor.data for name, tensor in model.tensors.items()}
        return {part: held for part, held in Parts(data).split(data).items() if is_unexercised(part)}
    parts: dict[str, dict[str, NDArray[Any]]] = {}
    for name, tensor in model.tensors.items():
        part = _gguf_part(name)
        if part != LANGUAGE_MODEL:
            parts.setdefault(part, {})[name] = tensor.data
    return parts


def _gguf_part(name: str) -> str:
    return _PART_PREFIXES.get(name.partition(".")[0], LANGUAGE_MODEL)


def _same_bytes(ours: dict[str, NDArray[Any]], theirs: dict[str, NDArray[Any]]) -> bool:
    return ours.keys() == theirs.keys() and all(np.array_equal(ours[name], theirs[name]) for name in ours)


def text_tensors(file: Gguf) -> dict[str, Any]:
    return {name: tensor for name, tensor in file.tensors.items() if _gguf_part(name) == LANGUAGE_MODEL}


def converted_tensors(folder: Folder, converted: Gguf) -> dict[str, Tensor]:
    """The language model's floats, under the names that they would have in that file."""
    architectures = {name: architecture for architecture, name in gguf.MODEL_ARCH_NAMES.items()}
    architecture = architectures.get(converted.architecture)
    if folder.has_adapter or architecture is None or architecture not in gguf.MODEL_TENSORS:
        return {}
    names = gguf.get_tensor_name_map(architecture, converted.setting("block_count") or 0)
    tensors = {}
    for name, tensor in Parts(folder.tensors).split(folder.tensors)[LANGUAGE_MODEL].items():
        unnested = name.replace("language_model.", "").replace("text_model.", "")
        renamed = names.get_name(unnested, (".weight", ".bias"))
        if renamed and tensor.is_float:
            tensors[renamed] = tensor
    return tensors


def _matrices(model: Model, other: Model) -> dict[str, _Matrix]:
    """The language model's, under their names in a GGUF file. One of the two models is such a file."""
    matrices = {}
    if isinstance(model, Folder):
        assert isinstance(other, Gguf)
        for name, held in converted_tensors(model, other).items():
            if len(held.shape) == 2:
                matrices[name] = _Matrix(held.dtype, tuple(held.shape), partial(_folder_rows, held))
        return matrices
    # A layer's experts are stacked into one tensor, which has its like only in another GGUF file.
    ranks = (2, 3) if isinstance(other, Gguf) else (2,)
    for name, tensor in text_tensors(model).items():
        if len(tensor.shape) in ranks:
            shape = tuple(reversed(tensor.shape.tolist()))
            matrices[name] = _Matrix(tensor.tensor_type.name, shape, partial(_gguf_rows, tensor))
    return matrices


def _gguf_rows(tensor: Any, count: int) -> NDArray[Any]:
    """Of a stack of experts, the first row of each."""
    rows = tensor.data[:, 0] if len(tensor.shape) == 3 else tensor.data[:count]
    try:
        return gguf.dequantize(np.ascontiguousarray(rows), tensor.tensor_type).astype(np.float32)
    except NotImplementedError:
        return np.empty(0)


def _folder_rows(tensor: Tensor, count: int) -> NDArray[Any]:
    width = tensor.shape[1]
    return tensor.values(0, count * width).reshape(-1, width)


def _samples(ours: dict[str, _Matrix], theirs: dict[str, _Matrix]) -> dict[str, _Sample]:
    samples = {}
    for name in sorted(ours.keys() & theirs.keys()):
        # Some conversions reorder the rows of these, which leaves the first in its place.
        count = 1 if ".attn_q." in name or ".attn_k." in name else _ROWS
        new = ours[name].rows(count)
        old = theirs[name].rows(count)
        if ours[name].shape == theirs[name].shape and new.shape == old.shape and new.size:
            samples[name] = _Sample(new, old)
    return samples


def _finite(values: NDArray[Any]) -> bool:
    return bool(np.isfinite(values).all())


def _is_rounded(sample: _Sample, dtype: str) -> bool:
    """The package cannot round to the K-quants, so those never count as such."""
    kind = gguf.GGMLQuantizationType[dtype]
    try:
        rounded = gguf.dequantize(gguf.quantize(sample.old, kind), kind)
    except (NotImplementedError, gguf.QuantError):
        return False
    return bool(np.mean(rounded == sample.new) > 0.98)
