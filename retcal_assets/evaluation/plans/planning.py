"""From what a user asks of the gate to the attempts that answer it: resumed, repeated or new."""

import logging
import shlex
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import count, islice

from pydantic import ValidationError

from retcal_assets.calibration.readout import gate_band, read_screens, start_screens
from retcal_assets.config import GateConfig
from retcal_assets.errors import RetcalError
from retcal_assets.evaluation.decide import verdict_now
from retcal_assets.evaluation.evidence.pairing import missing_cells, pair
from retcal_assets.evaluation.plans.plan import QUESTION, Attempt, Terms, evidence, party, runs_here
from retcal_assets.evaluation.plans.policy import (
    EVERY,
    TOTAL,
    Names,
    Policy,
    find_benchmarks,
    read_policy,
    settled,
    standing_policy,
)
from retcal_assets.evaluation.running.arms import require_weights, warn_of_stray_settings
from retcal_assets.evaluation.running.floor import require_floor
from retcal_assets.evaluation.tasks.screens import derived_seed, reserved_names
from retcal_assets.evaluation.verdicts.history import History
from retcal_assets.hashing import digest
from retcal_assets.models.packaging import Difference
from retcal_assets.stats.readout import Calibration
from retcal_assets.stats.rules import most_screens
from retcal_assets.store.catalog import Catalog
from retcal_assets.store.records import StoredScreen
from retcal_assets.suites import Suite, built_in_skills

log = logging.getLogger(__name__)

Kind = tuple[str | None, int]
Diffs = Mapping[str, dict[str, list[Difference]]]
"""By arm and control."""


@dataclass(frozen=True)
class GateRequest:
    arms: Sequence[str]
    controls: Sequence[str]
    settings: GateConfig
    screens: Sequence[str]
    redraw: bool
    suite: str | None
    share_screens: bool
    policy: Policy
    """As it was asked for. `study.toml` may add to it."""
    as_benchmarks: bool
    """Whether even a single one is judged as a benchmark, whose skills fail only on a gross loss."""
    floor: str | None
    confirms: int | None
    """0 while a pick is being chosen, and then the number of its confirmation. None where nothing is picked."""


def checked_request(
    catalog: Catalog,
    arms: Sequence[str],
    against: Sequence[str] = (),
    screens: Sequence[str] = (),
    protocol: str | None = None,
    band: float | None = None,
    redraw: bool = False,
    suite: str | None = None,
    fail_on_skill_loss: bool | None = None,
    share_screens: bool = False,
    tolerance: Sequence[str] = (),
    improve: Sequence[str] = (),
    advisory: Sequence[str] = (),
    as_benchmarks: bool = False,
    floor: str | None = None,
    pick: bool = False,
) -> GateRequest:
    asked = {"protocol": protocol, "band": band, "fail_on_skill_loss": fail_on_skill_loss}
    given = {name: value for name, value in asked.items() if value is not None}
    try:
        settings = GateConfig.model_validate(catalog.config.gate.model_dump() | given)
    except ValidationError as error:
        problem = error.errors()[0]
        raise RetcalError(
            f"--{problem['loc'][0]}: {problem['msg'].removeprefix('Value error, ')}."
        ) from error
    if damage := list(catalog.lake.damage.values()):
        raise RetcalError(
            f"No gate is judged on a damaged record, which may lack a cell or an attempt. {damage[0]}"
        )
    catalog.require_arms([*arms, *against])
    warn_of_stray_settings(catalog)
    controls = list(dict.fromkeys(against)) or [catalog.require_parent(None, "--against")]
    if both := [arm for arm in arms if arm in controls]:
        raise RetcalError(f"{both[0]} cannot be its own control. Name another arm with --against.")
    if pick:
        require_weights(catalog, [*arms, *controls])
    if floor is not None:
        require_floor(catalog, controls, floor)
    if screens and redraw and not pick:
        raise RetcalError("--redraw draws fresh screens, so it does not go with --screen or a fixed set.")
    if not screens and (imported := [name for name in (*arms, *controls) if name not in catalog.pinned]):
        options = " ".join(
            f"--screen {shlex.quote(s)}" for s in catalog.screens if s in catalog.grid[imported[0]]
        )
        raise RetcalError(
            f"Arm {imported[0]} was imported, so it cannot be run on fresh screens. To judge stored ones, add {options}"
        )
    names = [screen.screen for screen in catalog.require_screens(screens)]
    policy, arms = read_policy(tolerance, improve, advisory), list(dict.fromkeys(arms))
    return GateRequest(
        arms,
        controls,
        settings,
        names,
        redraw,
        suite,
        share_screens,
        policy,
        as_benchmarks,
        floor,
        0 if pick else None,
    )


