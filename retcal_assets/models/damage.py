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
            for tensor_name, tensor in tensors.items():
                if "embed_tokens" in tensor_name:
                    begin, end = tensor["data_offsets"]
                    rows = data[begin:end].reshape(tensor["shape"][0], -1)
                    rows[ids] = 0


def write_with_stop_token(source: Path, target: Path, token: str) -> None:
    token_id = _vocabulary(source)[token]
    edits: dict[str, dict[str, object]] = {
        MODEL_CONFIG: {"eos_token_id": token_id},
        GENERATION_CONFIG: {"eos_token_id": token_id},
        "tokenizer_config.json": {"eos_token": token},
        "special_tokens_map.json": {"eos_token": token},
    }
    with edited_copy(source, target) as copy:
        for name, edit in edits.items():
            path = copy / name
            if path.is_file():
                settings = json.loads(path.read_bytes())
                path.write_text(json.dumps(settings | edit))


def _vocabulary(folder: Path) -> dict[str, int]:
    tokenizer = read_object(folder / "tokenizer.json")
    added = {token["content"]: token["id"] for token in tokenizer["added_tokens"]}
    return {**tokenizer["model"]["vocab"], **added}
