"""Mends to a GGUF file's metadata. Its tensors are copied as they are."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from retcal_assets.models import gguf_settings
from retcal_assets.models.gguf_files import parts_of
from retcal_assets.repair.mends.faults import Fault, changed

_TOKENIZER = "tokenizer.ggml."
_CONTROL = 3
"""llama.cpp's type of a control token."""

Metadata = dict[str, Any]
"""By key. None removes one."""


def mend(fault: Fault, copy: Path) -> list[str]:
    assert fault.ours.gguf
    settings = fault.ours.gguf.settings
    right = _MENDS[fault.difference.kind](fault)
    changes = {key: value for key, value in right.items() if settings.get(key) != value}
    if changes:
        _rewrite(copy / parts_of(fault.ours.spec.model)[0].name, fault.ours.gguf.architecture, changes)
    return [changed("its metadata", key, settings.get(key), value) for key, value in changes.items()]


def _template(fault: Fault) -> Metadata:
    return {"tokenizer.chat_template": fault.right_template()}


def _stop_tokens(fault: Fault) -> Metadata:
    ours = fault.ours.format
    end = fault.right_stops(set())[0]
    right: Metadata = {f"{_TOKENIZER}eos_token_id": end}
    for name in ("eot_token_id", "eom_token_id"):
        if ours.file.tokenizer_setting(name) not in (None, *ours.markers):
            right[_TOKENIZER + name] = end
    return right


def _tokenizer(fault: Fault) -> Metadata:
    ours, theirs = fault.ours.format, fault.base.format
    if fault.difference.settings == ("add_eos_token",):
        return {f"{_TOKENIZER}add_eos_token": bool(theirs.added.after)}
    if fault.difference.settings == ("add_bos_token",):
        return {f"{_TOKENIZER}add_bos_token": bool(theirs.added.before)}

    fault.require_base_vocabulary()
    tokens, types = (
        list(ours.file.tokenizer_setting("tokens")),
        list(ours.file.tokenizer_setting("token_type")),
    )
    if fault.base.gguf:
        right = {key: value for key, value in fault.base.gguf.settings.items() if key.startswith(_TOKENIZER)}
        # The tokens that the tune added stay, behind the base's.
        for name in ("tokens", "token_type", "scores"):
            if _TOKENIZER + name in right:
                known = right[_TOKENIZER + name]
                right[_TOKENIZER + name] = [*known, *(ours.file.tokenizer_setting(name) or [])[len(known) :]]
        return {key: value for key, value in right.items() if not key.endswith("_token_id")}
    for id_, marker in theirs.markers.items():
        if id_ < len(tokens) and ours.markers.get(id_) != marker:
            tokens[id_], types[id_] = marker, _CONTROL
    return {f"{_TOKENIZER}tokens": tokens, f"{_TOKENIZER}token_type": types}


def _config(fault: Fault) -> Metadata:
    assert fault.ours.gguf
    return gguf_settings.as_in(fault.base.as_converted(), fault.ours.gguf, fault.difference.settings)


def _weights(fault: Fault) -> Metadata:
    raise fault.unknowable("its right weights. Convert it again")


_MENDS: dict[str, Callable[[Fault], Metadata]] = {
    "weights": _weights,
    "config": _config,
    "tokenizer": _tokenizer,
    "template": _template,
    "stop_tokens": _stop_tokens,
}


def _rewrite(path: Path, architecture: str, changes: Metadata) -> None:
    import gguf

    from retcal_assets.models.private_gguf import QuickReader

    reader = QuickReader(path.resolve())
    path.unlink()
    writer = gguf.GGUFWriter(path, architecture, endianess=reader.endianess)
    writer.data_alignment = int(reader.alignment)

    for key, field in reader.fields.items():
        value = changes.get(key, field.contents())
        if key != "general.architecture" and not key.startswith("GGUF.") and value is not None:
            writer.add_key_value(
                key, value, field.types[0], field.types[-1] if len(field.types) > 1 else None
            )
    for key, value in changes.items():
        if key not in reader.fields and value is not None:
            is_count = type(value) is int
            writer.add_key_value(
                key, value, gguf.GGUFValueType.UINT32 if is_count else gguf.GGUFValueType.get_type(value)
            )
    for tensor in reader.tensors:
        writer.add_tensor_info(
            tensor.name, tensor.data.shape, tensor.data.dtype, tensor.data.nbytes, tensor.tensor_type
        )

    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_ti_data_to_file()
    for tensor in reader.tensors:
        writer.write_tensor_data(tensor.data)
    writer.close()
