"""How two arms' tokenizers differ."""

from collections.abc import Iterator
from typing import Any

from retcal_assets.engines.formats.chat_format import ChatFormat
from retcal_assets.engines.formats.splitting import compare_converted_splitting
from retcal_assets.models.layout import optional_object
from retcal_assets.models.packaging import Difference
from retcal_assets.names import listing

_SAMPLE = "Hello, World! Ten of 1,234.5 naïve cafés\n\n    def f(x): return x[0]\t你好 Привет."


def compare_tokenizers(ours: ChatFormat, theirs: ChatFormat, same_weights: bool) -> Iterator[Difference]:
    both_folders = ours.splits_text and theirs.splits_text
    new = _vocabulary(ours, both_folders)
    old = _vocabulary(theirs, both_folders)
    moved = [token for token in new if token in old and new[token] != old[token]]
    moved.sort(key=lambda token: old[token])

    yield from _split_markers(ours, theirs, both_folders)
    if moved:
        yield _moved_ids(ours, theirs, moved, same_weights)
    for verb, tokens in (("adds", new.keys() - old.keys()), ("lacks", old.keys() - new.keys())):
        if tokens:
            yield Difference("tokenizer", f"Its tokenizer {verb} {listing(map(repr, sorted(tokens)), 3)}.")
    yield from _added_tokens(ours, theirs)
    if both_folders:
        yield from _splitting(ours, theirs, same_ids=not moved)
        yield from _saved_limits(ours, theirs)
        yield from _saved_steps(ours, theirs)
    elif not moved:
        yield from compare_converted_splitting(ours, theirs)


def _vocabulary(arm: ChatFormat, as_spelled: bool) -> dict[str, int]:
    if as_spelled:
        return arm.vocabulary
    # A conversion spells some of SentencePiece's spaces out.
    return {token.replace("\u2581", " "): id_ for token, id_ in arm.vocabulary.items()}


def _split_markers(ours: ChatFormat, theirs: ChatFormat, both_folders: bool) -> Iterator[Difference]:
    written = [marker for marker in theirs.markers.values() if marker in ours.writer.written]
    if both_folders:
        split = [marker for marker in written if len(ours.encode(marker)) > len(theirs.encode(marker))]
    else:
        split = [marker for marker in written if marker not in ours.markers.values()]
    if split:
        yield _broken(f"breaks up {listing(split, 3)}, which the chat template writes as control tokens")


def _moved_ids(ours: ChatFormat, theirs: ChatFormat, moved: list[str], same_weights: bool) -> Difference:
    # Spare tokens that are renamed or moved do no harm until something writes them.
    written = ours.writer.written
    if ours.splits_text and theirs.splits_text:
        used = any(theirs.encode(text) != ours.encode(text) for text in (_SAMPLE, written))
    else:
        moved_markers = set(moved).intersection(theirs.markers.values())
        used = 2 * len(moved) > len(theirs.vocabulary) or any(marker in written for marker in moved_markers)
    change = f"gives {len(moved):,} tokens other ids, such as {moved[0]!r}"
    if same_weights and used:
        return _broken(f"{change}, while the weights still expect the old ones")
    return Difference("tokenizer", f"Its tokenizer {change}.")


def _added_tokens(ours: ChatFormat, theirs: ChatFormat) -> Iterator[Difference]:
    new = ours.added
    old = theirs.added
    if new.after and not old.after:
        fault = f"ends each prompt with {listing(new.after)}, after which a model starts a new text"
        yield _broken(fault, "add_eos_token")
    elif new.after != old.after:
        detail = f"Its tokenizer adds {listing(new.after)} after each text, in place of {listing(old.after)}."
        yield Difference("tokenizer", detail, settings=("add_eos_token",))
    if new.before != old.before:
        detail = (
            f"Its tokenizer adds {listing(new.before)} before each text, in place of {listing(old.before)}."
        )
        yield Difference("tokenizer", detail, settings=("add_bos_token",))


