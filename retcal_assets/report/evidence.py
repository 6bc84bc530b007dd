"""What a report is about: the study's comparisons and gates, gathered once for all sections."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import PurePath

from retcal_assets.calibration.readout import Readout, study_readout
from retcal_assets.evaluation.curve import Curve
from retcal_assets.evaluation.evidence.comparison import PairFigures, describe
from retcal_assets.evaluation.evidence.pairing import Pairing, pair
from retcal_assets.evaluation.plans.parties import Party, party
from retcal_assets.evaluation.plans.plan import Plan
from retcal_assets.evaluation.verdicts.history import History
from retcal_assets.evaluation.verdicts.record import Example, Record
from retcal_assets.evaluation.verdicts.verdict import Verdict
from retcal_assets.repair.result import Repair, recorded
from retcal_assets.report.masking import masked_copy
from retcal_assets.sharing import Redactor
from retcal_assets.store.catalog import Catalog

VERDICTS = ("fail", "void", "undecided", "unfinished", "pass")
Names = tuple[str, frozenset[str]]
"""Of an arm and its controls."""


@dataclass(frozen=True)
class Compared:
    """An arm against the parent, on the calibration screens of one suite and size."""

    pairing: Pairing
    figures: PairFigures
    in_readout: bool

    @property
    def arm(self) -> str:
        return self.pairing.arm

    @property
    def lost(self) -> bool:
        return self.figures.high is not None and self.figures.high < 0


@dataclass(frozen=True)
class Gate:
    """The latest attempt of an arm against a set of controls, or an earlier one whose verdict still stands."""

    plan: Plan
    verdict: str
    """Besides a gate's own, `void` and `unfinished`."""
    replaced: bool
    """Whether the arm's name has since been removed, or given to other weights."""
    pairings: list[Pairing]
    result: Verdict | None
    """Less what should not be shared. None while the attempt is unfinished."""
    repair: Repair | None = None
    """The one that wrote the copy which this attempt confirmed."""
    repaired_as: str | None = None
    """The name of a copy that a repair wrote of these weights."""

    @property
    def is_a_passing_copy(self) -> bool:
        return self.repair is not None and self.verdict == "pass"


@dataclass(frozen=True)
class Run:
    name: str
    curve: Curve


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
    repairs: list[Repair]
    """The newest first, less what should not be shared."""
    warnings: list[str]

    @property
    def redactor(self) -> Redactor:
        return Redactor(self.catalog.server_hosts, self.history.never)

    @property
    def standings(self) -> list[Gate]:
        """For each arm and set of controls, the gate at which it fares worst."""
        worst: dict[Names, Gate] = {}
        for gate in self.gates:
            worst.setdefault(_names(gate.plan), gate)
        return list(worst.values())


def gather(catalog: Catalog, history: History) -> Evidence:
    # The logs that a check imports are no calibration, unless a benchmark was run more than once.
    is_calibrated = not history.plans or any(len(screens) > 1 for screens in catalog.calibration.values())
    readout = study_readout(catalog) if is_calibrated or _has_unchecked_screens(catalog, history) else None
    repairs = recorded(catalog)[::-1]
    redactor = Redactor(catalog.server_hosts, history.never)
    compared, refusals = _compare(catalog, readout) if readout else ([], [])
    shown = [plan for plan in _shown_attempts(history) if not _was_only_tried(plan, repairs)]
    repairs = [masked_copy(repair, redactor) for repair in repairs]
    gates = [_with_repairs(_gate(catalog, history, plan), repairs) for plan in shown]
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
        repairs,
        list(dict.fromkeys(warnings)),
    )


def _has_unchecked_screens(catalog: Catalog, history: History) -> bool:
    checked = set(history.uses())
    return any(screens[0].screen not in checked for screens in catalog.calibration.values())


def _was_only_tried(plan: Plan, repairs: Sequence[Repair]) -> bool:
    """Of a repair's copies, only the confirmation of one that was written gets a card. Its table has the rest."""
    name = plan.arm.name
    own = [one for one in repairs if name != one.model and any(trial.arm == name for trial in one.trials)]
    is_written = any(one.fixed and one.confirmation and one.confirmation.arm == name for one in own)
    return bool(own) and not (is_written and plan.confirms)


def _with_repairs(gate: Gate, repairs: Sequence[Repair]) -> Gate:
    plan = gate.plan
    for repair in repairs:
        if not repair.fixed or not repair.confirmation:
            continue
        if plan.confirms and plan.arm.name == repair.confirmation.arm:
            return replace(gate, repair=repair)
        if plan.arm.name == repair.model and plan.tree_sha256 == repair.sha256.get("model"):
            return replace(gate, repaired_as=PurePath(repair.fixed).name)
    return gate


