"""What keeps two cells from being compared. An import asks this too, and loads no statistics for it."""

import json
from functools import cache

from retcal_assets.names import listing


@cache
def conflict(left: str, right: str) -> str | None:
    """How two sets of conditions differ, in what both of them know."""
    ours, theirs = json.loads(left), json.loads(right)
    differences = [
        f"{key} differs ({_brief(ours[key])} against {_brief(theirs[key])})"
        for key in ours
        if key in theirs and ours[key] != theirs[key]
    ]
    return listing(differences, 3) if differences else None


def identical_notice(arm: str, other: str) -> str:
    return (
        f"{arm} and {other} gave identical completions on every task. A shared cache does that, and so does "
        "running one model twice."
    )


def _brief(value: object) -> str:
    text = value if isinstance(value, str) else json.dumps(value)
    return text if len(text) <= 60 else text[:57] + "..."
