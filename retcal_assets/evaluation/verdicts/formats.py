"""Reading a record of any format. An older one is brought forward as it is read, and never rewritten."""

import json

from retcal_assets.evaluation.plans.parties import Party
from retcal_assets.evaluation.plans.plan import Plan
from retcal_assets.evaluation.verdicts.record import Outcome, Record
from retcal_assets.stats.verdict import Cause
from retcal_assets.store.schema import Row


def read_record(stored: str, plan: Plan) -> Record:
    fields = json.loads(stored)
    against = {control.name: _outcome(fields["against"], control) for control in plan.controls}
    if fields.get("checks"):
        checks = [_with_cause(check) for check in fields["checks"]]
        return Record.model_validate(fields | {"against": against, "checks": checks})
    # In format 1, the one check was the total.
    totals = [outcome.as_check(control) for control, outcome in against.items()]
    return Record.model_validate(fields | {"against": against, "checks": totals})


def _outcome(outcomes: dict[str, Row], control: Party) -> Outcome:
    if control.name in outcomes:
        return Outcome.model_validate(outcomes[control.name])
    # In format 1, an attempt could be finished under another name for its control, with that one's marks.
    same = (one for one in outcomes.values() if control.same_as(Party(name=control.name, marks=one["marks"])))
    return Outcome.model_validate(next(same))


def _with_cause(check: Row) -> Row:
    """Format 2 at first recorded no cause. The one that a run's curve needs is known only by that release's words."""
    if "cause" not in check and check["reason"].endswith("and fell with the other skills."):
        return check | {"cause": Cause.FELL_WITH_THE_REST}
    return check
