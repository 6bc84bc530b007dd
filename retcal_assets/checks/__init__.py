"""The checks: pure functions from `Evidence` to `CheckResult`s, a file for each.

The names below are public, for a package that adds a check.
"""

from retcal_assets.checks.evidence import Evidence
from retcal_assets.checks.replies import Exchange, Reply
from retcal_assets.checks.result import CheckResult

__all__ = ["CheckResult", "Evidence", "Exchange", "Reply"]
