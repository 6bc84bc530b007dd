"""Adding a heal's LoRA to full weights, one matrix at a time."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from retcal_assets.engines.healing.job import SCALE
from retcal_assets.errors import RetcalError
from retcal_assets.models.layout import loaded_weights, read_header
from retcal_assets.models.parts import bare_name
from retcal_assets.models.tensors import Tensor, read_tensors, stored_as
from retcal_assets.repair.copies import own_copy


def merge(lora: Path, copy: Path) -> None:
    matrices = {bare_name(name): tensor for name, tensor in read_tensors([lora]).items()}
    unmerged = {name.removesuffix(".lora_B.weight") for name in matrices if ".lora_B." in name}
    for file in loaded_weights(copy):
        start, header = read_header(copy / file)
        for name, tensor in read_tensors([copy / file]).items():
            module = bare_name(name).removesuffix(".weight")
            if module not in unmerged:
                continue
            unmerged.remove(module)
            down, up = (_matrix(matrices[f"{module}.lora_{side}.weight"]) for side in "AB")
            merged = _matrix(tensor) + SCALE * (up @ down)
            own_copy(copy / file)
            with (copy / file).open("r+b") as stream:
                stream.seek(start + header[name]["data_offsets"][0])
                stream.write(stored_as(merged, tensor.dtype))
    if unmerged:
        raise RetcalError(f"The heal cannot be merged: the weights have no tensor for {min(unmerged)}.")


def _matrix(tensor: Tensor) -> NDArray[np.float32]:
    return tensor.values(0, tensor.size).reshape(tensor.shape)
