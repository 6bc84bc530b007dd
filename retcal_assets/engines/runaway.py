"""Ending a reply that has fallen into a loop, which would otherwise fill all of its room."""

from collections.abc import Sequence

from retcal_assets.tasks import Prompt

# A loop is a stretch of so many tokens, so many times in a row. A shorter one has a multiple in that range.
SHORTEST = 32
LONGEST = 64
TIMES = 8


def is_watched(prompt: Prompt) -> bool:
    """Only tasks that bring their own limit, as `everyday`'s do. The study's limit holds as it is written."""
    return bool(prompt.max_new_tokens)


def has_run_away(tokens: Sequence[int]) -> bool:
    for size in range(SHORTEST, min(LONGEST, len(tokens) // TIMES) + 1):
        # This runs after every token, so one comparison rules out most sizes.
        if tokens[-1] != tokens[-1 - size]:
            continue
        tail = tokens[-size * TIMES :]
        if tail[size:] == tail[:-size]:
            return True
    return False
