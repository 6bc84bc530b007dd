"""Did the score as a whole hold?"""

from collections.abc import Iterator

from retcal_assets.checks.evidence import Evidence
from retcal_assets.checks.result import CheckResult
from retcal_assets.stats.verdict import Cause


def check(evidence: Evidence) -> Iterator[CheckResult]:
    total = evidence.judgement.total
    is_scored = total.cause is not Cause.NOT_SCORED
    yield CheckResult(
        name="total",
        kind="total",
        verdict=total.verdict if is_scored else "undecided",
        advisory=not is_scored,
        reason=total.reason,
        cause=total.cause,
        **evidence.change._asdict(),
    )