def _splitting(ours: ChatFormat, theirs: ChatFormat, same_ids: bool) -> Iterator[Difference]:
    new = ours.encode(_SAMPLE)
    old = theirs.encode(_SAMPLE)
    read_back = _decode(ours, new)
    if _decode(theirs, old) == _SAMPLE and read_back.strip() != _SAMPLE:
        yield _broken(f"garbles text: {_SAMPLE!r} comes back as {read_back!r}")
    elif same_ids and new != old:
        counts = f"{len(new)} tokens in place of {len(old)}"
        yield Difference("tokenizer", f"Its tokenizer splits a trial text differently, into {counts}.")

    # An adapter may bring embeddings of its own.
    rows = None if ours.spec.adapter else ours.text_setting("vocab_size")
    if rows and max(ours.encode(ours.writer.written + _SAMPLE), default=0) >= rows:
        yield _broken(f"writes ids beyond the model's {rows:,} tokens")


def _saved_limits(ours: ChatFormat, theirs: ChatFormat) -> Iterator[Difference]:
    """Training leaves these in the file. transformers switches them off for each call, and other readers do not."""
    new = _saved_setting(ours, "truncation").get("max_length")
    old = _saved_setting(theirs, "truncation").get("max_length")
    if _is_new_limit(new, old, ours.trained_context):
        fault = f"cuts each prompt to {new:,} tokens for whoever reads tokenizer.json directly"
        yield _broken(f"{fault}. Set truncation to null there", "truncation")

    if _pads_single_texts(ours) and not _pads_single_texts(theirs):
        fault = "pads each prompt for whoever reads tokenizer.json directly"
        yield _broken(f"{fault}. Set padding to null there", "padding")

    new = _stated_length(ours)
    old = _stated_length(theirs)
    if _is_new_limit(new, old, ours.trained_context):
        detail = f"Its tokenizer has model_max_length = {new:,}, to which some pipelines cut a prompt."
        yield Difference("tokenizer", detail, settings=("model_max_length",))


def _is_new_limit(length: int | None, *known_limits: int | None) -> bool:
    if not length:
        return False
    return all(length < limit for limit in known_limits if limit)


def _saved_steps(ours: ChatFormat, theirs: ChatFormat) -> Iterator[Difference]:
    """A change to tokenizer.json that transformers overrides, so that no run here can show its effect."""
    if not ours.saved_tokenizer or not theirs.saved_tokenizer:
        return
    for text in (_SAMPLE, ours.writer.written):
        saved = _saved_ids(ours, text)
        loaded = ours.encode(text)
        if saved in (loaded, _saved_ids(theirs, text)):
            continue
        yield _broken(
            "splits a trial text in one way in transformers, and in another for whoever reads tokenizer.json "
            f"directly: into {len(loaded)} tokens and into {len(saved)}"
        )
        return


def _saved_ids(arm: ChatFormat, text: str) -> list[int]:
    return list(arm.saved_steps.encode(text, add_special_tokens=False).ids)


def _saved_setting(arm: ChatFormat, name: str) -> dict[str, Any]:
    return getattr(arm.saved_tokenizer, name, None) or {}


def _pads_single_texts(arm: ChatFormat) -> bool:
    padding = _saved_setting(arm, "padding")
    return bool(padding.get("length") or padding.get("pad_to_multiple_of"))


def _stated_length(arm: ChatFormat) -> int | None:
    length = optional_object(arm.tokenizer_folder / "tokenizer_config.json").get("model_max_length")
    return length if isinstance(length, int) else None


def _decode(arm: ChatFormat, ids: list[int]) -> str:
    return str(arm.tokenizer.decode(ids, clean_up_tokenization_spaces=False))


def _broken(fault: str, *settings: str) -> Difference:
    return Difference("tokenizer", f"Its tokenizer {fault}.", "broken", settings)
