"""Judging an attempt on the cells that exist, and presenting a stored verdict with its history."""

import json
from collections.abc import Sequence
from dataclasses import asdict, replace
from fractions import Fraction

from retcal_assets.errors import RetcalError
from retcal_assets.hashing import canonical_json
from retcal_assets.stats.gate import Judgement, judge, worst
from retcal_assets.stats.planning import any_wrong, error_rates, noise_from_pairs
from retcal_assets.store import lake_tables as tables
from retcal_assets.store.lake import Changes
from retcal_assets.store.schema import Row
from retcal_assets.study.attempts import Attempt, finished_ids, require_unchanged, stored_attempts
from retcal_assets.study.catalog import Catalog
from retcal_assets.study.comparison import describe
from retcal_assets.study.pairing import Pairing, identical_notice, missing_notices, pair
from retcal_assets.study.running import Work, unfinished


def next_look(catalog: Catalog, attempts: Sequence[Attempt]) -> Work:
    """The cells that these attempts need before they can be judged again. None, once they can be settled."""
    work: dict[str, set[str]] = {}
    for attempt in attempts:
        for control in attempt.controls:
            _, judgement = _judge(catalog, attempt, control.name)
            if judgement.more:
                screens = attempt.screens[: judgement.used + judgement.more]
                for arm in (attempt.arm.name, control.name):
                    work.setdefault(arm, set()).update(unfinished(catalog, arm, screens))
    return {arm: sorted(screens) for arm, screens in sorted(work.items()) if screens}


def plan_verdicts(catalog: Catalog, attempts: Sequence[Attempt]) -> Changes:
    changes, finished = Changes(), finished_ids(catalog)
    for attempt_id, attempt in {attempt.attempt_id: attempt for attempt in attempts}.items():
        if attempt_id not in finished:
            result = canonical_json(_settle(catalog, attempt))
            changes.add(tables.VERDICTS, [{"attempt_id": attempt_id, "result": result}])
    return changes


def _judge(catalog: Catalog, attempt: Attempt, control: str) -> tuple[Pairing, Judgement]:
    require_unchanged(catalog, attempt)
    arm = attempt.arm.name
    lacking = {*unfinished(catalog, arm, attempt.screens), *unfinished(catalog, control, attempt.screens)}
    names = attempt.screens
    if not attempt.retrospective:
        names = names[: min(map(names.index, lacking), default=len(names))]
    pairing = pair(catalog, arm, control, [catalog.screens[name] for name in names])
    if pairing.refusals:
        raise RetcalError(pairing.refusals[0])
    judgement = judge(attempt.rule, pairing.screens(attempt.grading), stored=attempt.retrospective)
    return pairing, judgement


def _settle(catalog: Catalog, attempt: Attempt) -> Row:
    against, warnings, authenticated = {}, list[str](), True
    for control in attempt.controls:
        pairing, judgement = _judge(catalog, attempt, control.name)
        if judgement.more:
            raise RetcalError(f"The gate of {attempt.arm.name} still lacks cells. Ask again to resume it.")
        stored = len(pairing.cells) if attempt.retrospective else None
        del pairing.cells[judgement.used :]
        if pairing.suspiciously_identical:
            reason = identical_notice(attempt.arm.name, control.name)
            judgement = replace(judgement, verdict="undecided", reason=reason, tasks_needed=None)
        noise = noise_from_pairs([pairing.screens(attempt.grading)])
        against[control.name] = {
            **describe(pairing, attempt.grading),
            # A rule that may stop early needs a wider interval than a plain comparison.
            "low": judgement.low,
            "high": judgement.high,
            "interval_method": judgement.interval_method,
            "within_noise": None if judgement.low is None else judgement.low <= 0 <= (judgement.high or 0),
            "verdict": judgement.verdict,
            "reason": judgement.reason,
            "tasks_needed": judgement.tasks_needed,
            "error_rates": noise and asdict(error_rates(attempt.rule, noise, stored)),
            "marks": control.marks,
        }
        warnings += [*missing_notices(pairing.missing), *pairing.warnings()]
        if pairing.authenticated and control.marks == attempt.arm.marks:
            warnings.append(
                f"{attempt.arm.name} has the same weights, dtype and quantization as {control.name}, so the two "
                "share their cells and cannot differ."
            )
        authenticated &= pairing.authenticated
    return {
        "verdict": worst(result["verdict"] for result in against.values()),
        "screens": [
            name for name in attempt.screens if any(name in result["screens"] for result in against.values())
        ],
        "authenticated": authenticated,
        "against": against,
        "warnings": list(dict.fromkeys(warnings)),
    }


class History:
    """Every attempt of a study, oldest first, with the verdicts of those that finished."""

    def __init__(self, catalog: Catalog) -> None:
        self.attempts = stored_attempts(catalog)
        self.started = {row["attempt_id"]: row["created_at"] for row in catalog.rows(tables.ATTEMPTS)}
        rows = catalog.rows(tables.VERDICTS)
        self.results: dict[str, Row] = {row["attempt_id"]: json.loads(row["result"]) for row in rows}
        self._batch = {row["attempt_id"]: row["batch"] for row in rows}

    def brief(self, attempt: Attempt) -> Row:
        result = self.results.get(attempt.attempt_id, {})
        return {
            "arm": attempt.arm.name,
            "against": [control.name for control in attempt.controls],
            "attempt": attempt.attempt,
            "verdict": result.get("verdict", "unfinished"),
            "protocol": attempt.protocol,
            "band": float(Fraction(attempt.band)),
            "grading": attempt.grading,
            "screens": result.get("screens", attempt.screens),
            "retrospective": attempt.retrospective,
            "started_at": self.started[attempt.attempt_id],
        }

    def present(self, attempt: Attempt) -> Row:
        """A finished attempt as `gate --json` prints it, under the names in `attempt`."""
        result = self.results[attempt.attempt_id]
        others = [
            other
            for other in self.attempts
            if other.attempt_id != attempt.attempt_id and other.related(attempt)
        ]
        earlier = [
            other for other in others if other.same_series(attempt) and other.attempt < attempt.attempt
        ]
        family = [
            self.results[other.attempt_id]
            for other in self.attempts
            if other.same_controls(attempt) and other.attempt_id in self.results
            if self._batch[other.attempt_id] <= self._batch[attempt.attempt_id]
        ]
        chances = [_chance_wrong(verdict) for verdict in family]
        return {
            **self.brief(attempt),
            **result,
            "against": {
                control.name: _against(result, control.name, control.marks) for control in attempt.controls
            },
            "tree_sha256": attempt.tree_sha256,
            "suite": attempt.suite,
            "earlier_verdicts": [self.brief(other)["verdict"] for other in earlier],
            "other_attempts": [self.brief(other) for other in others],
            "gates_against_controls": len(family),
            "chance_any_wrong": None if None in chances else any_wrong([chance or 0 for chance in chances]),
        }


def _against(result: Row, name: str, marks: list[str]) -> Row:
    """The stored result for a control, which may have had another name then."""

    def likeness(stored: str) -> tuple[int, bool]:
        return -len(set(result["against"][stored]["marks"]) ^ set(marks)), stored == name

    found = result["against"][max(result["against"], key=likeness)]
    return {key: value for key, value in found.items() if key != "marks"}


def _chance_wrong(result: Row) -> float | None:
    """Any control can fail a harmless arm, while a real loss to one control passes only if that one errs."""
    rates = [against["error_rates"] for against in result["against"].values()]
    if None in rates:
        return None
    return max(
        any_wrong([rate["false_fail"] for rate in rates]), *(float(rate["missed_loss"]) for rate in rates)
    )