def _names(plan: Plan) -> Names:
    return plan.arm.name, frozenset(control.name for control in plan.controls)


def _shown_attempts(history: History) -> list[Plan]:
    """The newest first. Neither a pass on other tasks nor an unfinished attempt hides a verdict that stands."""
    latest: dict[Names, Plan] = {}
    for plan in reversed(history.plans):
        latest.setdefault(_names(plan), plan)
    shown = {plan.attempt_id: plan for plan in latest.values()}
    origins = {plan.origin for plan in latest.values()}
    for plan in latest.values():
        for standing in history.standing(plan.arm):
            if standing.origin not in origins:
                shown[standing.attempt_id] = standing
    return [plan for plan in reversed(history.plans) if plan.attempt_id in shown]


def _shared(history: History, plan: Plan) -> Verdict:
    """Its names stay, since the sections look arms up by them. The page replaces their hosts."""
    verdict = history.verdict(plan)
    redactor = Redactor(verdict.servers, history.never)
    explanation = verdict.explanation
    return verdict.model_copy(
        update={
            "warnings": [redactor.sentence(warning) for warning in verdict.warnings],
            "differences": [masked_copy(difference, redactor) for difference in verdict.differences],
            "most_changed": [
                Example(**redactor.within(one.model_dump(), quoted=True)) for one in verdict.most_changed
            ],
            "system": verdict.system and redactor.quoted(verdict.system),
            "explanation": masked_copy(explanation, redactor) if explanation else None,
        }
    )


def _compare(catalog: Catalog, readout: Readout) -> tuple[list[Compared], list[str]]:
    """A readout covers one suite, but a loss on any other must show as well."""
    kinds = {(readout.suite, readout.size): [], **catalog.calibration}
    compared, warnings = [], []
    for index, screens in enumerate(kinds.values()):
        pairings = [
            pair(catalog, arm, readout.parent, screens) for arm in catalog.arms if arm != readout.parent
        ]
        for pairing in pairings:
            warnings += pairing.warnings()
        found = [
            Compared(pairing, describe(pairing, catalog.config.grading.rule), in_readout=index == 0)
            for pairing in pairings
            if pairing.cells
        ]
        compared += sorted(found, key=lambda one: one.figures.share)
    return compared, warnings


def shown_verdict(record: Record | None, control: str | None = None) -> str:
    """A void pass is on record as undecided, which would not say that the screens are to blame."""
    if not record:
        return "unfinished"
    if record.void:
        return "void"
    return record.against[control].verdict if control else record.verdict


def _gate(catalog: Catalog, history: History, plan: Plan) -> Gate:
    record = history.records.get(plan.attempt_id)
    stored = plan.stored_screens

    def still_named(one: Party) -> bool:
        return one.name in catalog.grid and one.same_as(party(catalog, one.name, stored))

    replaced = not still_named(plan.arm)
    used = catalog.screens_among(record.screens if record else [])
    controls = [] if replaced else [control for control in plan.controls if still_named(control)]
    pairings = []
    for part in plan.parts():
        if part.measure != "score":
            continue
        screens = [catalog.screens[name] for name in part.screens_among(used)]
        pairings += [pair(catalog, plan.arm.name, control.name, screens) for control in controls]
    return Gate(
        plan=plan,
        verdict=shown_verdict(record),
        replaced=replaced,
        pairings=[pairing for pairing in pairings if pairing.cells],
        result=_shared(history, plan) if record else None,
    )


def _runs(catalog: Catalog, history: History) -> list[Run]:
    """Those with two checkpoints or more that were gated against one control, the newest first."""
    latest: dict[tuple[str, str], dict[object, Plan]] = {}
    for plan in reversed(history.plans):
        arm = catalog.pinned.get(plan.arm.name)
        if (
            plan.attempt_id in history.records
            and arm
            and arm.files.run
            and arm.tree_sha256 == plan.tree_sha256
        ):
            role = "confirms" if plan.confirms else (arm.arm, plan.retrospective)
            of_run = latest.setdefault((arm.files.run, plan.controls[0].name), {})
            of_run.setdefault(role, plan)
    runs = []
    for (folder, _), plans in latest.items():
        verdicts = [_shared(history, plan) for plan in plans.values()]
        verdicts.sort(key=lambda verdict: (verdict.step or 0, verdict.retrospective))
        curve = Curve.of(verdicts)
        passing = {checkpoint.arm for checkpoint in curve.checkpoints if checkpoint.verdict == "pass"}
        confirmation = curve.confirmation
        # A pick that has failed since it was confirmed is no pick.
        if confirmation and confirmation.verdict == "pass" and confirmation.arm not in passing:
            curve = Curve(curve.checkpoints, None)
        if len(curve.checkpoints) > 1:
            runs.append(Run(PurePath(folder).name, curve))
    return runs
