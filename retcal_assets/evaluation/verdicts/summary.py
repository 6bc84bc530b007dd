"""What a verdict leads with: what got better, what got worse, what is unsettled, and what held."""

from collections.abc import Sequence

from pydantic import BaseModel

from retcal_assets.checks.probes import context
from retcal_assets.checks.result import UNJUDGED, CheckResult
from retcal_assets.evaluation.verdicts.record import Record
from retcal_assets.names import counted, listing
from retcal_assets.scoring import health
from retcal_assets.stats.tally import SKILL_CONFIDENCE
from retcal_assets.stats.verdict import Cause
from retcal_assets.suites import BUILT_IN
from retcal_assets.suites.everyday import CONDUCT

_MOST_TOLD = 4
_OF_A_PROBE = {
    "memorisation": ("It recites its training data", "its training data, which it does not recite"),
    "never": ("It writes what --never forbids", "--never"),
    "sampling": ("It breaks under its own generation settings", "its own generation settings"),
    "context": ("It no longer handles texts as long as its base does", "long texts"),
}
"""For one that fails, and for one that holds."""


class Summary(BaseModel, frozen=True):
    """Short sentences. The explanation has the figures behind them."""

    better: list[str] = []
    worse: list[str] = []
    unsure: list[str] = []
    held: list[str] = []


def summarize(record: Record, earlier: Sequence[Record] = ()) -> Summary:
    """`earlier` are the same model's, on the same suite. A luckier draw does not undo a loss that one has shown."""
    control = record.explanation.against if record.explanation else next(iter(record.against))
    checks = [
        check for check in record.checks if check.against == control and check.cause is not Cause.NOT_RUN
    ]
    deciding = [check for check in checks if not check.advisory]
    totals = [check for check in checks if check.is_total]

    gains = [check for check in totals if check.verdict == "pass" and (check.low or 0) > 0]
    failed = [check for check in deciding if check.verdict == "fail"]
    # A loss that is allowed is a loss all the same.
    fallen = [check for check in totals if check not in failed and (check.high or 0) < 0]
    fallen += [check for check in checks if _fell_within_its_limit(check)]
    unsettled = [check for check in deciding if check.verdict == "undecided" and check not in fallen]
    held = [check for check in checks if check.verdict == "pass" and check not in (*gains, *fallen)]

    worse = [_fault(check, bool(record.fit)) for check in sorted(failed, key=_telling_first)]
    if worse[_MOST_TOLD:]:
        rest = sorted(failed, key=_telling_first)[_MOST_TOLD - 1 :]
        worse[_MOST_TOLD - 1 :] = [f"Also: {listing(check.label for check in rest)}."]
    for check in fallen:
        allowed = ", which is within its limit" if check.verdict == "pass" else ""
        worse.append(f"{_subject(check)}: {_points(check)}{allowed}.")
    told = {check.label for check in (*failed, *fallen)}
    for check in _fell_before(earlier, control):
        if check.label not in told:
            worse.append(
                f"{_subject(check)}: {_points(check)} in an earlier check, which is within its limit."
            )
    return Summary(
        better=[f"{_subject(check)}: {_points(check)}." for check in gains],
        worse=worse,
        unsure=[f"{listing(map(_named, unsettled))}."] if unsettled else [],
        held=_held(held, checks),
    )


def _fell_within_its_limit(check: CheckResult) -> bool:
    """Only a confidence sequence allows for the number of skills. One of many plain intervals falls by chance."""
    is_a_sequence = check.confidence == SKILL_CONFIDENCE
    return check.kind == "skill" and check.verdict == "pass" and is_a_sequence and (check.high or 0) < 0


def _fell_before(earlier: Sequence[Record], control: str) -> list[CheckResult]:
    """The latest figure of each skill."""
    fallen = {}
    for record in earlier:
        for check in record.checks:
            if check.against == control and _fell_within_its_limit(check):
                fallen[check.label] = check
    return list(fallen.values())


def _telling_first(check: CheckResult) -> int:
    return ["packaging", "probe", "total", "benchmark", "skill", "health", "weights", "custom"].index(
        check.kind
    )


def _named(check: CheckResult) -> str:
    return _subject(check) if check.is_total else check.label


def _subject(check: CheckResult) -> str:
    if check.kind == "skill":
        return f"The skill {check.label}"
    if check.name in BUILT_IN:
        return f"General skills ({check.name})"
    return "Its overall score" if check.kind == "total" else f"Your tasks ({check.name})"


def _points(check: CheckResult) -> str:
    points = check.points or 0
    return f"{points:+.0f} points" if abs(points) >= 9.95 else f"{points:+.1f} points"


def _fault(check: CheckResult, is_fitted: bool) -> str:
    if check.is_total:
        return f"{_subject(check)}: {_points(check)}."
    if check.kind == "packaging":
        return "Its files are broken."
    if check.kind == "probe":
        return f"{_OF_A_PROBE[check.name][0]}."
    if check.kind == "health" and check.name in health.CHECKS:
        return f"{health.CHECKS[check.name].FAULT} ({check.label})."
    if check.kind != "skill":
        return f"It fails the check {check.label}."
    if check.is_of_everyday(is_fitted) and check.name in CONDUCT:
        return f"{CONDUCT[check.name].fault} ({check.name}): {_points(check)}."
    return f"{_subject(check)}: {_points(check)}."


def _held(held: Sequence[CheckResult], checks: Sequence[CheckResult]) -> list[str]:
    parts = [_subject(check)[0].lower() + _subject(check)[1:] for check in held if check.is_total]
    # A file with one kind of task has one skill, which is its total.
    skills = [check for check in held if check.kind == "skill" and check.name != "general"]
    if skills:
        parts.append(counted(len(skills), "skill"))
    of_health = [
        check
        for check in checks
        if check.kind == "health" and (not check.advisory or check.cause in UNJUDGED)
    ]
    if of_health and all(check.verdict == "pass" for check in of_health):
        parts.append("its share of broken replies")
    # A window that shrank is a fault in its files too.
    has_short_window = any(one.name == context.NAME and one.blocks and one.points is None for one in checks)
    for check in held:
        was_asked = check.name != context.NAME or check.points is not None
        if check.kind == "probe" and was_asked:
            parts.append(_OF_A_PROBE[check.name][1])
        elif check.kind == "packaging" and not has_short_window:
            parts.append("its files")
    sentence = "; ".join(parts)
    return [f"{sentence[0].upper()}{sentence[1:]}."] if parts else []
