"""Putting verdicts on record, and taking back a pass whose tasks turn out to be in a training corpus."""

import logging
from collections.abc import Collection, Mapping, Sequence

from retcal_assets.errors import RetcalError
from retcal_assets.evaluation.decide import decide
from retcal_assets.evaluation.plans.plan import Plan
from retcal_assets.evaluation.tasks.contamination import Contamination
from retcal_assets.evaluation.tasks.screens import corpora
from retcal_assets.evaluation.verdicts.history import History
from retcal_assets.evaluation.verdicts.record import Record
from retcal_assets.hashing import canonical_json
from retcal_assets.store import lake_tables as tables
from retcal_assets.store.study import Study

log = logging.getLogger(__name__)


def record_verdicts(study: Study, plans: Sequence[Plan] = ()) -> None:
    """Decide these attempts, and void every pass on screens that a corpus now holds."""
    with study.writing() as (catalog, batch):
        history = History(catalog)
        uses = history.uses()
        unfinished = [plan for plan in plans if plan.attempt_id not in history.records]
        new = {plan.attempt_id: decide(catalog, plan, uses) for plan in unfinished}
        new |= _void_passes(study, history, history.records | new, must_check=new.keys())
        rows = [
            {"attempt_id": attempt_id, "result": canonical_json(record.model_dump())}
            for attempt_id, record in new.items()
        ]
        batch.add(tables.VERDICTS, rows)


def current_history(study: Study) -> History:
    """With the passes void that a corpus has come to hold. It writes nothing: the next gate records them."""
    catalog = study.catalog()
    stored = History(catalog)
    if not study.config.suite.corpora:
        return stored
    return History(catalog, amended=_void_passes(study, stored, stored.records, must_check=()))


def _void_passes(
    study: Study, history: History, records: Mapping[str, Record], must_check: Collection[str]
) -> dict[str, Record]:
    """A missing corpus is an error for the attempts in `must_check`, and leaves the others as they are."""
    # The study's corpora hold for every arm, and those of `--trained-on` for the check that names them.
    of_all = Contamination(study, [study.path(corpus) for corpus in study.config.suite.corpora])
    of_this_check = Contamination(study, corpora(study))
    voided = {}
    for plan in history.plans:
        record = records.get(plan.attempt_id)
        if not record or record.verdict != "pass":
            continue
        contamination = of_this_check if plan.attempt_id in must_check else of_all
        twin = history.by_origin.get(plan.origin)
        try:
            cause = twin.void if twin and twin.void else contamination.found_in(record.screens)
        except RetcalError as error:
            if plan.attempt_id in must_check:
                raise
            log.warning("%s Earlier passes stand as they are.", error)
            continue
        if cause:
            log.warning("The pass of %s is void: %s.", plan.arm.name, cause)
            voided[plan.attempt_id] = _voided(record, cause)
    return voided


def _voided(record: Record, cause: str) -> Record:
    reason = f"This pass is void: {cause}. Check it on tasks that it has not seen, as --redraw draws them."
    void = {"verdict": "undecided", "reason": reason}
    against = {control: outcome.model_copy(update=void) for control, outcome in record.against.items()}
    checks = [outcome.as_check(control) for control, outcome in against.items()]
    return record.model_copy(
        update={
            "verdict": "undecided",
            "void": cause,
            "against": against,
            "checks": checks,
            "explanation": None,
        }
    )
