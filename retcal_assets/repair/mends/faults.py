"""What is to be mended, and the right values that folders and GGUF files share."""

from dataclasses import dataclass
from typing import Any

from retcal_assets.engines.formats.template_faults import is_sound
from retcal_assets.errors import RetcalError
from retcal_assets.evaluation.diff import Files
from retcal_assets.models.packaging import Difference

_SHOWN = 60


class Unknowable(RetcalError):
    """The right value cannot be told from the files."""


@dataclass(frozen=True)
class Fault:
    ours: Files
    base: Files
    difference: Difference
    same_weights: bool

    def unknowable(self, what: str) -> Unknowable:
        return Unknowable(f"{self.difference.detail} retcal cannot know {what}.")

    def right_template(self) -> str:
        """One of its own that is sound, or else the base's, unless it may have been trained on another."""
        ours, theirs = self.ours.format, self.base.format
        own = [source for source in (ours.writer.source, *ours.template_copies.values()) if source]
        if self.difference.severity == "broken":
            for source in own:
                if is_sound(source, ours, theirs, self.same_weights):
                    return str(source)

        is_of_its_family = set(ours.markers.values()) <= set(theirs.markers.values())
        if own and isinstance(ours.trials["a question"], str):
            written = theirs.markers_in(theirs.trials["a question"]) if theirs.writer.source else []
            is_of_its_family = any(theirs.markers[id_] in ours.writer.written for id_ in written)
        if not theirs.writer.source or not (self.same_weights or is_of_its_family):
            raise self.unknowable("the template that it was trained on")
        return str(theirs.writer.source)

    def right_stops(self, stops: set[int]) -> list[int]:
        """The token that ends a turn, and those of `stops` that are control tokens and not simply wrong."""
        ours, theirs = self.ours.format, self.base.format
        if not ours.turn_ends:
            raise self.unknowable("the token that ends its turns")
        kept = {id_ for id_ in stops if id_ in ours.markers}
        if kept.isdisjoint(ours.turn_ends):
            of_base = set().union(*theirs.stops.values())
            kept = {id_ for id_ in kept if id_ in of_base or id_ not in theirs.markers}
            return [ours.turn_ends[0], *sorted(kept)]
        return sorted(kept)

    def require_base_vocabulary(self) -> None:
        """Tuned weights may have come to expect other ids."""
        ours, theirs = self.ours.format.vocabulary, self.base.format.vocabulary
        if not self.same_weights and any(ours.get(token, id_) != id_ for token, id_ in theirs.items()):
            raise self.unknowable("the vocabulary that it was trained with")


def changed(file: str, name: str, old: Any, new: Any) -> str:
    if new is None:
        return f"Removed {name} from {file}."
    if max(len(str(old)), len(str(new))) > _SHOWN:
        return f"Restored {name} in {file}."
    return f"Changed {name} in {file} from {'none' if old is None else repr(old)} to {new!r}."
