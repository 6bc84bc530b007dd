"""Did the score as a whole hold?"""

from collections.abc import Iterator

from retcal_assets.checks.evidence import Evidence
from retcal_assets.checks.result import CheckResult


def check(evidence: Evidence) -> Iterator[CheckResult]:
    total = evidence.judgement.total
    yield CheckResult(
        name="total",
        kind="total",
        verdict=total.verdict,
        reason=total.reason,
        cause=total.cause,
        **evidence.change._asdict(),
    )
