"""Health checks: ways in which a reply misbehaves, whether it is right or not. One file for each.

A check has `flags(written)`, and the words for a verdict: `FAULT`, `SYMPTOM` and `ADVICE`.
"""

from typing import Any

from retcal_assets.scoring.health import (
    empty,
    language,
    leaked_tokens,
    looping,
    refusal,
    stopping,
    stray_json,
    thinking,
)
from retcal_assets.scoring.health.written import Written

CHECKS: dict[str, Any] = {
    "empty": empty,
    "thinking": thinking,
    "stopping": stopping,
    "leaked_tokens": leaked_tokens,
    "refusal": refusal,
    "language": language,
    "looping": looping,
    "stray_json": stray_json,
}
LENGTH = "length"
"""The advisory check. It compares two completions, and flags neither alone."""
_LEAST_CHANGE = 20


def much_longer(written: Written, other: Written) -> bool:
    """Over twice the characters, and by more than a few words."""
    return len(written.text) > max(2 * len(other.text), len(other.text) + _LEAST_CHANGE)


__all__ = ["CHECKS", "LENGTH", "Written", "much_longer"]
