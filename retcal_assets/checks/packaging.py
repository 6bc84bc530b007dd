"""Is anything in its files provably broken?"""

from collections.abc import Iterator

from retcal_assets.checks.evidence import Evidence
from retcal_assets.checks.result import CheckResult
from retcal_assets.models.packaging import UNSEEN
from retcal_assets.stats.verdict import Cause


def check(evidence: Evidence) -> Iterator[CheckResult]:
    if evidence.broken_files:
        reason = " ".join(difference.detail for difference in evidence.broken_files)
        yield CheckResult(
            name="packaging", kind="packaging", verdict="fail", reason=reason, cause=Cause.BROKEN_FILES
        )
    # Behind a server, only what is broken can be known.
    elif evidence.differences is not None and UNSEEN not in evidence.differences:
        reason = "Nothing in its files is provably broken."
        yield CheckResult(name="packaging", kind="packaging", verdict="pass", reason=reason)
