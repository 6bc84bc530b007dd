"""How two arms' chat templates, stop tokens and tokenizers differ, and what of that is provably broken."""

from collections.abc import Iterator

from retcal_assets.arms.layout import GENERATION_CONFIG
from retcal_assets.arms.packaging import Difference
from retcal_assets.engines.chat_format import ChatFormat
from retcal_assets.engines.trials import TRIALS, changed_texts, compare_renderings
from retcal_assets.names import listing

_SAMPLE = "Hello, World! Ten of 1,234.5 naïve cafés\n\n    def f(x): return x[0]\t你好 Привет."


def compare_formats(ours: ChatFormat, theirs: ChatFormat, same_weights: bool) -> Iterator[Difference]:
    yield from _template(ours, theirs, same_weights)
    yield from _vocabulary(ours, theirs, same_weights)
    if ours.splits_text and theirs.splits_text:
        yield from _splitting(ours, theirs)
    yield from _stops(ours, theirs)


def _template(ours: ChatFormat, theirs: ChatFormat, same_weights: bool) -> Iterator[Difference]:
    if not theirs.source or not ours.source:
        if ours.source != theirs.source:
            gone = Difference("template", "It has no chat template.", "broken")
            yield gone if theirs.source else Difference("template", "It has a chat template, which is new.")
        return
    found = list(compare_renderings(ours.trials, theirs.trials))
    for new, old in list(changed_texts(ours.trials, theirs.trials).values())[:1]:
        taught = [theirs.markers[id_] for id_ in theirs.encode(old) if id_ in theirs.markers]
        if same_weights and taught and not any(marker in new for marker in taught):
            shown = listing(dict.fromkeys(taught), 3)
            detail = f"Its chat template is not the one that these weights were trained on: it lacks {shown}."
            yield Difference("template", detail, "broken")
    yield from found
    if ours.source != theirs.source and not found:
        detail = "Its chat template is written differently, and gives the same text for each trial chat."
        yield Difference("template", detail, "cosmetic")
    if ours.lacking_header and not theirs.lacking_header:
        detail = f"Its chat template has no generation prompt: it leaves out {ours.lacking_header!r}."
        yield Difference("template", detail, "broken")


def _written(arm: ChatFormat) -> str:
    return "".join(str(arm.trials[name]) for name in TRIALS if arm.takes(name))


def _vocabulary(ours: ChatFormat, theirs: ChatFormat, same_weights: bool) -> Iterator[Difference]:
    new, old, written, exact = (
        ours.vocabulary,
        theirs.vocabulary,
        _written(ours),
        ours.splits_text and theirs.splits_text,
    )
    if not exact:  # A conversion spells some of SentencePiece's spaces out.
        new, old = ({token.replace("\u2581", " "): id_ for token, id_ in each.items()} for each in (new, old))
    if split := [
        marker
        for marker in theirs.markers.values()
        if marker in written
        and (
            len(ours.encode(marker)) > len(theirs.encode(marker))
            if exact
            else marker not in ours.markers.values()
        )
    ]:
        detail = (
            f"Its tokenizer breaks up {listing(split, 3)}, which the chat template writes as control tokens."
        )
        yield Difference("tokenizer", detail, "broken")
    if moved := sorted(
        (token for token in new if old.get(token, new[token]) != new[token]), key=old.__getitem__
    ):
        detail = f"Its tokenizer gives {len(moved):,} tokens other ids, such as {moved[0]!r}"
        # Spare tokens that are renamed or moved do no harm until something writes them.
        used = any(theirs.encode(text) != ours.encode(text) for text in (_SAMPLE, written))
        if not exact:
            used = 2 * len(moved) > len(old) or any(
                m in written for m in theirs.markers.values() if m in moved
            )
        if same_weights and used:
            yield Difference("tokenizer", f"{detail}, while the weights still expect the old ones.", "broken")
        else:
            yield Difference("tokenizer", f"{detail}.")
    for tokens, what in ((new.keys() - old.keys(), "adds"), (old.keys() - new.keys(), "lacks")):
        if tokens:
            yield Difference("tokenizer", f"Its tokenizer {what} {listing(map(repr, sorted(tokens)), 3)}.")


