"""How two models' tensors differ, part by part."""

import re
from collections.abc import Collection, Iterable, Iterator

from retcal_assets.models import change_size
from retcal_assets.models.packaging import Difference
from retcal_assets.models.parts import DRAFT_HEAD, LANGUAGE_MODEL, Parts, bare_name
from retcal_assets.models.tensors import Tensor, Tensors
from retcal_assets.names import listing

_LAYER = re.compile(r"(?:^|\.)(?:layers|h|blocks|blk)\.(\d+)\.")
_NUMBER = re.compile(r"\.\d+(?=\.)")
_EMBEDDING = re.compile(
    r"(?:^|\.)(?:embed_tokens|wte|word_embeddings|embed_in|tok_embeddings|embeddings?)\.weight$"
)
_OUTPUT_LAYER = re.compile(r"(?:^|\.)(?:lm_head|embed_out)\.weight$")


def compare_tensors(ours: Tensors, theirs: Tensors, with_language_model: bool = True) -> Iterator[Difference]:
    """The same values in other files or in a wider dtype are no difference."""
    yield from unusable_tensors(ours, theirs)
    parts = Parts([*ours, *theirs])
    our_parts = parts.split(ours)
    their_parts = parts.split(theirs)
    for part in {**their_parts, **our_parts}:
        new = our_parts.get(part, {})
        old = their_parts.get(part, {})
        if part != LANGUAGE_MODEL:
            yield from _other_part(part, new, old)
        elif with_language_model:
            for detail in changes(_without_tied_copy(new, old), _without_tied_copy(old, new)):
                yield Difference("weights", detail)


def unusable_tensors(ours: Tensors, theirs: Tensors) -> Iterator[Difference]:
    names = [name for name, tensor in ours.items() if not tensor.is_finite()]
    names = [name for name in names if name not in theirs or theirs[name].is_finite()]
    if names:
        yield Difference("weights", f"There is NaN or infinity in {listing(names, 2)}.", "broken")


def changes(ours: Tensors, theirs: Tensors) -> Iterator[str]:
    """A sentence for each way in which they differ."""
    old_names = _old_names(ours, theirs)
    pairs = {name: (ours[name], theirs[old_name]) for name, old_name in old_names.items()}
    reshaped = set()
    changed = {}
    for name, (new, old) in pairs.items():
        if new.shape != old.shape:
            reshaped.add(name)
        elif not new.equals(old):
            changed[name] = (new, old)
    if changed:
        yield _describe_changed(changed, len(ours))

    groups = {
        "gone": theirs.keys() - old_names.values(),
        "new": ours.keys() - old_names.keys(),
        "of another shape": reshaped,
        "renamed": {f"{old} to {new}" for new, old in old_names.items() if new != old},
    }
    for how, names in groups.items():
        if names:
            count = "1 tensor is" if len(names) == 1 else f"{len(names):,} tensors are"
            yield f"{count} {how}: {listing(sorted(names), 2)}."


def describe_names(names: Collection[str]) -> str:
    """A few by name, and more by their modules and layers."""
    if len(names) <= 3:
        return listing(sorted(names))
    in_layers = [name for name in names if _LAYER.search(name)]
    others = sorted({_module(name) for name in names if not _LAYER.search(name)})
    groups = [listing(others, 3)] if others else []
    if in_layers:
        modules = sorted({_module(name) for name in in_layers})
        groups.append(f"{listing(modules, 4)} in {_describe_layers(layer_numbers(in_layers))}")
    return "; ".join(groups)


def layer_numbers(names: Iterable[str]) -> list[int]:
    matches = map(_LAYER.search, names)
    return sorted({int(match[1]) for match in matches if match})


def embedding_and_output(tensors: Tensors) -> tuple[str | None, str | None]:
    """The names of the two matrices that a config may tie."""
    names = Parts(tensors).split(tensors)[LANGUAGE_MODEL]
    embedding = min(filter(_EMBEDDING.search, names), key=len, default=None)
    output = min(filter(_OUTPUT_LAYER.search, names), key=len, default=None)
    return embedding, output


def _other_part(part: str, ours: Tensors, theirs: Tensors) -> Iterator[Difference]:
    if not ours:
        detail = f"It lacks {part}: {describe_names(theirs)}."
    elif not theirs:
        detail = f"It adds {part}: {describe_names(ours)}."
    else:
        found = " ".join(changes(ours, theirs))
        if not found:
            return
        detail = f"In {part}, {found}"

    if part == DRAFT_HEAD:
        yield Difference("weights", detail, "cosmetic")
    elif _is_only_saved_again(ours, theirs):
        yield Difference("weights", detail)
    else:
        yield Difference("weights", detail, unexercised=part)


def _is_only_saved_again(ours: Tensors, theirs: Tensors) -> bool:
    """Under other wrappers' names, or in another dtype, as a server would cast them anyway."""
    old_names = _old_names(ours, theirs)
    if not len(ours) == len(theirs) == len(old_names):
        return False
    return all(ours[name].is_cast_of(theirs[old_name]) for name, old_name in old_names.items())


def _old_names(ours: Tensors, theirs: Tensors) -> dict[str, str]:
    """For each of our tensors that they have too, their name for it."""
    old_names = {name: name for name in ours if name in theirs}
    unmatched = {bare_name(name): name for name in theirs if name not in ours}
    for name in ours:
        if name not in theirs and bare_name(name) in unmatched:
            old_names[name] = unmatched.pop(bare_name(name))
    return old_names


def _without_tied_copy(tensors: Tensors, others: Tensors) -> Tensors:
    """Some tools write the output layer out although it is the embedding."""
    embedding, output = embedding_and_output(tensors)
    if not embedding or not output or embedding_and_output(others)[1]:
        return tensors
    if not tensors[output].equals(tensors[embedding]):
        return tensors
    return {name: tensor for name, tensor in tensors.items() if name != output}


def _describe_changed(changed: dict[str, tuple[Tensor, Tensor]], count: int) -> str:
    verb, owner = ("differs", "its") if len(changed) == 1 else ("differ", "their")
    sentence = f"{len(changed):,} of {count:,} tensors {verb}"

    movements = change_size.measure(changed)
    share = change_size.total(movements.values()).share
    if share > 0:
        sentence += f", by {change_size.in_words(share)} {owner} size"

    casts = set()
    zeroed = []
    for name, (new, old) in sorted(changed.items()):
        if new.dtype != old.dtype:
            casts.add(f"{old.dtype} became {new.dtype}")
        if new.is_zero():
            zeroed.append(name)
    if casts:
        sentence += f" ({listing(sorted(casts))})"
    if len(changed) < count or count <= 3:
        sentence += f": {describe_names(changed)}"

    if zeroed:
        return f"{sentence}. Only zeros are left in {listing(zeroed, 2)}."
    return f"{sentence}. {change_size.outlier(movements)}".strip()


def _module(name: str) -> str:
    """`mlp.up_proj` for `model.layers.3.mlp.up_proj.weight`."""
    inside = _LAYER.split(bare_name(name))[-1]
    return _NUMBER.sub("", inside).removesuffix(".weight").removesuffix(".bias")


def _describe_layers(numbers: list[int]) -> str:
    if len(numbers) == 1:
        return f"layer {numbers[0]}"
    if numbers[-1] - numbers[0] + 1 == len(numbers):
        return f"layers {numbers[0]} to {numbers[-1]}"
    return f"layers {listing(map(str, numbers), 6)}"
