"""How the weights and settings in a GGUF file differ from those of a folder, or of another such file."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import gguf
import numpy as np
from numpy.typing import NDArray

from retcal_assets.arms.gguf_files import Gguf
from retcal_assets.arms.packaging import Difference
from retcal_assets.arms.tensors import STORED_AS, Tensor
from retcal_assets.names import listing

_ROWS = 16
_SETTINGS = {
    "block_count": "num_hidden_layers",
    "context_length": "max_position_embeddings",
    "embedding_length": "hidden_size",
    "attention.head_count": "num_attention_heads",
    "attention.head_count_kv": "num_key_value_heads",
    "attention.layer_norm_rms_epsilon": "rms_norm_eps",
    "rope.freq_base": "rope_theta",
}


class Matrix(NamedTuple):
    dtype: str
    shape: tuple[int, ...]
    rows: Callable[[int], NDArray[Any]]
    """The first so many, as numbers."""


def gguf_matrices(file: Gguf) -> dict[str, Matrix]:
    def rows(tensor: Any, count: int) -> NDArray[Any]:
        with suppress(NotImplementedError):
            return gguf.dequantize(tensor.data[:count], tensor.tensor_type).astype(np.float32)
        return np.empty(0)

    return {
        name: Matrix(tensor.tensor_type.name, tuple(tensor.shape.tolist()[::-1]), partial(rows, tensor))
        for name, tensor in file.tensors.items()
        if len(tensor.shape) == 2
    }


def folder_matrices(tensors: Mapping[str, Tensor], like: Gguf) -> dict[str, Matrix]:
    """Under the names that a conversion gives them."""

    def rows(tensor: Tensor, count: int) -> NDArray[Any]:
        return tensor.values(0, count * tensor.shape[1]).reshape(-1, tensor.shape[1])

    kinds = {name: kind for kind, name in gguf.MODEL_ARCH_NAMES.items()}
    if (kind := kinds.get(like.settings["general.architecture"])) not in gguf.MODEL_TENSORS or kind is None:
        return {}
    names = gguf.get_tensor_name_map(kind, like.setting("block_count") or 0)
    return {
        renamed: Matrix(tensor.dtype, tuple(tensor.shape), partial(rows, tensor))
        for name, tensor in tensors.items()
        if len(tensor.shape) == 2 and tensor.dtype in STORED_AS
        if (renamed := names.get_name(name.replace("language_model.", ""), (".weight",)))
    }


def compare_matrices(ours: Mapping[str, Matrix], theirs: Mapping[str, Matrix]) -> tuple[Difference, bool]:
    """The difference, from the first rows of each matrix, and whether ours are only theirs rounded."""
    kinds = Counter(matrix.dtype for matrix in ours.values())
    stored = f"Its matrices are {listing(kind for kind, _ in kinds.most_common())}"
    samples = {}
    for name in ours.keys() & theirs.keys():
        # Some conversions reorder the rows of these, which leaves the first in its place.
        count = 1 if ".attn_q." in name or ".attn_k." in name else _ROWS
        new, old = ours[name].rows(count), theirs[name].rows(count)
        if ours[name].shape == theirs[name].shape and new.shape == old.shape and new.size:
            samples[name] = new, old
    if unusable := sorted(name for name, (new, old) in samples.items() if _finite(old) and not _finite(new)):
        return Difference("weights", f"There is NaN or infinity in {listing(unusable, 2)}.", "broken"), False
    if 2 * len(samples) <= max(len(ours), len(theirs)):
        return Difference("weights", f"{stored}, and most have no match in the other arm's files."), False
    change = math.sqrt(
        sum(float(np.square(new - old).sum()) for new, old in samples.values())
        / (sum(float(np.square(old).sum()) for _, old in samples.values()) or 1)
    )
    rounded = all(_is_rounded(new, old, ours[name].dtype) for name, (new, old) in samples.items())
    if lost := sorted(name for name in theirs.keys() - ours.keys() if name.startswith("blk.")):
        return Difference("weights", f"{stored}, and {len(lost)} have no match: {listing(lost, 2)}."), False
    if rounded and change < 1e-4:
        return Difference("weights", f"{stored}, with the same values in a sample of each.", "cosmetic"), True
    how = "They are the same values, rounded by" if rounded else "A sample of each differs by"
    return Difference("weights", f"{stored}. {how} about {100 * change:.2g}% of their size."), rounded


def _finite(values: NDArray[Any]) -> bool:
    return bool(np.isfinite(values).all())


def _is_rounded(new: NDArray[Any], old: NDArray[Any], dtype: str) -> bool:
    """The package cannot round to the K-quants, so those never count as such."""
    kind = gguf.GGMLQuantizationType[dtype]
    with suppress(NotImplementedError, gguf.QuantError):
        return bool(np.mean(gguf.dequantize(gguf.quantize(old, kind), kind) == new) > 0.98)
    return False


def gguf_settings(file: Gguf) -> dict[str, Any]:
    """Those that a folder's config has too, under its names."""
    return {ours: file.setting(theirs) for theirs, ours in _SETTINGS.items()}


def folder_settings(config: Mapping[str, Any]) -> dict[str, Any]:
    text = {**config, **(config.get("text_config") or {})}
    return text | (text.get("rope_parameters") or {})


def compare_settings(ours: Mapping[str, Any], theirs: Mapping[str, Any]) -> Iterator[Difference]:
    if changes := [
        f"{key} was {old:.7g}, is {new:.7g}"
        for key in _SETTINGS.values()
        if isinstance(new := ours.get(key), int | float) and isinstance(old := theirs.get(key), int | float)
        if not math.isclose(new, old, rel_tol=1e-5)
    ]:
        yield Difference("config", f"In the model's settings, {listing(changes)}.")
