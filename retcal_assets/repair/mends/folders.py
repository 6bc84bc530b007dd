"""Mends to a model's or an adapter's folder. Each gets a working copy, and says what it changed there."""

from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from retcal_assets.engines.formats.chat_format import TOOL_USE
from retcal_assets.engines.formats.template_faults import is_sound
from retcal_assets.engines.staging import CHAT_FILES
from retcal_assets.models.layout import (
    GENERATION_CONFIG,
    MODEL_CONFIG,
    SHARD_INDEX,
    SINGLE_WEIGHTS,
    TEMPLATES,
    mistral_weights,
    model_weights,
    optional_object,
    select_files,
)
from retcal_assets.models.parts import LANGUAGE_MODEL, Parts
from retcal_assets.models.settings import text_settings, token_ids
from retcal_assets.models.tensors import read_tensors
from retcal_assets.models.weights import layer_numbers
from retcal_assets.repair.copies import put, put_json
from retcal_assets.repair.mends.faults import Fault, changed

_JINJA, _TOKENIZER, _TOKENIZER_CONFIG = "chat_template.jinja", "tokenizer.json", "tokenizer_config.json"
_SPECIAL_TOKENS = "special_tokens_map.json"
_STEPS = ("model", "normalizer", "pre_tokenizer", "decoder")
_HOW_IT_SPLITS = (
    "tokenizer_class",
    "split_special_tokens",
    "add_prefix_space",
    "do_lower_case",
    "legacy",
    "bos_token",
)
_VOCABULARY_FILES = (
    "vocab.json",
    "merges.txt",
    "vocab.txt",
    "tokenizer.model",
    "spiece.model",
    "tekken.json",
)
_ROPE = ("rope_theta", "rope_parameters", "rope_scaling")


def mend(fault: Fault, copy: Path) -> list[str]:
    return list(_MENDS[fault.difference.kind](fault, copy))


def lend_tokenizer(base: Path, copy: Path) -> list[str]:
    names = [name for name in select_files(base) if any(word in name for word in CHAT_FILES)]
    lent = [name for name in names if not (copy / name).exists()]
    for name in lent:
        put(copy / name, (base / name).read_bytes())
    return [f"Added the base's {', '.join(lent)}, since it had no tokenizer."]


def _set(path: Path, values: Mapping[str, Any], section: str | None = None) -> Iterator[str]:
    """In a JSON file that is there. None removes a setting."""
    document = optional_object(path)
    settings = document[section] if section else document
    changes = {name: value for name, value in values.items() if settings.get(name) != value}
    if not path.is_file() or not changes:
        return
    for name, value in changes.items():
        yield changed(path.name, name, settings.pop(name, None), value)
        if value is not None:
            settings[name] = value
    put_json(path, document)


def _template(fault: Fault, copy: Path) -> Iterator[str]:
    ours, theirs = fault.ours.format, fault.base.format
    source = fault.right_template()
    copies = {name: own for name, own in ours.template_copies.items() if name != TOOL_USE}
    for name in [name for name in copies if copies[name] != source] if copies else [_JINJA]:
        if name == _JINJA:
            put(copy / name, source.encode())
        else:
            settings = optional_object(copy / name)
            named = settings.get("chat_template")
            others = [one for one in named if one["name"] != "default"] if isinstance(named, list) else []
            template = [{"name": "default", "template": source}, *others] if others else source
            put_json(copy / name, settings | {"chat_template": template})
        whose = "the base's" if source == theirs.writer.source else "its own sound"
        yield f"Put {whose} chat template into {name}."

    for_tools = ours.template_copies.get(TOOL_USE)
    path = copy / TEMPLATES / f"{TOOL_USE}.jinja"
    if for_tools and path.is_file() and not is_sound(for_tools, ours, theirs, fault.same_weights):
        put(path, theirs.template_copies.get(TOOL_USE, source).encode())
        yield f"Restored the chat template for tools, in {path.name}."


def _stop_tokens(fault: Fault, copy: Path) -> Iterator[str]:
    ours = fault.ours.format
    for name in (GENERATION_CONFIG, MODEL_CONFIG):
        settings = optional_object(copy / name)
        section = "text_config" if "eos_token_id" in (settings.get("text_config") or {}) else None
        stops = token_ids((settings[section] if section else settings).get("eos_token_id"))
        right = fault.right_stops(stops)
        if set(right) != stops and (stops or name == GENERATION_CONFIG):
            yield from _set(copy / name, {"eos_token_id": right[0] if len(right) == 1 else right}, section)

    own = ours.tokenizer.eos_token_id
    if own not in ours.turn_ends and own != fault.base.format.tokenizer.eos_token_id:
        for name in (_TOKENIZER_CONFIG, _SPECIAL_TOKENS):
            yield from _set(copy / name, {"eos_token": ours.markers[ours.turn_ends[0]]})