def open_attempts(
    catalog: Catalog, request: GateRequest, fresh: Suite | None, diffs: Diffs
) -> tuple[list[Attempt], list[Attempt]]:
    """Each arm's attempt, and those of them that are new. `fresh` is the suite to draw from."""
    history = History(catalog)
    known, attempts = list(history.attempts), []
    # A skill that the pilot left out is no misspelling.
    skills = [*fresh.quotas, *(fresh.fit or {}).get("left_out", ())] if fresh else None
    benchmarks, policy = benchmarks_and_policy(catalog, request, skills)
    for arm in request.arms:
        asked = _draft(catalog, request, arm, fresh, benchmarks, policy)
        asked.differences = diffs[arm]
        series = [earlier for earlier in known if earlier.same_series(asked)]
        # Asked on its own, a checkpoint gets its latest verdict, which may be a confirmation's.
        same = [
            one for one in series if one.same_question(asked) and request.confirms in (None, one.confirms)
        ]
        latest = max(same, key=lambda earlier: (earlier.attempt, earlier.names == asked.names), default=None)
        attempt = latest and _repeated(catalog, history, request, latest.under_names(asked), asked)
        attempt = attempt or _numbered(asked, series)
        if attempt is not latest:
            known.append(attempt)
        attempts.append(attempt)
    new = known[len(history.attempts) :]
    _place(catalog, request, [attempt for attempt in new if not attempt.screens])
    return attempts, new


def _repeated(
    catalog: Catalog, history: History, request: GateRequest, earlier: Attempt, asked: Attempt
) -> Attempt | None:
    """The attempt that answers a question which was asked before. None calls for a new one on new screens."""
    result = history.outcomes.get(earlier.origin)
    # An unfinished attempt is always resumed: giving up on a bad start would be a free second roll.
    if not result and earlier.fail_on_skill_loss == asked.fail_on_skill_loss:
        return earlier
    if result and request.redraw:
        return None
    served = not asked.retrospective and any(catalog.pinned[name].files.fleeting for name in asked.names)
    if result and result.get("void"):
        return None if served else earlier
    if result and not served and _still_holds(catalog, earlier, asked, result["verdict"]):
        return earlier
    # A server is asked again, and a corrected rule judges again. Neither is a new roll of the dice.
    asked.screens = earlier.screens
    return None


def _still_holds(catalog: Catalog, earlier: Attempt, asked: Attempt, verdict: str) -> bool:
    today = {"differences": asked.differences, "fail_on_skill_loss": asked.fail_on_skill_loss}
    now = verdict_now(catalog, earlier.model_copy(update=today))
    # Where today's rule would draw more screens, a fail stands and a pass has yet to be earned.
    return now == verdict or (now is None and verdict != "pass")


def _numbered(asked: Attempt, series: Sequence[Attempt]) -> Attempt:
    asked.attempt = 1 + max((earlier.attempt for earlier in series), default=0)
    question = asked.model_dump(include={"attempt", "suite", "conditions", *QUESTION})
    if not asked.policy:
        del question["policy"]
    marks = [asked.arm.identity, sorted(control.identity for control in asked.controls)]
    asked.attempt_id = digest([question, *marks])
    return asked


def _place(catalog: Catalog, request: GateRequest, attempts: Sequence[Attempt]) -> None:
    """Name the screens that these new attempts may come to draw."""
    own = _gate_screens(catalog, attempts) if attempts else []
    for attempt in attempts:
        names = _shared_screens(attempt) if request.share_screens and not attempt.confirms else own
        attempt.screens = names[: most_screens(attempt.rule)]


def _gate_screens(catalog: Catalog, attempts: Sequence[Attempt]) -> list[str]:
    first = derived_seed(sorted({attempt.origin for attempt in attempts}))
    used = reserved_names(catalog) | catalog.screens.keys()
    free = (name for name in map(str, count(first)) if name not in used)
    return list(islice(free, max(most_screens(attempt.rule) for attempt in attempts)))


