"""The course of a gate: record the attempt, draw and run screens until the rule decides, record the verdict."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass

from retcal_assets.defs.actions import fill, materialize, regrade, store
from retcal_assets.hashing import canonical_json
from retcal_assets.store import lake_tables as tables
from retcal_assets.store.lake import Changes
from retcal_assets.store.schema import Row
from retcal_assets.study import freezing
from retcal_assets.study.arms import authenticate_arm
from retcal_assets.study.folder import Study
from retcal_assets.study.gate.attempts import Attempt
from retcal_assets.study.gate.contamination import Contamination
from retcal_assets.study.gate.history import History
from retcal_assets.study.gate.requests import checked_request, open_attempts
from retcal_assets.study.gate.verdicts import next_look, settle, voided
from retcal_assets.study.marking import needs_grading

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Outcome:
    results: list[Row]
    failures: dict[str, str]
    """Arms that could not be run, with the cause. Their attempts stay open."""


def gate(
    study: Study,
    arms: Sequence[str],
    against: Sequence[str] = (),
    screens: Sequence[str] = (),
    protocol: str | None = None,
    band: float | None = None,
    redraw: bool = False,
) -> Outcome:
    request = checked_request(study.catalog(), arms, against, screens, protocol, band, redraw)
    suite = None if screens else freezing.load_suite(study)
    for name in (*request.arms, *request.controls):
        if name in study.catalog().pinned:
            authenticate_arm(study, name)
    if any(needs_grading(cell) for _, cell in study.catalog().cells()):
        regrade(study)
    with study.writing() as catalog:
        attempts, new = open_attempts(catalog, request, (suite.identity, suite.size) if suite else None)
        if new:
            changes = Changes()
            changes.add(
                tables.ATTEMPTS, [{"attempt_id": a.attempt_id, "plan": a.model_dump_json()} for a in new]
            )
            materialize(study, ["gate_verdicts"], changes)
    history = History(study.catalog())
    if any(attempt.origin in history.outcomes for attempt in attempts):
        hint = "" if screens else " --redraw makes a new attempt, and both stay on record."
        log.info("This gate was decided before, and its verdict stands.%s", hint)

    failures: dict[str, str] = {}
    running = [attempt for attempt in attempts if attempt.attempt_id not in history.results]
    while suite and (work := next_look(study.catalog(), running)):
        seeds = sorted({int(screen) for names in work.values() for screen in names})
        store(study, "frozen_screens", lambda: freezing.plan_draw(study, suite, seeds, "gate", "gate"))  # noqa: B023
        failures |= fill(study, work)
        running = [attempt for attempt in running if failures.keys().isdisjoint(attempt.names)]
    store(study, "gate_verdicts", lambda: plan_verdicts(study, running))

    history = History(study.catalog())
    return Outcome([history.present(a) for a in attempts if a.attempt_id in history.results], failures)


def plan_verdicts(study: Study, attempts: Sequence[Attempt]) -> Changes:
    """The verdicts of these attempts, and the voiding of every pass on screens that a corpus now holds."""
    catalog = study.catalog()
    history, contamination = History(catalog), Contamination(study)
    new = {a.attempt_id: settle(catalog, a) for a in attempts if a.attempt_id not in history.results}
    results = history.results | new
    for attempt in history.attempts:
        if (result := results.get(attempt.attempt_id)) and result["verdict"] == "pass":
            earlier = history.outcomes.get(attempt.origin, {}).get("void")
            if cause := earlier or contamination.found_in(result["screens"]):
                log.warning("The pass of %s is void: %s.", attempt.arm.name, cause)
                new[attempt.attempt_id] = voided(result, cause)
    changes = Changes()
    changes.add(tables.VERDICTS, [{"attempt_id": key, "result": canonical_json(new[key])} for key in new])
    return changes
