"""Copies of a model with a real fault in them, for the demo."""

import json
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from retcal_assets.errors import RetcalError
from retcal_assets.models.layout import (
    GENERATION_CONFIG,
    MODEL_CONFIG,
    model_weights,
    read_header,
    read_object,
    select_files,
)
from retcal_assets.models.manifests import hash_files


@contextmanager
def edited_copy(source: Path, target: Path) -> Iterator[Path]:
    """A copy to edit, which then appears as `target` whole or not at all."""
    names = select_files(source)
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=f".{target.name}-", dir=target.parent) as scratch:
        copy = Path(scratch) / "copy"
        for name in names:
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source / name, copy / name)
        yield copy
        try:
            copy.rename(target)
        except OSError as error:
            if hash_files(target, select_files(target)) != hash_files(copy, select_files(copy)):
                raise RetcalError(f"{target} already exists and holds something else.") from error


def write_without_tokens(source: Path, target: Path, character: str) -> None:
    """Zero the embedding of every token that holds this character, as pruning a vocabulary might."""
    ids = [id_ for token, id_ in _vocabulary(source).items() if character in token]
    with edited_copy(source, target) as copy:
        for name in model_weights(select_files(copy)):
            start, tensors = read_header(copy / name)
            data = np.memmap(copy / name, np.uint8, "r+")[start:]
            for tensor in (tensors[key] for key in tensors if "embed_tokens" in key):
                data[slice(*tensor["data_offsets"])].reshape(tensor["shape"][0], -1)[ids] = 0


def write_with_stop_token(source: Path, target: Path, token: str) -> None:
    stop = {"eos_token_id": _vocabulary(source)[token]}
    edits = {MODEL_CONFIG: stop, GENERATION_CONFIG: stop}
    with edited_copy(source, target) as copy:
        for name in (*edits, "tokenizer_config.json", "special_tokens_map.json"):
            if (copy / name).is_file():
                (copy / name).write_text(
                    json.dumps(json.loads((copy / name).read_bytes()) | edits.get(name, {"eos_token": token}))
                )


def _vocabulary(folder: Path) -> dict[str, int]:
    tokenizer = read_object(folder / "tokenizer.json")
    return {
        **tokenizer["model"]["vocab"],
        **{each["content"]: each["id"] for each in tokenizer["added_tokens"]},
    }
