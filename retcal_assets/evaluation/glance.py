"""A glance: one small screen before the pilot, on which a gross loss fails without waiting for it.

A glance can only fail a model. Any other outcome is dropped, and the check starts on other tasks.
"""

from retcal_assets.evaluation.comparing import Compared
from retcal_assets.evaluation.decide import status_now
from retcal_assets.evaluation.evidence.replies import read_replies
from retcal_assets.evaluation.looks import Gated, take_looks
from retcal_assets.evaluation.plans.gate_request import GateRequest
from retcal_assets.evaluation.plans.planning import open_plans
from retcal_assets.evaluation.running.cells import fill, raise_failures
from retcal_assets.evaluation.running.grades import grade_cells
from retcal_assets.evaluation.tasks import screens
from retcal_assets.evaluation.tasks.pilot import lacked_room
from retcal_assets.evaluation.tasks.suite_choice import unfitted_suite
from retcal_assets.scoring.reply import has_thought
from retcal_assets.store.study import Study

FEWEST_SKILLS = 4
"""With fewer, each has enough tasks to fail alone, which a glance's share of the false fails does not cover."""


def take_a_glance(study: Study, request: GateRequest, compared: Compared) -> Gated | None:
    """None unless it ends the check."""
    # With several models, one that is sound would need the pilot all the same.
    is_one_pair = len(request.arms) == len(request.controls) == 1 and request.confirms is None
    if not request.anytime or not is_one_pair or request.redraw:
        return None
    # Whoever adds tasks of their own wants to know of those too.
    if request.screens or len(request.suites) > 1:
        return None
    (arm,), (control,) = request.arms, request.controls
    suite = (
        None
        if arm in compared.originals
        else unfitted_suite(study, control, request.suites[0], [arm], request.production)
    )
    if not suite or len(suite.quotas) < FEWEST_SKILLS:
        return None
    (plan,), new = open_plans(study.catalog(), request, [suite], compared.diffs)
    if not new:
        return take_looks(study, request, [suite], compared) if plan.glance else None

    (screen,) = screens.draw(study, suite, [int(plan.screens[0])], "gate", "gate")
    if study.wait:
        study.wait.begin(f"A glance at {suite.size} tasks", replies_left=0)
    raise_failures(fill(study, {control: [screen]}))
    grade_cells(study)
    catalog = study.catalog()
    # Only the pilot gives a model the room that it needs to think, or to answer at length.
    if any(
        has_thought(reply.text, opened=False)
        for reply in read_replies(catalog, catalog.grid[control][screen])
    ):
        return None
    failures = fill(study, {arm: [screen]})
    if failures:
        return Gated([], failures)
    grade_cells(study)
    catalog = study.catalog()
    cramped = sum(map(lacked_room, read_replies(catalog, catalog.grid[arm][screen])))
    if 3 * cramped >= suite.size or status_now(catalog, plan) != "fail":
        return None
    return take_looks(study, request, [suite], compared)
