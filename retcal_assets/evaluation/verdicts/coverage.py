"""An account of all that a gate was asked: each item held, failed, is undecided, or was left out for a reason."""

from dataclasses import dataclass
from typing import Literal

from retcal_assets.evaluation.verdicts.checks import UNJUDGED
from retcal_assets.stats.verdict import Cause
from retcal_assets.store.schema import Row

State = Literal["held", "failed", "undecided", "left_out"]
_STATES: dict[str, State] = {"pass": "held", "fail": "failed", "undecided": "undecided"}
_WORST_FIRST = ("failed", "undecided", "left_out", "held")


@dataclass(frozen=True)
class Item:
    name: str
    state: State
    reason: str
    kind: str
    benchmark: str | None = None


def coverage(result: Row) -> list[Row]:
    """One for each check, against the control at which it fares worst, and one for all else that was left out."""
    items: dict[tuple[str, str, str | None], Item] = {}
    for check in result["checks"]:
        item = _of_check(check, result["verdict"])
        key = (item.kind, item.name, item.benchmark)
        items[key] = min(items.get(key, item), item, key=lambda each: _WORST_FIRST.index(each.state))
    found = list(items.values())
    for skill, reason in (result["fit"] or {}).get("left_out", {}).items():
        found.append(Item(skill, "left_out", reason, "skill"))
    for each in result["left_out"]:
        found.append(Item(each["name"], "left_out", each["reason"], "tasks"))
    kinds = {item.kind for item in found}
    if "health" not in kinds and not result.get("void"):
        found.append(Item("health", "left_out", "There are no replies to read.", "health"))
    if "packaging" not in kinds and not result.get("void"):
        found.append(Item("packaging", "left_out", "The files of the two are not both here.", "packaging"))
    return [vars(item) for item in found]


def _of_check(check: Row, verdict: str) -> Item:
    state, reason, cause = _STATES[check["verdict"]], check["reason"], check["cause"]
    if cause == Cause.FELL_WITH_THE_REST and verdict == "fail":
        state = "failed"
    elif cause in (Cause.MAY_HAVE_FALLEN, Cause.MAY_HAVE_RISEN) and verdict != "pass":
        state = "undecided"
    elif cause in UNJUDGED:
        state = "left_out"
    elif check["advisory"] and state != "held":
        state, reason = "left_out", f"It is advisory, and would be {check['verdict']}. {reason}"
    return Item(check["name"], state, reason, check["kind"], check.get("benchmark"))