def _splitting(ours: ChatFormat, theirs: ChatFormat) -> Iterator[Difference]:
    old = theirs.vocabulary
    moved = any(old.get(token, id_) != id_ for token, id_ in ours.vocabulary.items())
    if _read_back(theirs) == _SAMPLE and (garbled := _read_back(ours)).strip() != _SAMPLE:
        yield Difference(
            "tokenizer", f"Its tokenizer garbles text: {_SAMPLE!r} comes back as {garbled!r}.", "broken"
        )
    elif not moved and ours.encode(_SAMPLE) != theirs.encode(_SAMPLE):
        counts = f"{len(ours.encode(_SAMPLE))} tokens in place of {len(theirs.encode(_SAMPLE))}"
        yield Difference("tokenizer", f"Its tokenizer splits a trial text differently, into {counts}.")
    added, before = (
        each.tokenizer.convert_ids_to_tokens(each.tokenizer.encode("")) for each in (ours, theirs)
    )
    if added != before:
        yield Difference(
            "tokenizer", f"Its tokenizer adds {listing(added)} to each text, in place of {listing(before)}."
        )
    rows = ours.config and getattr(ours.config.get_text_config(), "vocab_size", None)
    if rows and len(ours.folders) == 1 and max(ours.encode(_written(ours) + _SAMPLE), default=0) >= rows:
        yield Difference(
            "tokenizer", f"Its tokenizer writes ids beyond the model's {rows:,} tokens.", "broken"
        )


def _read_back(arm: ChatFormat) -> str:
    return str(arm.tokenizer.decode(arm.encode(_SAMPLE), clean_up_tokenization_spaces=False))


def _stops(ours: ChatFormat, theirs: ChatFormat) -> Iterator[Difference]:
    inherited = _stop_faults(theirs)
    for fault, detail in _stop_faults(ours).items():
        if fault not in inherited:
            yield Difference("stop_tokens", detail, "broken")
    new, old = _named_stops(ours), _named_stops(theirs)
    if changed := [file for file in new if new[file] != old.get(file, new[file])]:
        changes = "; ".join(f"{file} had {old[file]}, has {new[file]}" for file in changed)
        rest = [
            f"{file} has {new[file]}" for file in new if new[file] != new[changed[0]] and file not in changed
        ]
        disagreement = (
            f" The files disagree, since {' and '.join(rest)}, and servers differ in which they read."
        )
        yield Difference("stop_tokens", f"Its stop tokens changed: {changes}.{disagreement * bool(rest)}")


def _named(arm: ChatFormat, ids: set[int]) -> str:
    tokens = (arm.tokenizer.decode([id_]) if 0 <= id_ < len(arm.tokenizer) else "" for id_ in sorted(ids))
    return listing(token or f"id {id_}" for token, id_ in zip(tokens, sorted(ids), strict=True))


def _named_stops(arm: ChatFormat) -> dict[str, str]:
    return {file: _named(arm, ids) for file, ids in arm.stops.items()}


def _stop_faults(arm: ChatFormat) -> dict[str, str]:
    files, faults = arm.stops, {}
    file, ids = next(
        (file, ids) for file, ids in files.items() if ids or file in (GENERATION_CONFIG, "the tokenizer")
    )
    if arm.turn_ends and ids.isdisjoint(arm.turn_ends):
        end = arm.turn_ends[0]
        faults["no end"] = (
            f"Its stop token in {file} is {_named(arm, ids)}, but its chat template ends turns with "
            f"{arm.markers[end]} (id {end})."
        )
    if (
        plain := {id_ for ids in files.values() for id_ in ids if 0 <= id_ < len(arm.tokenizer)}
        - arm.markers.keys()
    ):
        faults[f"plain {sorted(plain)}"] = f"It stops at '{_named(arm, plain)}', which is ordinary text."
    return faults
