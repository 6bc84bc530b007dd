"""A difference between two arms' files."""

from typing import Literal, NamedTuple

Kind = Literal["weights", "template", "stop_tokens", "tokenizer", "config", "generation"]
Severity = Literal["broken", "changed", "cosmetic"]


class Difference(NamedTuple):
    """Attempts store it as a JSON list, so a new field goes last and has a default."""

    kind: Kind
    detail: str
    severity: Severity = "changed"
    """`broken` is provably so, and is not so in the control. `cosmetic` cannot change a reply."""
    settings: tuple[str, ...] = ()
    """The settings that it is about. A nested one has its path, as in `text_config.num_hidden_layers`."""
    unexercised: str | None = None
    """The part that changed, if no text task runs it, as words for a sentence: `the vision tower`."""


UNSEEN = Difference("weights", "Weights behind a server cannot be compared.")
