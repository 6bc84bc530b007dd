"""What a report is about: the study's comparisons and gates, gathered once for all sections."""

from dataclasses import dataclass
from pathlib import PurePath

from retcal_assets.calibration.comparison import describe
from retcal_assets.calibration.readout import Readout, study_readout
from retcal_assets.evaluation.curve import checkpoint_results
from retcal_assets.evaluation.evidence.pairing import Pairing, pair
from retcal_assets.evaluation.plans.plan import Attempt, Party, party
from retcal_assets.evaluation.verdicts.history import History
from retcal_assets.sharing import Redactor, redactor_for
from retcal_assets.store.catalog import Catalog
from retcal_assets.store.schema import Row

VERDICTS = ("fail", "void", "undecided", "unfinished", "pass")
Names = tuple[str, frozenset[str]]
"""Of an arm and its controls."""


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
    """The latest attempt of an arm against a set of controls, or an earlier one whose verdict still stands."""

    attempt: Attempt
    verdict: str
    """Besides a gate's own, `void` and `unfinished`."""
    against: dict[str, Row]
    """The stored result for each control. Empty while the attempt is unfinished."""
    replaced: bool
    """Whether the arm's name has since been removed, or given to other weights."""
    pairings: list[Pairing]
    result: Row | None
    """As `gate --json` prints it, less what should not be shared."""


@dataclass(frozen=True)
class Run:
    name: str
    results: list[Row]
    confirmation: Row | None


@dataclass(frozen=True)
class Evidence:
    catalog: Catalog
    readout: Readout | None
    compared: list[Compared]
    """Those of the readout first, and in each suite the lowest mean delta first."""
    history: History
    gates: list[Gate]
    """Failures first, and among equals the newest."""
    runs: list[Run]
    warnings: list[str]

    @property
    def redactor(self) -> Redactor:
        return Redactor(self.catalog.server_hosts)

    @property
    def standings(self) -> list[Gate]:
        """For each arm and set of controls, the gate at which it fares worst."""
        worst: dict[Names, Gate] = {}
        for gate in self.gates:
            worst.setdefault(_names(gate.attempt), gate)
        return list(worst.values())


def gather(catalog: Catalog) -> Evidence:
    readout, history = study_readout(catalog), History(catalog)
    compared, refusals = _compare(catalog, readout) if readout else ([], [])
    gates = [_gate(catalog, history, attempt) for attempt in _shown_attempts(history)]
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
        sorted(gates, key=lambda gate: VERDICTS.index(gate.verdict)),
        _runs(catalog, history),
        list(dict.fromkeys(warnings)),
    )


def _names(attempt: Attempt) -> Names:
    return attempt.arm.name, frozenset(control.name for control in attempt.controls)


def _shown_attempts(history: History) -> list[Attempt]:
    """The newest first. Neither a pass on other tasks nor an unfinished attempt hides a verdict that stands."""
    latest: dict[Names, Attempt] = {}
    for attempt in reversed(history.attempts):
        latest.setdefault(_names(attempt), attempt)
    shown = {attempt.attempt_id: attempt for attempt in latest.values()}
    origins = {attempt.origin for attempt in latest.values()}
    for attempt in latest.values():
        for standing in history.standing(attempt.arm):
            if standing.origin not in origins:
                shown[standing.attempt_id] = standing
    return [attempt for attempt in reversed(history.attempts) if attempt.attempt_id in shown]


def _shared(history: History, attempt: Attempt) -> Row:
    """Its names stay, since the sections look arms up by them. The page replaces their hosts."""
    result = history.present(attempt)
    explanation = result["explanation"]
    redactor = redactor_for([result])
    own_words: Row = redactor.within({key: result[key] for key in ("warnings", "differences")})
    return result | own_words | {"explanation": explanation and redactor.within(explanation)}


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
    if not result.get(key):
        return "unfinished"
    return "void" if result.get("void") else str(result[key])


def _gate(catalog: Catalog, history: History, attempt: Attempt) -> Gate:
    result = history.results.get(attempt.attempt_id, {})
    against, stored = result.get("against", {}), attempt.screens if attempt.retrospective else []

    def still_named(one: Party) -> bool:
        return one.name in catalog.grid and one.same_as(party(catalog, one.name, stored))

    replaced = not still_named(attempt.arm)
    used = catalog.screens.keys() & result.get("screens", [])
    controls = [] if replaced else [control for control in attempt.controls if still_named(control)]
    pairings = []
    for part in attempt.parts():
        screens = [catalog.screens[name] for name in part.screens if name in used]
        pairings += [pair(catalog, attempt.arm.name, control.name, screens) for control in controls]
    shown = _shared(history, attempt) if result else None
    return Gate(
        attempt, shown_verdict(result), against, replaced, [one for one in pairings if one.cells], shown
    )


def _runs(catalog: Catalog, history: History) -> list[Run]:
    """Those with two checkpoints or more that were gated against one control, the newest first."""
    latest: dict[tuple[str, str], dict[object, Attempt]] = {}
    for attempt in (each for each in reversed(history.attempts) if each.attempt_id in history.results):
        arm = catalog.pinned.get(attempt.arm.name)
        if arm and arm.files.run and arm.tree_sha256 == attempt.tree_sha256:
            role = "confirms" if attempt.confirms else (arm.arm, attempt.retrospective)
            latest.setdefault((arm.files.run, attempt.controls[0].name), {}).setdefault(role, attempt)
    runs = []
    for (folder, _), attempts in latest.items():
        gates = [_shared(history, attempt) for attempt in attempts.values()]
        gates.sort(key=lambda gate: (gate["step"], gate["retrospective"]))
        results, confirmation = checkpoint_results(gates)
        if len(results) > 1:
            runs.append(Run(PurePath(folder).name, results, confirmation))
    return runs
