"""retcal tells whether a checkpoint may ship, and if not, what broke.

The names below are the whole public API. Every module of the package is private.
"""

from retcal_assets.api import CheckResult, GateResult, check, gate
from retcal_assets.errors import RetcalError

__all__ = ["CheckResult", "GateResult", "RetcalError", "check", "gate"]
