"""The course of a gate: record the attempt, draw and run screens until the rule decides, record the verdict."""

import logging
import shlex
from collections.abc import Sequence
from dataclasses import dataclass

from pydantic import ValidationError

from retcal_assets.config import GateConfig
from retcal_assets.defs.actions import fill, materialize, store
from retcal_assets.errors import RetcalError
from retcal_assets.store.schema import Row
from retcal_assets.study import freezing
from retcal_assets.study.arms import authenticate_arm, warn_of_stray_settings
from retcal_assets.study.attempts import Attempt, GateRequest, finished_ids, open_attempts
from retcal_assets.study.catalog import Catalog
from retcal_assets.study.folder import Study
from retcal_assets.study.verdicts import History, next_look, plan_verdicts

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
    request = _request(study.catalog(), arms, against, screens, _settings(study, protocol, band), redraw)
    suite = None if screens else freezing.load_suite(study)
    for name in (*request.arms, *request.controls):
        if name in study.catalog().pinned:
            authenticate_arm(study, name)
    with study.writing() as catalog:
        attempts, changes = open_attempts(catalog, request, (suite.identity, suite.size) if suite else None)
        if changes:
            materialize(study, ["gate_verdicts"], changes)
    finished = finished_ids(catalog)
    if finished & {attempt.attempt_id for attempt in attempts}:
        hint = "" if screens else " --redraw makes a new attempt, and both stay on record."
        log.info("This gate was decided before, and its verdict stands.%s", hint)

    failures: dict[str, str] = {}
    running = [attempt for attempt in attempts if attempt.attempt_id not in finished]
    while suite and (work := next_look(study.catalog(), running)):
        seeds = sorted({int(screen) for names in work.values() for screen in names})
        store(study, "frozen_screens", lambda: freezing.plan_draw(study, suite, seeds, "gate", "gate"))  # noqa: B023
        failures |= fill(study, work)
        running = [attempt for attempt in running if not _involves(attempt, failures)]
    store(study, "gate_verdicts", lambda: plan_verdicts(study.catalog(), running))

    history = History(study.catalog())
    return Outcome([history.present(a) for a in attempts if a.attempt_id in history.results], failures)


def _involves(attempt: Attempt, failures: dict[str, str]) -> bool:
    return any(party.name in failures for party in (attempt.arm, *attempt.controls))


def _settings(study: Study, protocol: str | None, band: float | None) -> GateConfig:
    given = {name: value for name, value in (("protocol", protocol), ("band", band)) if value is not None}
    try:
        return GateConfig.model_validate(study.config.gate.model_dump() | given)
    except ValidationError as error:
        problem = error.errors()[0]
        raise RetcalError(
            f"--{problem['loc'][0]}: {problem['msg'].removeprefix('Value error, ')}."
        ) from error


def _request(
    catalog: Catalog,
    arms: Sequence[str],
    against: Sequence[str],
    screens: Sequence[str],
    settings: GateConfig,
    redraw: bool,
) -> GateRequest:
    if damage := list(catalog.lake.damage.values()):
        raise RetcalError(
            f"No gate is judged on a damaged record, which may lack a cell or an attempt. {damage[0]}"
        )
    catalog.require_arms([*arms, *against])
    warn_of_stray_settings(catalog)
    controls = list(dict.fromkeys(against)) or [catalog.require_parent(None, "--against")]
    if both := [arm for arm in arms if arm in controls]:
        raise RetcalError(f"{both[0]} cannot be its own control. Name another arm with --against.")
    if screens and redraw:
        raise RetcalError("--redraw draws fresh screens, so it does not go with --screen.")
    if not screens and (imported := [name for name in (*arms, *controls) if name not in catalog.pinned]):
        stored = [screen for name, screen in catalog.screens.items() if name in catalog.grid[imported[0]]]
        alike = [screen.screen for screen in stored if screen.kind == stored[0].kind]
        options = " ".join(f"--screen {shlex.quote(name)}" for name in alike[:8])
        raise RetcalError(
            f"Arm {imported[0]} was imported, so it cannot be run on fresh screens. To judge stored ones, add {options}"
        )
    return GateRequest(list(dict.fromkeys(arms)), controls, settings, screens, redraw)
