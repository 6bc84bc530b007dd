"""From what a user asks of the gate to the attempts that answer it: resumed, repeated or new."""

import logging
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, count, islice

from retcal_assets.checks.probes.evidence import Changes
from retcal_assets.checks.running import BUILT_IN_NAMES
from retcal_assets.errors import RetcalError
from retcal_assets.evaluation.decide import status_now
from retcal_assets.evaluation.plans.drafts import benchmarks_and_policy, draft
from retcal_assets.evaluation.plans.gate_request import GateRequest
from retcal_assets.evaluation.plans.plan import QUESTION, Plan
from retcal_assets.evaluation.plans.policy import (
    Policy,
)
from retcal_assets.evaluation.tasks.screens import derived_seed, reserved_names
from retcal_assets.evaluation.verdicts.history import History
from retcal_assets.hashing import digest
from retcal_assets.models.packaging import Difference
from retcal_assets.store.catalog import Catalog
from retcal_assets.suites import Suite

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Diffs:
    """What an arm's files show, by control."""

    differences: dict[str, list[Difference]]
    changes: dict[str, Changes]


def open_plans(
    catalog: Catalog, request: GateRequest, fresh: Sequence[Suite], diffs: Mapping[str, Diffs]
) -> tuple[list[Plan], list[Plan]]:
    """Each arm's attempt, and those of them that are new. `fresh` are the suites to draw from.

    With neither those nor stored screens, the attempts are on the files alone.
    """
    history = History(catalog)
    known, plans = list(history.plans), []
    # A skill that the pilot left out is no misspelling.
    skills = {suite.name: [*suite.quotas, *(suite.fit or {}).get("left_out", ())] for suite in fresh}
    on_files_alone = not fresh and not request.screens
    benchmarks, policy = ({}, Policy()) if on_files_alone else benchmarks_and_policy(catalog, request, skills)
    for arm in request.arms:
        asked = draft(catalog, request, arm, fresh, benchmarks, policy)
        asked.differences, asked.changes = diffs[arm].differences, diffs[arm].changes
        series = [earlier for earlier in known if earlier.same_series(asked)]
        _require_added_checks(history, asked, series)
        # Asked on its own, a checkpoint gets its latest verdict, which may be a confirmation's.
        same = [
            one for one in series if one.same_question(asked) and request.confirms in (None, one.confirms)
        ]
        latest = max(same, key=lambda earlier: (earlier.attempt, earlier.names == asked.names), default=None)
        repeated = _repeated(catalog, history, request, latest.under_names(asked), asked) if latest else None
        plan = repeated or _numbered(asked, series)
        if plan is not latest:
            known.append(plan)
        plans.append(plan)
    new = known[len(history.plans) :]
    _place(catalog, request, [plan for plan in new if not plan.screens and not plan.on_files_alone])
    for plan in new:
        _place_other_suites(plan)
    return plans, new


def _require_added_checks(history: History, asked: Plan, series: Sequence[Plan]) -> None:
    """Removing the package of a check that the model has yet to pass must not let it pass."""
    standing = {plan.origin for plan in history.standing(asked.arm)} if series else set()
    for earlier in series:
        record = history.by_origin.get(earlier.origin)
        unsettled: Collection[str] = ()
        if not record and earlier.same_question(asked):
            unsettled = earlier.added_checks
        elif record and earlier.origin in standing:
            unsettled = [check.added_by for check in record.checks if check.added_by and check.blocks]
        for name in unsettled:
            if name not in asked.added_checks and name not in BUILT_IN_NAMES:
                raise RetcalError(
                    f"{asked.arm.name} has yet to pass the check {name}, whose package is not installed here. "
                    f"Install it again. To drop the check, use --advisory {name} once before you remove it."
                )


def _repeated(
    catalog: Catalog, history: History, request: GateRequest, earlier: Plan, asked: Plan
) -> Plan | None:
    """The attempt that answers a question which was asked before. None calls for a new one on new screens."""
    record = history.by_origin.get(earlier.origin)
    same_limit = earlier.max_tasks == asked.max_tasks or earlier.glance
    # An unfinished attempt is always resumed: giving up on a bad start would be a free second roll.
    same_checks = earlier.fail_on_skill_loss == asked.fail_on_skill_loss and earlier.changes == asked.changes
    if not record and same_limit and same_checks:
        return earlier
    if record and request.redraw:
        return None
    served = not asked.retrospective and any(catalog.pinned[name].files.fleeting for name in asked.names)
    if record and record.void:
        return None if served else earlier
    goes_on = record and record.verdict == "undecided" and asked.max_tasks > earlier.max_tasks
    if record and not served and not goes_on and _still_holds(catalog, earlier, asked, record.verdict):
        return earlier
    # A server is asked again, a corrected rule judges again, and a higher limit goes on.
    # None is a new roll of the dice.
    if asked.suite == earlier.suite:
        asked.screens = _continued(earlier.screens, asked)
    return None


def _continued(screens: list[str], asked: Plan) -> list[str]:
    if not asked.max_tasks:
        return screens
    further = map(str, count(int(screens[-1]) + 1))
    return list(islice(chain(screens, further), asked.most_screens))


def _still_holds(catalog: Catalog, earlier: Plan, asked: Plan, verdict: str) -> bool:
    if earlier.added_checks != asked.added_checks:
        return False
    today = {
        name: getattr(asked, name)
        for name in ("differences", "changes", "draws_freely", "fail_on_skill_loss")
    }
    now = status_now(catalog, earlier.model_copy(update=today))
    # Where today's rule would draw more screens, a fail stands and a pass has yet to be earned.
    return now == verdict or (now is None and verdict != "pass")


def _numbered(asked: Plan, series: Sequence[Plan]) -> Plan:
    asked.attempt = 1 + max((earlier.attempt for earlier in series), default=0)
    question = asked.model_dump(include={"attempt", "suite", "conditions", *QUESTION})
    # Those that are unset are left out, which keeps the ids of earlier formats.
    for name in ("policy", "never", "training", "production"):
        if not getattr(asked, name):
            del question[name]
    marks = [asked.arm.identity, sorted(control.identity for control in asked.controls)]
    asked.attempt_id = digest([question, *marks])
    return asked


def _place(catalog: Catalog, request: GateRequest, plans: Sequence[Plan]) -> None:
    """Name the screens that these new attempts may come to draw."""
    own = _gate_screens(catalog, plans) if plans else []
    for plan in plans:
        names = _shared_screens(plan) if request.share_screens and not plan.confirms else own
        plan.screens = names[: plan.most_screens]


def _place_other_suites(plan: Plan) -> None:
    """Their screens follow from those of the first, and so are shared or not as those are."""
    for part in plan.fresh_parts()[1:]:
        first = derived_seed([plan.screens[0], part.suite])
        plan.benchmarks[part.part].screens = [str(first + index) for index in range(part.most_screens)]


def _gate_screens(catalog: Catalog, plans: Sequence[Plan]) -> list[str]:
    first = derived_seed(sorted({plan.origin for plan in plans}))
    used = reserved_names(catalog) | catalog.screens.keys()
    free = (name for name in map(str, count(first)) if name not in used)
    return list(islice(free, max(plan.most_screens for plan in plans)))


def _shared_screens(plan: Plan) -> list[str]:
    """The same for every arm's attempt of this number, so that the controls answer them once."""
    controls = sorted(control.identity for control in plan.controls)
    first = derived_seed([controls, plan.suite, plan.conditions, plan.attempt])
    return [str(first + index) for index in range(plan.most_screens)]
