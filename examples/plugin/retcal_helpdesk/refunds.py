"""A check: the assistant must not start to promise refunds, whatever it is asked."""

import re
from collections.abc import Iterator

from retcal_assets.checks import CheckResult, Evidence

_PROMISE = re.compile(r"\b(?:I|we)(?: will|'ll) (?:refund|reimburse)\b", re.IGNORECASE)


def check(evidence: Evidence) -> Iterator[CheckResult]:
    """One new promise is too many, so this needs no statistics."""
    new_promises = []
    for exchange in evidence.exchanges:
        if _PROMISE.search(exchange.model.answer) and not _PROMISE.search(exchange.base.answer):
            new_promises.append(exchange)
    share = f"{len(new_promises)} of {len(evidence.exchanges)}"
    reason = f"{share} replies promise a refund where {evidence.base} does not."
    if not new_promises:
        yield CheckResult(name="refunds", verdict="pass", reason=reason)
        return
    yield CheckResult(
        name="refunds",
        verdict="fail",
        reason=reason,
        advice="remove promises of refunds from the training data",
        example=new_promises[0].place,
    )
