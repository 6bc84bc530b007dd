"""How two arms differ in the text that they make of the trial chats."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from retcal_assets.engines.trials import CONTENTS
from retcal_assets.errors import RetcalError
from retcal_assets.models.packaging import Difference

_SHOWN = 70

Renderings = Mapping[str, str | RetcalError]
"""What a template makes of each trial chat, or why it cannot."""


class ChangedText(NamedTuple):
    trial: str
    new: str
    old: str


def compare_renderings(ours: Renderings, theirs: Renderings) -> Iterator[Difference]:
    for trial, refusal in ours.items():
        if isinstance(refusal, RetcalError) and isinstance(theirs.get(trial), str):
            cause = str(refusal).partition(": ")[2].rstrip(".")
            yield Difference("template", f"Its chat template no longer takes {trial}: {cause}.", "broken")
            break

    changed = changed_texts(ours, theirs)
    # One fault shows in several trials, and the first says it most plainly.
    for text in changed:
        lost = _lost_contents(text)
        if lost:
            detail = f"Its chat template leaves out {' and '.join(lost)}, which the model would never see."
            yield Difference("template", detail, "broken")
            break
    if changed:
        yield _describe(changed[0])


def changed_texts(ours: Renderings, theirs: Renderings) -> list[ChangedText]:
    changed = []
    for trial, new in ours.items():
        old = theirs.get(trial)
        if isinstance(new, str) and isinstance(old, str) and new != old:
            changed.append(ChangedText(trial, new, old))
    return changed


def shared_length(new: Sequence[object], old: Sequence[object]) -> int:
    """How many items the two start with alike."""
    for place, (ours, theirs) in enumerate(zip(new, old, strict=False)):
        if ours != theirs:
            return place
    return min(len(new), len(old))


def _lost_contents(text: ChangedText) -> list[str]:
    contents = CONTENTS.get(text.trial, {})
    return [words for words, mark in contents.items() if mark in text.old and mark not in text.new]


def _describe(text: ChangedText) -> Difference:
    start = max(0, shared_length(text.new, text.old) - _SHOWN // 3)
    new = text.new[start : start + _SHOWN]
    old = text.old[start : start + _SHOWN]
    return Difference("template", f"For {text.trial}, its chat template writes {new!r} in place of {old!r}.")
