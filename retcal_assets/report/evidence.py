"""What a report is about: the study's comparisons and gates, gathered once for all sections."""

from dataclasses import dataclass

from retcal_assets.store.catalog import Catalog
from retcal_assets.store.schema import Row
from retcal_assets.study.comparison import describe
from retcal_assets.study.gate.attempts import Attempt, Party, party
from retcal_assets.study.gate.history import History
from retcal_assets.study.pairing import Pairing, pair
from retcal_assets.study.readout import Readout, study_readout


@dataclass(frozen=True)
class Compared:
    """An arm against the parent, on the calibration screens of one suite and size."""

    pairing: Pairing
    result: Row
    in_readout: bool

    @property
    def arm(self) -> str:
        return self.pairing.arm

    @property
    def lost(self) -> bool:
        return self.result["within_noise"] is False and self.result["high"] < 0


@dataclass(frozen=True)
class Gate:
    """The latest attempt of an arm against a set of controls."""

    attempt: Attempt
    verdict: str
    """Besides a gate's own, `void` and `unfinished`."""
    against: dict[str, Row]
    """The stored result for each control. Empty while the attempt is unfinished."""
    replaced: bool
    """Whether the arm's name has since been removed, or given to other weights."""
    pairings: list[Pairing]


@dataclass(frozen=True)
class Evidence:
    catalog: Catalog
    readout: Readout | None
    compared: list[Compared]
    """Those of the readout first, and in each suite the lowest mean delta first."""
    history: History
    gates: list[Gate]
    """The newest first."""
    warnings: list[str]


def gather(catalog: Catalog) -> Evidence:
    readout, history = study_readout(catalog), History(catalog)
    compared, refusals = _compare(catalog, readout) if readout else ([], [])
    latest: dict[tuple[str, frozenset[str]], Attempt] = {}
    for attempt in reversed(history.attempts):
        latest.setdefault((attempt.arm.name, frozenset(c.name for c in attempt.controls)), attempt)
    warnings = [
        *catalog.lake.damage.values(),
        *(readout.warnings if readout else filter(None, [catalog.settings_notice()])),
        *refusals,
    ]
    return Evidence(
        catalog,
        readout,
        compared,
        history,
        [_gate(catalog, history, attempt) for attempt in latest.values()],
        list(dict.fromkeys(warnings)),
    )


def _compare(catalog: Catalog, readout: Readout) -> tuple[list[Compared], list[str]]:
    """A readout covers one suite, but a loss on any other must show as well."""
    kinds = {(readout.suite, readout.size): [], **catalog.calibration}
    compared, warnings = [], []
    for index, screens in enumerate(kinds.values()):
        pairings = [
            pair(catalog, arm, readout.parent, screens) for arm in catalog.arms if arm != readout.parent
        ]
        warnings += [warning for pairing in pairings for warning in pairing.warnings()]
        found = [
            Compared(pairing, describe(pairing, catalog.config.grading.rule), in_readout=index == 0)
            for pairing in pairings
            if pairing.cells
        ]
        compared += sorted(found, key=lambda one: one.result["pooled_delta"])
    return compared, warnings


def shown_verdict(result: Row, key: str = "verdict") -> str:
    """A void pass is on record as undecided, which would not say that the screens are to blame."""
    return "unfinished" if not result.get(key) else "void" if result.get("void") else result[key]


def _gate(catalog: Catalog, history: History, attempt: Attempt) -> Gate:
    result = history.results.get(attempt.attempt_id, {})
    against, stored = result.get("against", {}), attempt.screens if attempt.retrospective else []

    def still_named(one: Party) -> bool:
        return one.name in catalog.grid and one.same_as(party(catalog, one.name, stored))

    replaced = not still_named(attempt.arm)
    used = catalog.screens.keys() & result.get("screens", [])
    pairings = [
        pair(catalog, attempt.arm.name, control.name, [catalog.screens[n] for n in part.screens if n in used])
        for part in attempt.parts()
        for control in attempt.controls
        if not replaced and still_named(control)
    ]
    return Gate(attempt, shown_verdict(result), against, replaced, [one for one in pairings if one.cells])
