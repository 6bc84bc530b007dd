"""Weights of which the usual loaders would make different models."""

from collections.abc import Iterator
from pathlib import Path

from retcal_assets.models.layout import (
    MODEL_CONFIG,
    SHARD_INDEX,
    SINGLE_WEIGHTS,
    loaded_weights,
    mistral_weights,
    select_files,
)
from retcal_assets.models.packaging import Difference
from retcal_assets.models.tensors import Tensor, Tensors, read_tensors
from retcal_assets.models.weights import describe_names, embedding_and_output

_MISTRAL_CONFIG = "params.json"


def rival_weights(folder: Path) -> Iterator[Difference]:
    """transformers takes `model.safetensors` first. vLLM takes what the index names, or else every file."""
    files = loaded_weights(folder)
    yield from _held_twice(folder, files)
    if SINGLE_WEIGHTS in files or not (folder / SINGLE_WEIGHTS).is_file():
        return
    indexed = read_tensors(folder / name for name in files)
    single = read_tensors([folder / SINGLE_WEIGHTS])
    differing = {name for name in indexed if name not in single or not _agree(indexed[name], single[name])}
    differing.discard(_tied_copy(indexed, single))
    if differing:
        detail = (
            f"It has two sets of weights: transformers loads {SINGLE_WEIGHTS}, and vLLM the shards that "
            f"{SHARD_INDEX} names. They disagree in {describe_names(differing)}. Delete the stale set."
        )
        yield Difference("weights", detail, "broken")


def stale_mistral_weights(ours: Path, theirs: Path) -> Iterator[Difference]:
    """Mistral ships each model twice, under different tensor names. So only a change to one set can be seen."""
    our_files = mistral_weights(select_files(ours))
    their_files = mistral_weights(select_files(theirs))
    if not (our_files and their_files and (ours / _MISTRAL_CONFIG).is_file()):
        return
    same_consolidated = _same_set(
        [ours / name for name in our_files], [theirs / name for name in their_files]
    )
    same_shards = _same_set(
        [ours / name for name in loaded_weights(ours)], [theirs / name for name in loaded_weights(theirs)]
    )
    if same_consolidated != same_shards:
        detail = (
            f"It has two sets of weights, and only one has changed: vLLM loads {our_files[0]}, "
            "and transformers the others. Delete the stale set."
        )
        yield Difference("weights", detail, "broken")


def has_own_output_layer(tensors: Tensors) -> bool:
    """Whether the files hold an output layer that is not the embedding."""
    embedding, output = embedding_and_output(tensors)
    if not embedding or not output:
        return False
    return tensors[output].is_float and not _agree(tensors[output], tensors[embedding])


def tied_but_different(tensors: Tensors) -> Difference:
    embedding, output = embedding_and_output(tensors)
    detail = (
        f"{MODEL_CONFIG} ties {output} to {embedding}, but the two differ. transformers uses both, and vLLM "
        "only the embedding. Set tie_word_embeddings to false."
    )
    return Difference("config", detail, "broken", ("tie_word_embeddings",))


def _held_twice(folder: Path, files: list[str]) -> Iterator[Difference]:
    first: dict[str, tuple[str, Tensor]] = {}
    for file in files:
        rivals = {}
        for name, tensor in read_tensors([folder / file]).items():
            first_file, first_tensor = first.setdefault(name, (file, tensor))
            if first_file != file and not _agree(tensor, first_tensor):
                rivals[name] = first_file
        if rivals:
            detail = (
                f"It has two sets of weights: {min(rivals.values())} and {file} disagree in "
                f"{describe_names(rivals)}, and loaders differ in which they keep. Delete the stale set."
            )
            yield Difference("weights", detail, "broken")
            return


def _tied_copy(tensors: Tensors, others: Tensors) -> str:
    """The name of an output layer that the others leave out because it is the embedding, if there is one."""
    _, output = embedding_and_output(tensors)
    if output and output not in others and not has_own_output_layer(tensors):
        return output
    return ""


def _same_set(our_files: list[Path], their_files: list[Path]) -> bool:
    ours = read_tensors(our_files)
    theirs = read_tensors(their_files)
    return all(_agree(ours[name], theirs[name]) for name in ours.keys() & theirs.keys())


def _agree(one: Tensor, other: Tensor) -> bool:
    return one.is_cast_of(other) or (one.dtype != other.dtype and other.is_cast_of(one))
