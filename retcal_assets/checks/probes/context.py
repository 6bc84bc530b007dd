"""Does it work at the lengths that its base does?"""

from collections.abc import Iterator

from retcal_assets.checks.probes.evidence import Probed
from retcal_assets.checks.probes.rounds import judge_rounds
from retcal_assets.checks.result import CheckResult
from retcal_assets.names import listing
from retcal_assets.stats.verdict import Cause, Status

NAME = "context"
MOST_ROUNDS = 10
_BASE_WORKS = 1 / 3
"""The share of a trial that the base must get right, for a length to be one that it works at."""
_RESTORE = "restore those settings in config.json"


def working_length(probed: Probed) -> int | None:
    """The longest at which the base passed its trial."""
    for length, share in zip(probed.changes.lengths, probed.trials, strict=False):
        if share >= _BASE_WORKS:
            return length
    return None


def check(probed: Probed) -> Iterator[CheckResult]:
    changes = probed.changes
    if changes.window_shrank:
        reason = (
            f"Its context window shrank to {changes.window:,} tokens, from {changes.base_window:,} in {probed.base}. "
            "Servers will refuse longer prompts."
        )
        advice = f"restore max_position_embeddings in its config or, if you meant it, allow it with --advisory {NAME}"
        yield _result("fail", reason, Cause.WINDOW_SHRUNK, advice)
    elif changes.positions:
        yield _on_long_texts(probed)
    else:
        yield _result(
            "pass", f"Its window is no smaller than that of {probed.base}, with the same position settings."
        )


def _on_long_texts(probed: Probed) -> CheckResult:
    changes = probed.changes
    changed = f"It changes {listing(changes.positions)}"
    elsewhere = f"{_RESTORE}, or test long texts in another way and add --advisory {NAME}"
    length = working_length(probed)
    if length is None and len(probed.trials) < len(changes.lengths):
        return _result("undecided", f"{changed}, and no long text was asked.", Cause.NOT_RUN, elsewhere)
    if length is None:
        reason = f"{changed}, and {probed.base} can do no long task that would show a loss."
        return _result("undecided", reason, Cause.UNTRIED, elsewhere)

    judged = judge_rounds(probed.long_texts, MOST_ROUNDS, lambda reply: reply.score)
    figures = f"{changed}. In texts of {length:,} tokens it is right on {judged.figures(probed.base)}."
    if judged.verdict == "fail":
        return judged.result(NAME, f"It no longer works on long texts. {figures}", _RESTORE)
    if judged.verdict == "undecided":
        return judged.result(NAME, f"{figures} That shows neither a loss nor that it holds.", elsewhere)
    # The base passed the longest trial, so it may well work on longer texts too.
    if length == changes.lengths[0] and length != changes.base_window:
        reason = f"{figures} But {probed.base} may work on longer ones, which were not asked."
        longer = f"set engine.max_model_len in study.toml to {changes.base_window or 'its window'}"
        return _result("undecided", reason, Cause.UNTRIED, f"{longer}, or {elsewhere}")
    return judged.result(NAME, figures)


def _result(
    verdict: Status, reason: str, cause: Cause | None = None, advice: str | None = None
) -> CheckResult:
    return CheckResult(name=NAME, kind="probe", verdict=verdict, reason=reason, cause=cause, advice=advice)
