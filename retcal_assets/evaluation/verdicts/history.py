"""The attempts and verdicts on record, and each verdict as it is shown beside the others."""

import json
from collections import Counter
from fractions import Fraction
from typing import Any

from retcal_assets.evaluation.plans.plan import Attempt, Party
from retcal_assets.evaluation.running.floor import floors
from retcal_assets.evaluation.verdicts.checks import total_checks
from retcal_assets.evaluation.verdicts.coverage import coverage
from retcal_assets.evaluation.verdicts.standing import standing_attempts
from retcal_assets.stats.planning import any_wrong
from retcal_assets.stats.verdict import Cause, worst
from retcal_assets.store import lake_tables as tables
from retcal_assets.store.catalog import Catalog
from retcal_assets.store.schema import Row

_NOTHING_MORE: Row = {
    "differences": [],
    "explanation": None,
    "fit": None,
    "uses": {},
    "engines": {},
    "left_out": [],
    "scorers": {},
    "sampling": None,
}
"""What a verdict of an earlier release may lack. In format 1, its one check was the total."""


class History:
    """Every attempt of a study, oldest first, with the verdicts of those that finished."""

    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        plans, verdicts = catalog.rows(tables.ATTEMPTS), catalog.rows(tables.VERDICTS)
        self.attempts = [Attempt.model_validate_json(row["plan"]) for row in plans]
        self.results: dict[str, Row] = {row["attempt_id"]: json.loads(row["result"]) for row in verdicts}
        self.outcomes = {
            a.origin: self.results[a.attempt_id] for a in self.attempts if a.attempt_id in self.results
        }
        """By the attempt's origin, under whichever name it finished."""
        self._started = {row["attempt_id"]: row["created_at"] for row in plans}
        self._batch = {row["attempt_id"]: row["batch"] for row in reversed(verdicts)}
        self._chances = {origin: _chance_wrong(result) for origin, result in self.outcomes.items()}

    def uses(self) -> Counter[str]:
        """How many gates have judged each stored screen."""
        stored = {attempt.origin: attempt.screens for attempt in self.attempts if attempt.retrospective}
        return Counter(name for names in stored.values() for name in names)

    def brief(self, attempt: Attempt) -> Row:
        result = self.results.get(attempt.attempt_id) or self.outcomes.get(attempt.origin, {})
        return {
            "arm": attempt.arm.name,
            "against": [control.name for control in attempt.controls],
            "attempt": attempt.attempt,
            "confirms": attempt.confirms,
            "verdict": result.get("verdict", "unfinished"),
            "void": result.get("void"),
            "protocol": attempt.protocol,
            "fail_on_skill_loss": attempt.fail_on_skill_loss,
            "band": float(Fraction(attempt.band)),
            "benchmarks": {name: terms.screens for name, terms in attempt.benchmarks.items()},
            "policy": attempt.policy.model_dump(),
            "grading": attempt.grading,
            "suite": attempt.suite,
            "screens": result.get("screens", attempt.screens),
            "retrospective": attempt.retrospective,
            "started_at": self._started.get(attempt.origin) or self._started[attempt.attempt_id],
        }

    def present(self, attempt: Attempt) -> Row:
        """A finished attempt as `gate --json` prints it."""
        result, batch = self.results[attempt.attempt_id], self._batch[attempt.attempt_id]
        others: dict[str, Attempt] = {}
        chances = {}
        for other in self.attempts:
            if other.origin != attempt.origin and other.related(attempt):
                others.setdefault(other.origin, other)
            if self._batch.get(other.attempt_id, "later") <= batch and other.same_controls(attempt):
                chances[other.origin] = self._chances[other.origin]
        earlier = [
            one for one in others.values() if one.same_series(attempt) and one.attempt < attempt.attempt
        ]
        against = {control.name: _against(result, control) for control in attempt.controls}
        pinned = self._catalog.pinned.get(attempt.arm.name)
        known = [chance for chance in chances.values() if chance is not None]
        checks = [_with_cause(check) for check in result.get("checks") or total_checks(against)]
        result = _NOTHING_MORE | result | {"checks": checks}
        return {
            **self.brief(attempt),
            **result,
            "coverage": coverage(result),
            "standing": self._standing(attempt, result["verdict"]),
            "servers": self._catalog.server_hosts,
            "against": against,
            "floors": [
                each for name in against for each in floors(self._catalog, name, against[name]["screens"])
            ],
            "tree_sha256": attempt.tree_sha256,
            "against_sha256": {control.name: self._digest(control) for control in attempt.controls},
            "step": pinned.files.step if pinned and pinned.files.run else None,
            "earlier_verdicts": [self.brief(other)["verdict"] for other in earlier],
            "other_attempts": [self.brief(other) for other in others.values()],
            "gates_against_controls": len(chances),
            "chance_any_wrong": any_wrong(known) if len(known) == len(chances) else None,
        }

    def standing(self, arm: Party) -> list[Attempt]:
        """That model's attempts whose verdicts still hold, oldest first."""
        own = {each.origin: each for each in self.attempts if each.arm.same_model(arm)}
        return standing_attempts(list(own.values()), self.outcomes, self._catalog.screens)

    def _standing(self, attempt: Attempt, verdict: str) -> Row:
        """The model's one verdict, and its other attempts that stand and do not pass."""
        others = []
        for other in self.standing(attempt.arm):
            outcome = self.outcomes[other.origin]
            if other.origin != attempt.origin and outcome["verdict"] != "pass":
                others.append(self.brief(other) | {"reason": _first_reason(outcome)})
        verdicts: list[Any] = [verdict, *(other["verdict"] for other in others)]
        return {"verdict": worst(verdicts), "attempts": others}

    def _digest(self, one: Party) -> str | None:
        """Of the files that it had in the attempt, if the study still has them."""
        setup, arms = self._catalog.setup, self._catalog.pinned.values()
        same = (arm for arm in arms if not arm.files.server and one.marks == [setup.lasting_identity(arm)])
        return next((arm.tree_sha256 for arm in same), None)

    def rows(self) -> list[Row]:
        """One for each attempt and control."""
        rows = []
        for attempt in self.attempts:
            result, brief = self.results.get(attempt.attempt_id, {}), self.brief(attempt)
            # An attempt that did not finish has its controls, and no outcome against them.
            outcomes = result.get("against") or {control.name: {} for control in attempt.controls}
            for control, outcome in outcomes.items():
                row = {
                    **brief,
                    **outcome,
                    "against": control,
                    "verdict": result.get("verdict"),
                    "control_verdict": outcome.get("verdict"),
                    "tree_sha256": attempt.tree_sha256,
                    "authenticated": result.get("authenticated", not attempt.retrospective),
                    "attempt_id": attempt.attempt_id,
                    "created_at": self._started[attempt.attempt_id],
                }
                rows.append(row)
        return rows


def _with_cause(check: Row) -> Row:
    """Format 2 at first recorded no cause. The one that a run's curve needs is known by that release's words."""
    if "cause" in check:
        return check
    with_the_rest = check["reason"].endswith("and fell with the other skills.")
    return check | {"cause": Cause.FELL_WITH_THE_REST if with_the_rest else None}


def _first_reason(result: Row) -> str:
    if result.get("explanation"):
        return str(result["explanation"]["lines"][0])
    return next(str(each["reason"]) for each in result["against"].values() if each["verdict"] != "pass")


def _against(result: Row, control: Party) -> Row:
    """In format 1, an attempt could be finished under another name for its control, with that one's marks."""
    found = result["against"].get(control.name) or next(
        each
        for each in result["against"].values()
        if control.same_as(Party(name=control.name, marks=each["marks"]))
    )
    return {key: value for key, value in found.items() if key != "marks"}


def _chance_wrong(result: Row) -> float | None:
    """Any control can fail a harmless arm, while a real loss to one control passes only if that one errs."""
    rates = [against["error_rates"] for against in result["against"].values()]
    if None in rates:
        return None
    return max(
        any_wrong([rate["false_fail"] for rate in rates]), *(float(rate["missed_loss"]) for rate in rates)
    )
