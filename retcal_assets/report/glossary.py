"""The page's own words, each explained in the part where it first appears."""

import re

from markupsafe import Markup

_TERMS = {
    "gate": "A check of one model against another, which ends in pass, fail or undecided.",
    "base": "The model that it was made from, and is measured against.",
    "arm": "A model in this study.",
    "parent": "The model that the others came from, and are measured against.",
    "control": "The model that an arm is measured against, usually its parent.",
    "points": "A point is one task in a hundred.",
    "interval": "The range that holds the true change 95 times in 100, or 90 times where it says 90%.",
    "screen": "A quiz, frozen before any model answered it.",
    "band": "The loss that a gate puts up with, in tasks per screen.",
    "held": "It lost no more than its limit allows.",
    "tolerance": "A loss, in points, that a pass must rule out.",
    "packaging": "All but the weights: chat template, tokenizer, stop tokens and settings.",
    "attempt": "One run of a check. A later one never replaces an earlier one.",
    "delta": "An arm's correct count minus its control's, on one screen.",
    "flip": "A task on which two arms score differently.",
    "SD": "Standard deviation: how far a figure typically strays by chance.",
    "protocol": "The rule for how many screens a gate draws.",
    "cell": "One arm's answers to one screen.",
    "digest": "A hash of a model's files, which any change to them alters.",
}


class Glossary:
    def __init__(self) -> None:
        self._left = dict(_TERMS)

    def new_in(self, part: Markup) -> dict[str, str]:
        """Replies and prompts are not the page's words."""
        text = re.sub(r"<pre.*?</pre>|<[^>]*>", " ", part, flags=re.DOTALL)
        found = [term for term in self._left if re.search(rf"\b{term}s?\b", text, re.IGNORECASE)]
        return {term: self._left.pop(term) for term in found}
