"""One arm against another, on the calibration's screens or on those of its last gate."""

from collections.abc import Sequence
from typing import NamedTuple

from retcal_assets.errors import RetcalError
from retcal_assets.evaluation.evidence.comparison import PairFigures, describe, empty_counts
from retcal_assets.evaluation.evidence.pairing import Pairing, choose_screens, missing_notices, pair
from retcal_assets.evaluation.verdicts.history import History
from retcal_assets.names import counted, listing
from retcal_assets.store.catalog import Catalog


class ArmComparison(PairFigures, frozen=True):
    """`compare --json` prints it."""

    arm: str
    against: str
    summary: str
    warnings: list[str]


class _LastGate(NamedTuple):
    control: str
    screens: list[str]


def compare_arms(catalog: Catalog, arm: str, against: str | None, named: Sequence[str] = ()) -> ArmComparison:
    catalog.require_arms([arm])
    control = catalog.require_parent(against or _usual_control(catalog, arm), "--against")
    if arm == control:
        raise RetcalError(f"{arm} would be compared with itself. Name another arm with --against.")
    screens, notices = choose_screens(catalog, control, [arm], named)
    pairing = pair(catalog, arm, control, screens)
    if not pairing.cells and not named:
        pairing, notices = _on_last_gate(catalog, arm, control) or (pairing, notices)
    if not pairing.cells:
        raise RetcalError(_why_no_cells(pairing, named))
    figures = describe(pairing, catalog.config.grading.rule)
    return ArmComparison(
        **dict(figures) | {"empty_replies": empty_counts(pairing)},
        arm=arm,
        against=control,
        summary=_summary(arm, control, figures),
        warnings=[*notices, *missing_notices(pairing.missing), *pairing.warnings()],
    )


def _usual_control(catalog: Catalog, arm: str) -> str | None:
    """An arm that was only checked may have had another parent than the study's."""
    if not catalog.gated_only(arm) and catalog.config.parent in catalog.grid:
        return None
    gate = _last_gate(catalog, arm, None)
    return gate.control if gate else None


def _on_last_gate(catalog: Catalog, arm: str, control: str) -> tuple[Pairing, list[str]] | None:
    """On its first benchmark, with a notice of any others."""
    gate = _last_gate(catalog, arm, control)
    if not gate:
        return None
    used = catalog.require_screens(gate.screens)
    pairing = pair(catalog, arm, control, [screen for screen in used if screen.kind == used[0].kind])
    others = [screen.screen for screen in used if screen.kind != used[0].kind]
    notice = f"Other benchmarks of its gate are left out: {listing(others)}. Choose one with --screen."
    return pairing, [notice] if others else []


def _last_gate(catalog: Catalog, arm: str, control: str | None) -> _LastGate | None:
    history = History(catalog)
    for plan in reversed(history.plans):
        if plan.arm.name != arm or plan.attempt_id not in history.records:
            continue
        for name, outcome in history.records[plan.attempt_id].against.items():
            screens = [screen for screen in outcome.screens if screen in catalog.screens]
            if control in (None, name) and name in catalog.grid and screens:
                return _LastGate(name, screens)
    return None


def _why_no_cells(pairing: Pairing, named: Sequence[str]) -> str:
    if pairing.refusals:
        return pairing.refusals[0]
    catalog, arm, control = pairing.catalog, pairing.arm, pairing.control
    has = "; ".join(f"{name} has {listing(catalog.grid[name])}" for name in (arm, control))
    advice = catalog.settings_notice() or "Run or import the missing cells, or choose screens with --screen."
    kind = "named" if named else "calibration"
    return f"{arm} and {control} have no graded {kind} screen in common ({has}). {advice}"


def _summary(arm: str, control: str, figures: PairFigures) -> str:
    gap = (
        f"{arm} scores {figures.pooled_delta:+.2f} of {figures.screen_size} tasks per screen "
        f"against {control} over {counted(len(figures.screens), 'screen')}"
    )
    if figures.low is None or figures.high is None:
        return f"{gap}. There is no interval: {figures.unavailable['low']}."
    finding = "a real loss" if figures.high < 0 else "a real gain"
    if figures.within_noise:
        finding = "within noise"
    alerts = f" It lost significantly on {listing(figures.skill_alerts)}." if figures.skill_alerts else ""
    return f"{gap} (95% interval {figures.low:+.2f} to {figures.high:+.2f}): {finding}.{alerts}"
