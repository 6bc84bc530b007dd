"""The verdicts on record, as rows of the warehouse's tables."""

from dataclasses import asdict

from retcal_assets.evaluation.verdicts.coverage import item_for
from retcal_assets.evaluation.verdicts.history import History
from retcal_assets.store.schema import Row


def verdict_rows(history: History) -> list[Row]:
    """One for each attempt and control. An attempt that did not finish has no outcome."""
    rows = []
    for plan in history.plans:
        attempt, record = history.attempt(plan), history.records.get(plan.attempt_id)
        for control in attempt.against:
            row = dict(attempt) | {
                "against": control,
                "verdict": None,
                "authenticated": not plan.retrospective,
                "tree_sha256": plan.tree_sha256,
                "attempt_id": plan.attempt_id,
                "created_at": history.started_at[plan.attempt_id],
            }
            if record:
                outcome = record.against[control]
                row |= dict(outcome) | {
                    "band": attempt.band if outcome.band is None else outcome.band,
                    "verdict": record.verdict,
                    "control_verdict": outcome.verdict,
                    "authenticated": record.authenticated,
                }
            rows.append(row)
    return rows


def check_rows(history: History) -> list[Row]:
    """One for each check of each finished attempt."""
    rows = []
    for plan in history.plans:
        record = history.records.get(plan.attempt_id)
        if not record:
            continue
        for position, check in enumerate(record.checks, 1):
            place = {
                "attempt_id": plan.attempt_id,
                "position": position,
                "arm": plan.arm.name,
                "attempt": plan.attempt,
            }
            cause = check.cause.value if check.cause else None
            rows.append(
                asdict(check) | place | {"cause": cause, "state": item_for(check, record.verdict).state}
            )
    return rows
