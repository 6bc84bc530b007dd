"""The patterns of `--never`. They are the user's own, so each search has a time limit."""

from collections.abc import Sequence

import regex

from retcal_assets.errors import RetcalError

_SECONDS = 5
_HIDDEN = "[never]"


def check_patterns(patterns: Sequence[str]) -> None:
    for pattern in patterns:
        if not pattern:
            raise RetcalError("--never is empty, and so would match every reply.")
        try:
            regex.compile(pattern)
        except (regex.error, RecursionError) as error:
            raise RetcalError(f"--never {pattern[:80]!r} is no regular expression: {error}.") from error


def matches(patterns: Sequence[str], text: str) -> bool:
    try:
        return any(regex.search(pattern, text, timeout=_SECONDS) for pattern in patterns)
    except TimeoutError as error:
        raise RetcalError(
            f"A pattern of --never took over {_SECONDS} seconds on one reply. Simplify it."
        ) from error


def hidden(patterns: Sequence[str], text: str) -> str:
    """The text without what matches. One that takes too long is hidden whole."""
    try:
        for pattern in patterns:
            text = regex.sub(pattern, lambda found: found[0] and _HIDDEN, text, timeout=_SECONDS)
    except TimeoutError:
        return _HIDDEN
    return text
