"""Putting a heal's matrices into full weights, one at a time."""

from pathlib import Path

from retcal_assets.errors import RetcalError
from retcal_assets.models.layout import loaded_weights, read_header
from retcal_assets.models.parts import bare_name
from retcal_assets.models.tensors import read_tensors, stored_as
from retcal_assets.repair.copies import own_copy


def replace_tensors(healed: Path, copy: Path) -> None:
    """Each keeps its place and its dtype."""
    left = dict(read_tensors([healed]))
    for file in loaded_weights(copy):
        start, header = read_header(copy / file)
        for name, entry in header.items():
            tensor = left.pop(bare_name(name), None)
            if tensor is None:
                continue
            own_copy(copy / file)
            with (copy / file).open("r+b") as stream:
                stream.seek(start + entry["data_offsets"][0])
                for values in tensor.value_chunks():
                    stream.write(stored_as(values, entry["dtype"]))
    if left:
        raise RetcalError(f"The heal cannot be saved: the weights have no tensor for {min(left)}.")
