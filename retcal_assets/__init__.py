"""retcal tells whether a checkpoint may ship, and if not, what broke.

The names below are the public API, and `plugins` and `checks` hold what a plugin needs. Every other module is private.
"""

from typing import TYPE_CHECKING, Any

from retcal_assets.api import CheckResult, FixResult, GateResult, check, fix, gate
from retcal_assets.errors import RetcalError

if TYPE_CHECKING:
    from retcal_assets.callback import RetentionCallback

__all__ = [
    "CheckResult",
    "FixResult",
    "GateResult",
    "RetcalError",
    "RetentionCallback",
    "check",
    "fix",
    "gate",
]


def __getattr__(name: str) -> Any:
    """The callback imports transformers, which takes seconds."""
    if name != "RetentionCallback":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from retcal_assets.callback import RetentionCallback

    return RetentionCallback
