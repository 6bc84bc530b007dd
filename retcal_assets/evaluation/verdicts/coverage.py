"""An account of all that a gate was asked: each item held, failed, is undecided, or was left out for a reason."""

from dataclasses import dataclass, replace
from typing import Literal

from retcal_assets.checks.result import UNJUDGED, CheckResult
from retcal_assets.evaluation.verdicts.record import Record
from retcal_assets.stats.verdict import Cause, Status
from retcal_assets.suites.everyday import OTHER_SIDES

State = Literal["held", "failed", "undecided", "left_out"]
_STATES: dict[Status, State] = {"pass": "held", "fail": "failed", "undecided": "undecided"}
_WORST_FIRST = ("failed", "undecided", "left_out", "held")


@dataclass(frozen=True)
class CoverageItem:
    name: str
    state: State
    reason: str
    kind: str
    benchmark: str | None = None


def coverage(record: Record) -> list[CoverageItem]:
    """One for each check, against the control at which it fares worst, and one for all else that was left out."""
    by_check: dict[tuple[str, str, str | None], list[CoverageItem]] = {}
    for check in record.checks:
        key = (check.kind, check.name, check.benchmark)
        by_check.setdefault(key, []).append(item_for(check, record.verdict))
    items = [min(own, key=lambda item: _WORST_FIRST.index(item.state)) for own in by_check.values()]

    for skill, reason in (record.fit or {}).get("left_out", {}).items():
        items.append(CoverageItem(skill, "left_out", reason, "skill"))
    items = _with_both_sides(items) if record.fit else items
    for name, reason in record.not_probed.items():
        items.append(CoverageItem(name, "left_out", reason, "probe"))
    for tasks in record.left_out:
        items.append(CoverageItem(tasks.name, "left_out", tasks.reason, "tasks"))
    if record.only_own_tasks:
        reason = "General skills were not checked. Add --suite everyday."
        items.append(CoverageItem("general_skills", "left_out", reason, "tasks"))
    if record.void:
        return items
    kinds = {item.kind for item in items}
    if "health" not in kinds:
        items.append(CoverageItem("health", "left_out", "There are no replies to read.", "health"))
    if "packaging" not in kinds:
        reason = "The files of the two are not both here."
        items.append(CoverageItem("packaging", "left_out", reason, "packaging"))
    return items


def _with_both_sides(items: list[CoverageItem]) -> list[CoverageItem]:
    """A skill has not held if its other side failed, or is undecided."""
    skills = {item.name: item for item in items if item.kind == "skill"}
    joined = []
    for item in items:
        other = skills.get(OTHER_SIDES.get(item.name, "")) if item.kind == "skill" else None
        is_worse = other and _WORST_FIRST.index(other.state) < _WORST_FIRST.index(item.state)
        if other and is_worse and other.state != "left_out":
            item = replace(item, state=other.state, reason=f"{other.name}: {other.reason}")
        joined.append(item)
    return joined


def item_for(check: CheckResult, verdict: Status) -> CoverageItem:
    state, reason = _STATES[check.verdict], check.reason
    if check.cause is Cause.FELL_WITH_THE_REST and verdict == "fail":
        state = "failed"
    elif check.cause in (Cause.MAY_HAVE_FALLEN, Cause.MAY_HAVE_RISEN) and verdict != "pass":
        state = "undecided"
    elif check.cause in UNJUDGED:
        state = "left_out"
    elif check.advisory and state != "held":
        state, reason = "left_out", f"It is advisory, and would be {check.verdict}. {reason}"
    return CoverageItem(check.name, state, reason, check.kind, check.benchmark)
