"""How two arms' stop tokens differ."""

from collections.abc import Iterator

from retcal_assets.engines.formats.chat_format import ChatFormat
from retcal_assets.models.layout import GENERATION_CONFIG
from retcal_assets.models.packaging import Difference
from retcal_assets.names import listing


def compare_stops(ours: ChatFormat, theirs: ChatFormat) -> Iterator[Difference]:
    missed_end = _missed_end(ours)
    if missed_end and not _missed_end(theirs):
        yield Difference("stop_tokens", missed_end, "broken")
    ordinary = _ordinary_stops(ours)
    if ordinary and ordinary != _ordinary_stops(theirs):
        yield Difference(
            "stop_tokens", f"It stops at '{_named(ours, ordinary)}', which is ordinary text.", "broken"
        )
    yield from _changes(ours, theirs)


def _missed_end(arm: ChatFormat) -> str | None:
    """`generate` goes by the generation config if there is one, even if that names no stop token."""
    file = next(file for file in arm.stops if arm.stops[file] or file in (GENERATION_CONFIG, "the tokenizer"))
    if not arm.turn_ends or not arm.stops[file].isdisjoint(arm.turn_ends):
        return None
    end = arm.turn_ends[0]
    return (
        f"Its stop token in {file} is {_named(arm, arm.stops[file])}, but its chat template ends turns with "
        f"{arm.markers[end]} (id {end}). So its replies may not end."
    )


def _ordinary_stops(arm: ChatFormat) -> set[int]:
    stops: set[int] = set()
    for ids in arm.stops.values():
        stops |= ids
    return {id_ for id_ in stops if _is_token(arm, id_) and id_ not in arm.markers}


def _changes(ours: ChatFormat, theirs: ChatFormat) -> Iterator[Difference]:
    new = {file: _named(ours, ids) for file, ids in ours.stops.items()}
    old = {file: _named(theirs, ids) for file, ids in theirs.stops.items()}
    changed = [file for file in new if file in old and new[file] != old[file]]
    if not changed:
        return
    changes = "; ".join(f"{file} had {old[file]}, has {new[file]}" for file in changed)
    detail = f"Its stop tokens changed: {changes}."
    others = [
        f"{file} has {new[file]}" for file in new if file not in changed and new[file] != new[changed[0]]
    ]
    if others:
        detail += f" The files disagree, since {' and '.join(others)}, and servers differ in which they read."
    yield Difference("stop_tokens", detail)


def _is_token(arm: ChatFormat, id_: int) -> bool:
    return 0 <= id_ < len(arm.tokenizer)


def _named(arm: ChatFormat, ids: set[int]) -> str:
    names = []
    for id_ in sorted(ids):
        token = arm.tokenizer.decode([id_]) if _is_token(arm, id_) else ""
        names.append(token or f"id {id_}")
    return listing(names)
