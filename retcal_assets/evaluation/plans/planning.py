"""From what a user asks of the gate to the attempts that answer it: resumed, repeated or new."""

import logging
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from itertools import chain, count, islice

from retcal_assets.checks.probes.evidence import Changes
from retcal_assets.checks.running import BUILT_IN_NAMES, added_checks
from retcal_assets.errors import RetcalError
from retcal_assets.evaluation.decide import status_now
from retcal_assets.evaluation.evidence.pairing import missing_cells, pair
from retcal_assets.evaluation.plans.gate_request import GateRequest, ScreenKind, ScreensToRun
from retcal_assets.evaluation.plans.plan import QUESTION, Plan, Terms, evidence, party, runs_here
from retcal_assets.evaluation.plans.policy import (
    EVERY,
    TOTAL,
    Names,
    Policy,
    find_benchmarks,
    gate_band,
    settled,
    standing_policy,
)
from retcal_assets.evaluation.tasks.screens import derived_seed, reserved_names
from retcal_assets.evaluation.verdicts.history import History
from retcal_assets.hashing import digest
from retcal_assets.models.packaging import Difference
from retcal_assets.stats.rules import MARGIN
from retcal_assets.store.catalog import Catalog
from retcal_assets.store.records import StoredScreen
from retcal_assets.suites import Suite, built_in_skills
from retcal_assets.suites.portions import follow_up_size

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Diffs:
    """What an arm's files show, by control."""

    differences: dict[str, list[Difference]]
    changes: dict[str, Changes]


def open_plans(
    catalog: Catalog, request: GateRequest, fresh: Suite | None, diffs: Mapping[str, Diffs]
) -> tuple[list[Plan], list[Plan]]:
    """Each arm's attempt, and those of them that are new. `fresh` is the suite to draw from.

    With neither that nor stored screens, the attempts are on the files alone.
    """
    history = History(catalog)
    known, plans = list(history.plans), []
    # A skill that the pilot left out is no misspelling.
    skills = [*fresh.quotas, *(fresh.fit or {}).get("left_out", ())] if fresh else None
    on_files_alone = not fresh and not request.screens
    benchmarks, policy = ({}, Policy()) if on_files_alone else benchmarks_and_policy(catalog, request, skills)
    for arm in request.arms:
        asked = _draft(catalog, request, arm, fresh, benchmarks, policy)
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
    for name in ("policy", "never", "training"):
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


def benchmarks_and_policy(
    catalog: Catalog, request: GateRequest, fresh_skills: Collection[str] | None, warn: bool = True
) -> tuple[dict[str, list[str]], Policy]:
    """The screens of each benchmark, if the gate has more than a total, and the policy that holds for them."""
    standing, screens = standing_policy(request.settings), catalog.require_screens(request.screens)
    found = find_benchmarks(screens, request.policy.over(standing).names or None)
    here = Names(found or [TOTAL], fresh_skills or _skills_of(screens))
    policy = settled(request.policy, standing, here, _in_study(catalog) if standing else here)
    unused = standing.names - policy.names - request.policy.names - {EVERY, *found}
    if warn:
        for name in sorted(unused):
            log.warning("The policy in study.toml names %s, which is no part of this gate.", name)
    has_fixed_set = any(screen.fixed for screen in screens)
    by_benchmark = len(found) > 1 or request.as_benchmarks or has_fixed_set or bool(policy)
    if not by_benchmark or list(found) == [TOTAL]:
        return {}, policy
    benchmarks = {}
    for name, group in found.items():
        benchmarks[name] = [screen.screen for screen in group]
    return benchmarks, policy


def _in_study(catalog: Catalog) -> Names:
    screens = list(catalog.screens.values())
    benchmarks = {*catalog.screens, *find_benchmarks(screens, ()), TOTAL}
    return Names(benchmarks, _skills_of(screens) | built_in_skills())


def _skills_of(screens: Sequence[StoredScreen]) -> set[str]:
    skills: set[str] = set()
    for screen in screens:
        skills.update(screen.skills or ())
    return skills


