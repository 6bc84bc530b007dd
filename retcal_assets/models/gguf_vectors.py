"""How the norms and biases in a GGUF file differ from those of a folder, or of another such file."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from retcal_assets.models.conversion import Folder, Model, converted_tensors, text_tensors
from retcal_assets.models.gguf_files import Gguf
from retcal_assets.models.packaging import Difference
from retcal_assets.models.weights import describe_names
from retcal_assets.names import listing

_BFLOAT16_STEP = 2**-7


def compare_vectors(our_model: Model, their_model: Model) -> Iterator[Difference]:
    """These are small and never quantized, so they are read whole."""
    ours = _vectors(our_model, their_model)
    theirs = _vectors(their_model, our_model)
    shared = sorted(ours.keys() & theirs.keys())

    unusable = [
        name for name in shared if np.isfinite(theirs[name]).all() and not np.isfinite(ours[name]).all()
    ]
    if unusable:
        yield Difference("weights", f"There is NaN or infinity in {listing(unusable, 2)}.", "broken")
        return
    if isinstance(our_model, Folder):
        changed = [name for name in shared if not _is_converted(theirs[name], ours[name])]
    elif isinstance(their_model, Folder):
        changed = [name for name in shared if not _is_converted(ours[name], theirs[name])]
    else:
        changed = [name for name in shared if not np.array_equal(ours[name], theirs[name])]
    if changed:
        count = f"{len(changed):,} of {len(shared):,}"
        yield Difference("weights", f"It differs in {count} norms and biases: {describe_names(changed)}.")


def _vectors(model: Model, other: Model) -> dict[str, NDArray[Any]]:
    vectors = {}
    if isinstance(model, Folder):
        assert isinstance(other, Gguf)
        for name, held in converted_tensors(model, other).items():
            if len(held.shape) == 1:
                vectors[name] = held.values(0, held.size)
    else:
        for name, tensor in text_tensors(model).items():
            if len(tensor.shape) == 1 and tensor.data.dtype.kind == "f":
                vectors[name] = tensor.data
    return {name: values for name, values in vectors.items() if name.endswith(("norm.weight", ".bias"))}


def _is_converted(converted: NDArray[Any], original: NDArray[Any]) -> bool:
    """A conversion may reorder the heads, and adds the 1 that Gemma and others leave out of a norm."""
    if converted.shape != original.shape:
        return False
    converted = np.sort(converted)
    original = np.sort(original)
    return any(np.allclose(converted, original + shift, rtol=_BFLOAT16_STEP) for shift in (0, 1))
