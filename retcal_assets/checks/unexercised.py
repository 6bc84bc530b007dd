"""Did weights change that no task reaches, such as a vision tower?"""

from collections.abc import Iterator

from retcal_assets.checks.evidence import Evidence
from retcal_assets.checks.result import CheckResult
from retcal_assets.names import listing
from retcal_assets.stats.verdict import Cause

NAME = "unexercised"


def check(evidence: Evidence) -> Iterator[CheckResult]:
    parts = {difference.unexercised for difference in evidence.differences or () if difference.unexercised}
    if not parts:
        return
    reason = (
        f"A part changed that no task exercises: {listing(sorted(parts))}. The tasks are text alone, so what it "
        "makes of images, video or sound is unknown."
    )
    yield CheckResult(name=NAME, kind="weights", verdict="undecided", reason=reason, cause=Cause.UNEXERCISED)