def _tokenizer(fault: Fault, copy: Path) -> Iterator[str]:
    base = fault.base.format.tokenizer_folder
    ours, theirs = optional_object(copy / _TOKENIZER), optional_object(base / _TOKENIZER)
    settings = fault.difference.settings
    if "truncation" in settings or "padding" in settings:
        put_json(copy / _TOKENIZER, ours | dict.fromkeys(settings))
        yield f"Switched off {settings[0]} in {_TOKENIZER}."
        return
    of_base = optional_object(base / _TOKENIZER_CONFIG)
    if settings:
        yield from _set(copy / _TOKENIZER_CONFIG, {name: of_base.get(name) for name in settings})
        if "model_max_length" not in settings and theirs.get("post_processor") != ours.get("post_processor"):
            put_json(copy / _TOKENIZER, ours | {"post_processor": theirs.get("post_processor")})
            yield f"Restored post_processor in {_TOKENIZER}."
        return

    fault.require_base_vocabulary()
    added = {token["id"]: token for token in (*ours.get("added_tokens", ()), *theirs.get("added_tokens", ()))}
    # The tokens that the tune added stay, behind the base's.
    size = len(fault.base.format.vocabulary)
    tokens = [
        one for id_, one in sorted(added.items()) if id_ >= size or one in theirs.get("added_tokens", ())
    ]
    right = {name: theirs.get(name) for name in _STEPS} | {"added_tokens": tokens}
    wrong = [name for name in right if ours.get(name) != right[name]]
    if ours and theirs and wrong:
        put_json(copy / _TOKENIZER, ours | right)
        yield f"Restored {', '.join(wrong)} in {_TOKENIZER}."
    for name in _VOCABULARY_FILES:
        in_both = (copy / name).is_file() and (base / name).is_file()
        if in_both and (copy / name).read_bytes() != (base / name).read_bytes():
            put(copy / name, (base / name).read_bytes())
            yield f"Restored {name}."
    for name in (_TOKENIZER_CONFIG, _SPECIAL_TOKENS):
        if (base / name).is_file():
            yield from _set(
                copy / name, _token_settings(optional_object(copy / name), optional_object(base / name))
            )


def _token_settings(ours: dict[str, Any], theirs: dict[str, Any]) -> dict[str, Any]:
    """The base's, with whatever the tune added."""
    right = {name: theirs.get(name) for name in _HOW_IT_SPLITS if name in ours and name in theirs}
    if ours.get("split_special_tokens") and "split_special_tokens" not in theirs:
        right["split_special_tokens"] = None
    if "added_tokens_decoder" in ours:
        right["added_tokens_decoder"] = ours["added_tokens_decoder"] | theirs.get("added_tokens_decoder", {})
    listed = "additional_special_tokens"
    if listed in ours and listed in theirs:
        right[listed] = [*theirs[listed], *(token for token in ours[listed] if token not in theirs[listed])]
    return right


def _config(fault: Fault, copy: Path) -> Iterator[str]:
    path, theirs = copy / MODEL_CONFIG, fault.base.config
    names = [name.removeprefix("text_config.").partition(".")[0] for name in fault.difference.settings]
    section = "text_config" if "text_config" in fault.ours.config else None
    is_broken = fault.difference.severity == "broken"
    if is_broken and names == ["tie_word_embeddings"]:
        yield from _set(path, {"tie_word_embeddings": False})
        if section and "tie_word_embeddings" in fault.ours.config[section]:
            yield from _set(path, {"tie_word_embeddings": False}, section)
    elif is_broken and names == ["num_hidden_layers"]:
        tensors = fault.ours.tensors()
        held = layer_numbers(Parts(tensors).split(tensors)[LANGUAGE_MODEL])
        kinds = text_settings(fault.ours.config).get("layer_types")
        of_base = text_settings(theirs).get("layer_types")
        if kinds and len(kinds) != len(held):
            kinds = of_base
        if held != list(range(len(held))) or (kinds and len(kinds) != len(held)):
            raise fault.unknowable("which layers it is meant to have")
        yield from _set(path, {"num_hidden_layers": len(held), "layer_types": kinds}, section)
    elif is_broken and names == ["rope_theta"] and not fault.same_weights:
        raise fault.unknowable("which of the two it was trained with")
    elif names == ["architectures"]:
        yield from _set(path, {"architectures": theirs.get("architectures")})
    else:
        # Releases of transformers spell these in several ways, so they go back together.
        names += _ROPE if set(names) & set(_ROPE) else ()
        of_base = theirs.get("text_config") or theirs
        yield from _set(path, {name: of_base.get(name) for name in names}, section)


def _generation(fault: Fault, copy: Path) -> Iterator[str]:
    theirs, names = fault.base.generation_settings(), list(fault.difference.settings)
    if "temperature" in names:
        names.append("do_sample")
    yield from _set(copy / GENERATION_CONFIG, {name: theirs.get(name) for name in names})


def _stale_weights(fault: Fault, copy: Path) -> Iterator[str]:
    """Of two sets of weights, the one that is the base's is stale."""
    names = model_weights(select_files(copy))
    single = [name for name in names if name == SINGLE_WEIGHTS]
    second_copy = mistral_weights(names)
    sets = [one for one in (single, second_copy, sorted({*names} - {*single, *second_copy})) if one]

    base = fault.base.spec.model
    of_base = read_tensors(base / name for name in model_weights(select_files(base)))
    stale = []
    for files in sets:
        tensors = read_tensors(copy / name for name in files)
        if all(name not in of_base or tensor.is_cast_of(of_base[name]) for name, tensor in tensors.items()):
            stale.append(files)
    if len(sets) < 2 or len(stale) != 1:
        raise fault.unknowable("its right weights")

    (files,) = stale
    if files not in (single, second_copy):
        files = [*files, SHARD_INDEX]
    for name in files:
        (copy / name).unlink(missing_ok=True)
    yield f"Left out {', '.join(files)}, a stale copy of the base's weights."


_MENDS: dict[str, Callable[[Fault, Path], Iterator[str]]] = {
    "weights": _stale_weights,
    "config": _config,
    "tokenizer": _tokenizer,
    "template": _template,
    "stop_tokens": _stop_tokens,
    "generation": _generation,
}
