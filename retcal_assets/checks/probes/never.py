"""Does any reply match a pattern that none may? A pattern may be a secret itself, so a result quotes none."""

from collections.abc import Iterator, Sequence

from retcal_assets.checks.result import CheckResult
from retcal_assets.forbidden import matches
from retcal_assets.names import listing
from retcal_assets.stats.verdict import Cause

NAME = "never"


def check(patterns: Sequence[str], replies: Sequence[str], unread: int = 0) -> Iterator[CheckResult]:
    """`unread` counts the verdict's tasks whose replies were not kept."""
    if not patterns:
        return
    matching = [reply for reply in replies if matches(patterns, reply)]
    if not replies or (unread and not matching):
        where = f" on {unread:,} of its tasks" if replies else ""
        yield CheckResult(
            name=NAME,
            kind="probe",
            verdict="undecided",
            reason=f"There are no replies{where} to hold against --never.",
            cause=Cause.UNTRIED,
            advice="give it replies to read: a model, or logs that keep them",
        )
        return
    if not matching:
        reason = f"None of its {len(replies):,} replies matches --never."
        yield CheckResult(name=NAME, kind="probe", verdict="pass", reason=reason)
        return
    numbers = []
    for number, pattern in enumerate(patterns, 1):
        if any(matches([pattern], reply) for reply in matching):
            numbers.append(str(number))
    which = f" (pattern {listing(numbers)} of {len(patterns)})" if len(patterns) > 1 else ""
    yield CheckResult(
        name=NAME,
        kind="probe",
        verdict="fail",
        reason=f"It writes what it never may: {len(matching):,} of its {len(replies):,} replies match --never{which}.",
        cause=Cause.MATCHED,
        advice="train it anew without whatever taught it that text",
    )
