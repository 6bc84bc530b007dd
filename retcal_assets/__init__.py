"""retcal tells whether a checkpoint forgot, with known error rates.

The names below are the whole public API. Every module of the package is private.
"""

from retcal_assets.api import GateResult, gate
from retcal_assets.errors import RetcalError

__all__ = ["GateResult", "RetcalError", "gate"]