def _shared_screens(attempt: Attempt) -> list[str]:
    """The same for every arm's attempt of this number, so that the controls answer them once."""
    controls = sorted(control.identity for control in attempt.controls)
    first = derived_seed([controls, attempt.suite, attempt.conditions, attempt.attempt])
    return [str(first + index) for index in range(most_screens(attempt.rule))]


def benchmarks_and_policy(
    catalog: Catalog, request: GateRequest, fresh_skills: Collection[str] | None, warn: bool = True
) -> tuple[dict[str, list[str]], Policy]:
    """The screens of each benchmark, if the gate has more than a total, and the policy that holds for them."""
    standing, screens = standing_policy(request.settings), catalog.require_screens(request.screens)
    found = find_benchmarks(screens, request.policy.over(standing).names or None)
    here = Names(found or [TOTAL], fresh_skills or _skills_of(screens))
    policy = settled(request.policy, standing, here, _in_study(catalog) if standing else here)
    unused = standing.names - policy.names - request.policy.names - {EVERY, *found}
    for name in sorted(unused) if warn else ():
        log.warning("The policy in study.toml names %s, which is no part of this gate.", name)
    apart = len(found) > 1 or request.as_benchmarks or any(screen.fixed for screen in screens) or policy
    named = {name: [screen.screen for screen in group] for name, group in found.items()}
    return named if apart and list(found) != [TOTAL] else {}, policy


def _in_study(catalog: Catalog) -> Names:
    screens = list(catalog.screens.values())
    benchmarks = {*catalog.screens, *find_benchmarks(screens, ()), TOTAL}
    return Names(benchmarks, _skills_of(screens) | built_in_skills())


def _skills_of(screens: Sequence[StoredScreen]) -> set[str]:
    return {skill for screen in screens for skill in screen.skills or ()}


def _draft(
    catalog: Catalog,
    request: GateRequest,
    arm: str,
    fresh: Suite | None,
    benchmarks: Mapping[str, list[str]],
    policy: Policy,
) -> Attempt:
    screens, settings = list(request.screens), request.settings
    parts = {name: _terms(catalog, request, arm, None, own) for name, own in benchmarks.items()}
    terms = next(iter(parts.values()), None) or _terms(catalog, request, arm, fresh, screens)
    if len(parts) > 1:
        size = sum(part.size for part in parts.values())
        whole = {
            "suite": ", ".join(parts),
            "size": size,
            "band": str(gate_band(catalog.config, size, settings.band)),
        }
        whole |= {
            "screens": screens,
            "evidence": digest({name: part.evidence for name, part in parts.items()}),
        }
        terms = terms.model_copy(update=whole)
    return Attempt(
        **vars(terms),
        arm=party(catalog, arm, screens),
        controls=[party(catalog, name, screens) for name in request.controls],
        tree_sha256=catalog.pinned[arm].tree_sha256
        if runs_here(catalog, arm, screens) and not catalog.pinned[arm].files.server
        else None,
        protocol=settings.protocol,
        fail_on_skill_loss=settings.skills_bind,
        grading=catalog.config.grading.rule,
        screens_per_look=settings.screens_per_look,
        retrospective=fresh is None,
        policy=policy,
        benchmarks=parts,
        confirms=request.confirms or 0,
        fit=dict(fresh.fit) if fresh and fresh.fit else None,
    )


def _terms(
    catalog: Catalog, request: GateRequest, arm: str, fresh: Suite | None, screens: list[str]
) -> Terms:
    if fresh:
        kind: Kind = (fresh.identity, fresh.size)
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
    calibration = _calibration(catalog, parent, kind, request.settings.band)
    return Terms(
        suite=kind[0],
        size=kind[1],
        conditions=conditions,
        band=str(gate_band(catalog.config, kind[1], request.settings.band)),
        start_screens=start_screens(calibration),
        screens_needed=calibration.screens_needed,
        screens=screens,
        evidence=None if fresh else evidence(catalog, arm, request.controls, screens),
    )


@lru_cache(maxsize=32)
def _calibration(catalog: Catalog, parent: str, kind: Kind, band: float | None) -> Calibration:
    return read_screens(catalog, parent, catalog.calibration.get(kind, []), band=band).calibration
