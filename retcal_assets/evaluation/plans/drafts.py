"""An attempt as it is asked for: its suites and benchmarks, their terms, and the policy that holds for them."""

import logging
from collections.abc import Collection, Mapping, Sequence
from fractions import Fraction

from retcal_assets.checks.running import added_checks
from retcal_assets.errors import RetcalError
from retcal_assets.evaluation.evidence.pairing import missing_cells, pair
from retcal_assets.evaluation.plans.gate_request import GateRequest, ScreenKind, ScreensToRun
from retcal_assets.evaluation.plans.parties import evidence, party, runs_here
from retcal_assets.evaluation.plans.plan import Measure, Plan, Terms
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
from retcal_assets.evaluation.tasks.screens import scored_tasks
from retcal_assets.hashing import digest
from retcal_assets.scoring import JUDGE, PER_BYTE, UNSCORED
from retcal_assets.stats.rules import MARGIN
from retcal_assets.store.catalog import Catalog
from retcal_assets.store.records import StoredScreen
from retcal_assets.suites import Suite, built_in_skills
from retcal_assets.suites.portions import follow_up_size

log = logging.getLogger(__name__)


def benchmarks_and_policy(
    catalog: Catalog, request: GateRequest, fresh: Mapping[str, Collection[str]], warn: bool = True
) -> tuple[dict[str, list[str]], Policy]:
    """The screens of each benchmark, if the gate has more than a total, and the policy that holds for them.

    `fresh` has the skills of each suite that is drawn from.
    """
    standing, screens = standing_policy(request.settings), catalog.require_screens(request.screens)
    found = find_benchmarks(screens, request.policy.over(standing).names or None)
    for name in fresh.keys() & found.keys():
        raise RetcalError(f"A task file has the name of the suite {name}. Rename it.")

    # The first suite is the total, and goes by its own name once there are other parts.
    first = next(iter(fresh), TOTAL)
    is_mixed = len(fresh) > 1 or bool(fresh and found)
    old, new = (TOTAL, first) if is_mixed else (first, TOTAL)
    asked, standing = request.policy.renamed(old, new), standing.renamed(old, new)
    names = [*fresh, *found] if is_mixed else list(found or [TOTAL])
    here = Names(names, _skills_of(screens).union(*fresh.values()))
    policy = settled(asked, standing, here, _in_study(catalog) if standing else here)
    if is_mixed and request.confirms is not None:  # A pick is held to the usual margin on fresh tasks.
        policy = policy.with_every_for(found)
    for name in found.keys() & policy.improve:
        if UNSCORED in _scorers(catalog, found[name][0]) and not request.judge:
            raise RetcalError(f"{name} has no answers, so only a --judge can say whether it improves.")
    unused = standing.names - policy.names - asked.names - {EVERY, *found}
    if warn:
        for name in sorted(unused):
            log.warning("The policy in study.toml names %s, which is no part of this check.", name)
    has_fixed_set = any(screen.fixed for screen in screens)
    by_benchmark = len(found) > 1 or request.as_benchmarks or has_fixed_set or bool(policy)
    if not is_mixed and (not by_benchmark or list(found) == [TOTAL]):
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


def draft(
    catalog: Catalog,
    request: GateRequest,
    arm: str,
    fresh: Sequence[Suite],
    benchmarks: Mapping[str, list[str]],
    policy: Policy,
) -> Plan:
    screens, settings = list(request.screens), request.settings
    parts = {suite.name: _terms(catalog, request, arm, suite, []) for suite in fresh[1:]}
    parts |= {name: _terms(catalog, request, arm, None, own) for name, own in benchmarks.items()}

    if fresh:
        terms = _terms(catalog, request, arm, fresh[0], [])
        if parts:
            terms.evidence = digest({name: part.evidence or part.suite for name, part in parts.items()})
    else:
        terms = next(iter(parts.values()), None) or _terms(catalog, request, arm, None, screens)
    if len(parts) > 1 and not fresh:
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
        policy=policy,
        leads=fresh[0].name if fresh and parts else None,
        benchmarks=parts,
        added_checks={name: plugin.fingerprint() for name, plugin in added_checks().items()},
        confirms=request.confirms or 0,
        never=list(request.never),
        training=request.training,
        production=request.production,
        repair=request.repairs.get(arm),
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
        if JUDGE in _scorers(catalog, named[0]) and not request.judge:
            raise RetcalError(
                f"The tasks of {named[0].benchmark} are graded by a judge. Name one with `retcal check --judge`."
            )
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
        retrospective=bool(screens),
        fit=dict(fresh.fit) if fresh and fresh.fit else None,
        max_tasks=_max_tasks(request, fresh),
        follow_up_size=_follow_up_size(request, fresh),
        glance=bool(fresh and fresh.is_glance),
        draws_freely=bool(fresh and not fresh.is_pool),
        measure=_measure(_scorers(catalog, catalog.screens[screens[0]])) if screens else "score",
        judging=request.judgings.get(arm, {}).get(screens[0]) if screens else None,
    )


def _scorers(catalog: Catalog, screen: StoredScreen) -> set[str | None]:
    return {task.scorer for task in scored_tasks(catalog, screen.screen)} if screen.frozen else set()


def _measure(scorers: Collection[str | None]) -> Measure:
    if UNSCORED in scorers:
        return "prompts"
    return "text" if PER_BYTE in scorers else "score"