def _draft(
    catalog: Catalog,
    request: GateRequest,
    arm: str,
    fresh: Suite | None,
    benchmarks: Mapping[str, list[str]],
    policy: Policy,
) -> Plan:
    screens, settings = list(request.screens), request.settings
    parts = {name: _terms(catalog, request, arm, None, own) for name, own in benchmarks.items()}
    terms = next(iter(parts.values()), None) or _terms(catalog, request, arm, fresh, screens)
    if len(parts) > 1:
        size = sum(part.size for part in parts.values())
        whole = {
            "suite": ", ".join(parts),
            "size": size,
            "band": _band(catalog, request, size),
        }
        whole |= {
            "screens": screens,
            "evidence": digest({name: part.evidence for name, part in parts.items()}),
        }
        terms = terms.model_copy(update=whole)
    has_files = runs_here(catalog, arm, screens) and not catalog.pinned[arm].files.server
    return Plan(
        **vars(terms),
        arm=party(catalog, arm, screens),
        controls=[party(catalog, name, screens) for name in request.controls],
        tree_sha256=catalog.pinned[arm].tree_sha256 if has_files else None,
        protocol=settings.protocol,
        fail_on_skill_loss=settings.skills_bind,
        grading=catalog.config.grading.rule,
        screens_per_look=settings.screens_per_look,
        retrospective=bool(screens),
        policy=policy,
        benchmarks=parts,
        added_checks={name: plugin.fingerprint() for name, plugin in added_checks().items()},
        confirms=request.confirms or 0,
        fit=dict(fresh.fit) if fresh and fresh.fit else None,
        max_tasks=_max_tasks(request, fresh),
        follow_up_size=_follow_up_size(request, fresh),
        glance=bool(fresh and fresh.is_glance),
        never=list(request.never),
        training=request.training,
        draws_freely=bool(fresh and not fresh.is_pool),
    )


def _max_tasks(request: GateRequest, fresh: Suite | None) -> int:
    """One screen is always asked."""
    if not request.anytime or not fresh:
        return 0
    return fresh.size if fresh.is_glance else max(request.settings.max_tasks, fresh.size)


def _follow_up_size(request: GateRequest, fresh: Suite | None) -> int:
    """A pool has none, since one skill could use up the tasks that later screens need."""
    if not request.anytime or not fresh or fresh.is_pool or fresh.is_glance:
        return 0
    return follow_up_size(len(fresh.quotas))


def _band(catalog: Catalog, request: GateRequest, size: int) -> str:
    if request.anytime:
        return str(Fraction(MARGIN * size, 100))
    return str(gate_band(catalog.config, size, request.settings.band))


def _terms(
    catalog: Catalog, request: GateRequest, arm: str, fresh: Suite | None, screens: list[str]
) -> Terms:
    if fresh or not screens:
        kind: ScreenKind = (fresh.identity, fresh.size) if fresh else (None, 0)
        conditions = catalog.setup.conditions
    else:
        named = catalog.require_screens(screens)
        for control in request.controls:
            pairing = pair(catalog, arm, control, named)
            if pairing.refusals:
                raise RetcalError(pairing.refusals[0])
            if pairing.missing:
                raise RetcalError(
                    f"Every named screen counts, but {'; '.join(missing_cells(pairing.missing))}. "
                    + (catalog.settings_notice() or "Run or import what is missing, or name other screens.")
                )
        kind, conditions = named[0].kind, catalog.grid[arm][screens[0]].conditions
    parent = catalog.config.parent if catalog.config.parent in catalog.grid else request.controls[0]
    to_run = ScreensToRun(1, None)
    if not request.anytime:
        to_run = request.read_calibration(catalog, parent, kind, request.settings.band)
    return Terms(
        suite=kind[0],
        size=kind[1],
        conditions=conditions,
        band=_band(catalog, request, kind[1]),
        start_screens=to_run.start,
        screens_needed=to_run.needed,
        screens=screens,
        evidence=evidence(catalog, arm, request.controls, screens) if screens else None,
    )
