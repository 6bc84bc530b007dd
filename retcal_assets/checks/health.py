"""Do more of its replies misbehave, whether they are right or not? `scoring/health/` has the ways."""

from collections.abc import Iterator, Sequence

from retcal_assets.checks.evidence import Evidence
from retcal_assets.checks.replies import Exchange
from retcal_assets.checks.result import UNJUDGED, CheckResult, Figures, in_points
from retcal_assets.scoring import health
from retcal_assets.stats.pairs import Differences
from retcal_assets.stats.verdict import Cause, Status

_STATUS: dict[Cause | None, Status] = {None: "pass", Cause.RISEN: "fail"}


def check(evidence: Evidence) -> Iterator[CheckResult]:
    for name in health.CHECKS:
        cause = evidence.judgement.health_causes.get(name)
        yield CheckResult(
            name=name,
            kind="health",
            verdict=_STATUS.get(cause, "undecided"),
            reason=_reason(name, cause, evidence),
            advisory=cause in UNJUDGED,
            cause=cause,
            **rise(name, evidence.exchanges)._asdict(),
        )


def rise(name: str, exchanges: Sequence[Exchange]) -> Figures:
    """In the share of replies that misbehave in this way."""
    return in_points(Differences.of([-exchange.change(name) for exchange in exchanges]))


def _reason(name: str, cause: Cause | None, evidence: Evidence) -> str:
    exchanges = evidence.exchanges
    of_model = sum(name in exchange.model.flags for exchange in exchanges)
    of_base = sum(name in exchange.base.flags for exchange in exchanges)
    symptom = health.CHECKS[name].SYMPTOM
    if name == "thinking" and any(exchange.model.skips_thinking for exchange in exchanges):
        symptom = f"came without thinking, or {symptom}"
    reason = f"{of_model} of {len(exchanges)} replies {symptom}, against {of_base} for {evidence.base}."
    if cause in (Cause.SEEMS_RISEN, Cause.MAY_HAVE_RISEN):
        reason += " On so few replies, that may be chance."
    return reason
