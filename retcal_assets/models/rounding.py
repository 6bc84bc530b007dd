"""Copies of a model with rounded weights: arms whose damage is real and can be dialled."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from retcal_assets.errors import RetcalError
from retcal_assets.models.editing import edited_copy
from retcal_assets.models.layout import model_weights, read_header, select_files
from retcal_assets.models.tensors import STORED_AS, from_bfloat16, to_bfloat16


def write_rounded_copy(source: Path, target: Path, bits: int) -> None:
    """Copy a model, rounding each row of its projection weights to a symmetric grid of `bits` bits.

    The copy keeps the source's dtype and layout. It appears whole or not at all.
    """
    if not 2 <= bits <= 16:
        raise RetcalError(f"Weights can be rounded to between 2 and 16 bits, not {bits}.")
    with edited_copy(source, target) as copy:
        rounded = 0
        for name in model_weights(select_files(copy)):
            rounded += _round_file(copy / name, bits)
        if not rounded:
            raise RetcalError(f"{source} has no floating-point projection weights to round.")


def _round_file(path: Path, bits: int) -> int:
    """Round a safetensors file's projections in place, and count them."""
    start, tensors = read_header(path)
    projections = []
    for name, tensor in tensors.items():
        if name.endswith("proj.weight") and len(tensor["shape"]) == 2 and tensor["dtype"] in STORED_AS:
            projections.append(tensor)
    with path.open("r+b") as stream:
        for tensor in projections:
            begin, end = tensor["data_offsets"]
            stream.seek(start + begin)
            stored = np.frombuffer(stream.read(end - begin), STORED_AS[tensor["dtype"]])
            stored = stored.reshape(tensor["shape"])
            stream.seek(start + begin)
            if tensor["dtype"] == "BF16":
                stream.write(to_bfloat16(_round_rows(from_bfloat16(stored), bits)).tobytes())
            else:
                stream.write(_round_rows(stored.astype(np.float32), bits).astype(stored.dtype).tobytes())
    return len(projections)


def _round_rows(weights: NDArray[np.float32], bits: int) -> NDArray[np.float32]:
    step = np.abs(weights).max(axis=1, keepdims=True) / np.float32(2 ** (bits - 1) - 1)
    step[step == 0] = 1
    rounded: NDArray[np.float32] = np.rint(weights / step) * step
    return rounded
