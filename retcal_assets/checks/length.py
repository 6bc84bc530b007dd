"""Have its replies grown much longer or shorter? A tune may mean them to, so this only reports."""

from collections.abc import Iterator

from retcal_assets.checks.evidence import Evidence
from retcal_assets.checks.health import rise
from retcal_assets.checks.result import CheckResult
from retcal_assets.scoring.health import LENGTH
from retcal_assets.stats.health import LEAST_RISE
from retcal_assets.stats.mcnemar import ALPHA, p_value
from retcal_assets.stats.pairs import Differences
from retcal_assets.stats.verdict import Cause


def check(evidence: Evidence) -> Iterator[CheckResult]:
    exchanges = evidence.exchanges
    changes = Differences.of([exchange.change(LENGTH) for exchange in exchanges])
    shifted = 100 * abs(changes.total) >= LEAST_RISE * changes.tasks and p_value(changes) <= ALPHA
    yield CheckResult(
        name=LENGTH,
        kind="health",
        verdict="fail" if shifted else "pass",
        reason=(
            f"{changes.lost} of {len(exchanges)} replies are over twice as long as those of {evidence.base}, "
            f"and {changes.gained} under half as long."
        ),
        advisory=True,
        cause=Cause.RISEN if shifted else None,
        **rise(LENGTH, exchanges)._asdict(),
    )
