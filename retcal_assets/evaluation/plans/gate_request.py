"""What a gate is asked, once its arms and screens are in the study. A `CheckRequest` comes down to one."""

import shlex
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from pydantic import ValidationError

from retcal_assets.checks.probes.evidence import Training
from retcal_assets.config import GateConfig
from retcal_assets.errors import RetcalError
from retcal_assets.evaluation.plans.judging import Judging
from retcal_assets.evaluation.plans.policy import Policy, read_policy
from retcal_assets.evaluation.running.arms import require_weights, warn_of_stray_settings
from retcal_assets.evaluation.running.floor import require_floor
from retcal_assets.stats.rules import ANYTIME
from retcal_assets.store.catalog import Catalog
from retcal_assets.suites.production import Production

ScreenKind = tuple[str | None, int]
"""A suite and a size."""


class ScreensToRun(NamedTuple):
    """What the study's noise says of how many screens the `calibrated` protocol needs."""

    start: int
    needed: int | None


ReadCalibration = Callable[[Catalog, str, ScreenKind, float | None], ScreensToRun]
"""For a parent, a kind of screen and a band. The ways in supply it, so that evaluation needs no calibration."""


@dataclass(frozen=True)
class GateRequest:
    arms: Sequence[str]
    controls: Sequence[str]
    settings: GateConfig
    screens: Sequence[str]
    redraw: bool
    suites: Sequence[str | None]
    """Those to draw fresh tasks from, beside any stored `screens`. None is the study's own."""
    share_screens: bool
    policy: Policy
    """As it was asked for. `study.toml` may add to it."""
    as_benchmarks: bool
    """Whether even a single one is judged as a benchmark, whose skills fail only on a gross loss."""
    floor: str | None
    confirms: int | None
    """0 while a pick is being chosen, and then the number of its confirmation. None where nothing is picked."""
    read_calibration: ReadCalibration
    never: Sequence[str] = ()
    training: Training | None = None
    production: Production = field(default_factory=Production)
    judge: str | None = None
    judgings: Mapping[str, Mapping[str, Judging]] = field(default_factory=dict)
    """By arm and screen, once the judge has done its work."""
    repairs: Mapping[str, str] = field(default_factory=dict)
    """By arm, the command that would repair it."""

    @property
    def anytime(self) -> bool:
        return self.settings.protocol == ANYTIME


def checked_request(
    catalog: Catalog,
    read_calibration: ReadCalibration,
    *,
    arms: Sequence[str],
    against: Sequence[str] = (),
    screens: Sequence[str] = (),
    protocol: str | None = None,
    band: float | None = None,
    max_tasks: int | None = None,
    redraw: bool = False,
    suites: Sequence[str | None] = (),
    fail_on_skill_loss: bool | None = None,
    share_screens: bool = False,
    tolerance: Sequence[str] = (),
    improve: Sequence[str] = (),
    advisory: Sequence[str] = (),
    as_benchmarks: bool = False,
    floor: str | None = None,
    pick: bool = False,
    never: Sequence[str] = (),
    training: Training | None = None,
    production: Production | None = None,
    judge: str | None = None,
    repairs: Mapping[str, str] | None = None,
) -> GateRequest:
    """Refuse what cannot be answered, before any model runs. Without screens or suites, it is the study's suite."""
    suites = suites if suites or screens else [None]
    settings = _settings(
        catalog, protocol=protocol, band=band, max_tasks=max_tasks, fail_on_skill_loss=fail_on_skill_loss
    )
    if band is not None and settings.protocol == ANYTIME:
        raise RetcalError("The protocol anytime has no --band. Set its limit in points, with --tolerance.")
    if max_tasks is not None and (settings.protocol != ANYTIME or not suites):
        raise RetcalError(
            "--max-tasks limits the fresh tasks of the protocol anytime, and this check draws none."
        )
    damage = list(catalog.lake.damage.values())
    if damage:
        raise RetcalError(
            f"No gate is judged on a damaged record, which may lack a cell or an attempt. {damage[0]}"
        )
    catalog.require_arms([*arms, *against])
    warn_of_stray_settings(catalog)
    controls = list(dict.fromkeys(against)) or [catalog.require_parent(None, "--against")]
    for arm in arms:
        if arm in controls:
            raise RetcalError(f"{arm} cannot be its own control. Name another arm with --against.")
    if pick:
        require_weights(catalog, [*arms, *controls])
    if floor is not None:
        require_floor(catalog, controls, floor)
    if redraw and not suites:
        raise RetcalError(
            "--redraw draws fresh tasks, so it does not go with --screen or with task files alone."
        )
    if suites:
        _require_runnable(catalog, [*arms, *controls])
    return GateRequest(
        arms=list(dict.fromkeys(arms)),
        controls=controls,
        settings=settings,
        screens=[screen.screen for screen in catalog.require_screens(screens)],
        redraw=redraw,
        suites=suites,
        share_screens=share_screens,
        policy=read_policy(tolerance, improve, advisory),
        as_benchmarks=as_benchmarks,
        floor=floor,
        confirms=0 if pick else None,
        read_calibration=read_calibration,
        never=list(dict.fromkeys(never)),
        training=training,
        production=production or Production(),
        judge=judge,
        repairs=repairs or {},
    )


def _settings(catalog: Catalog, **asked: object) -> GateConfig:
    """Those of `study.toml`, but for what is asked."""
    given = {name: value for name, value in asked.items() if value is not None}
    try:
        return GateConfig.model_validate(catalog.config.gate.model_dump() | given)
    except ValidationError as error:
        problem = error.errors()[0]
        option = str(problem["loc"][0]).replace("_", "-")
        raise RetcalError(f"--{option}: {problem['msg'].removeprefix('Value error, ')}.") from error


def _require_runnable(catalog: Catalog, arms: Sequence[str]) -> None:
    for arm in arms:
        if arm not in catalog.pinned:
            stored = [screen for screen in catalog.screens if screen in catalog.grid[arm]]
            options = " ".join(f"--screen {shlex.quote(screen)}" for screen in stored)
            raise RetcalError(
                f"Arm {arm} was imported, so it cannot be run on fresh screens. To judge stored ones, add {options}"
            )
