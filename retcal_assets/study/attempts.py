"""The record of gate attempts: what is fixed before any model runs, and which attempts belong together."""

from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from itertools import count, islice
from statistics import median

from pydantic import BaseModel

from retcal_assets.config import GateConfig, GradingRule
from retcal_assets.errors import RetcalError
from retcal_assets.hashing import digest
from retcal_assets.names import listing
from retcal_assets.stats.gate import Rule, most_screens
from retcal_assets.store import lake_tables as tables
from retcal_assets.store.lake import Changes
from retcal_assets.study.catalog import Catalog
from retcal_assets.study.comparison import why_unpaired
from retcal_assets.study.freezing import reserved_names
from retcal_assets.study.pairing import one_kind, pair
from retcal_assets.study.readout import gate_band, read_screens, start_screens
from retcal_assets.study.records import Cell

_FIRST_GATE_SEED = 10**9
_QUESTION = ("protocol", "band", "fail_on_skill_loss", "grading", "retrospective", "evidence")
Kind = tuple[str | None, int]


@dataclass(frozen=True)
class GateRequest:
    arms: Sequence[str]
    controls: Sequence[str]
    settings: GateConfig
    screens: Sequence[str] = ()
    redraw: bool = False


class Party(BaseModel):
    """An arm in an attempt. Its marks say what it is, whatever it is called."""

    name: str
    marks: list[str]

    def same_as(self, other: "Party") -> bool:
        # An imported arm is known by its cells, and may have gained some since.
        ours, theirs = set(self.marks), set(other.marks)
        return ours <= theirs or theirs <= ours


class Attempt(BaseModel):
    """Stored as JSON, and so part of the study's format."""

    attempt_id: str = ""
    attempt: int = 0
    arm: Party
    controls: list[Party]
    tree_sha256: str | None
    suite: str | None
    size: int
    conditions: str
    protocol: str
    band: str
    fail_on_skill_loss: bool
    grading: GradingRule
    start_screens: int
    screens_needed: int | None
    screens_per_look: int
    retrospective: bool
    screens: list[str]
    """The stored screens to judge, or every screen that the protocol may come to draw."""
    evidence: str | None
    """For stored screens, a hash of the cells."""

    @property
    def rule(self) -> Rule:
        return Rule(
            self.protocol,
            Fraction(self.band),
            self.start_screens,
            self.screens_needed,
            self.screens_per_look,
            self.fail_on_skill_loss,
        )

    def same_series(self, other: "Attempt") -> bool:
        """Same arm, controls, suite and settings: the two are numbered and shown together."""
        return (
            (self.suite, self.size, self.conditions) == (other.suite, other.size, other.conditions)
            and self.arm.same_as(other.arm)
            and self.same_controls(other)
        )

    def related(self, other: "Attempt") -> bool:
        """The same arm, the same weights at another precision, or other results under the same name."""
        same_weights = self.tree_sha256 is not None and self.tree_sha256 == other.tree_sha256
        return same_weights or self.arm.same_as(other.arm) or self.arm.name == other.arm.name

    def same_controls(self, other: "Attempt") -> bool:
        return all(
            all(any(control.same_as(candidate) for candidate in theirs) for control in ours)
            for ours, theirs in ((self.controls, other.controls), (other.controls, self.controls))
        )

    def same_question(self, other: "Attempt") -> bool:
        return self.same_series(other) and all(getattr(self, f) == getattr(other, f) for f in _QUESTION)


def stored_attempts(catalog: Catalog) -> list[Attempt]:
    return [Attempt.model_validate_json(row["plan"]) for row in catalog.rows(tables.ATTEMPTS)]


def finished_ids(catalog: Catalog) -> set[str]:
    return {row["attempt_id"] for row in catalog.rows(tables.VERDICTS)}


def open_attempts(
    catalog: Catalog, request: GateRequest, fresh: Kind | None
) -> tuple[list[Attempt], Changes]:
    """For each arm, the attempt to resume or repeat, else a new one. `fresh` is the kind of screen to draw.

    The attempts come back under the names that the request uses.
    """
    history, finished = stored_attempts(catalog), finished_ids(catalog)
    attempts, new = [], list[Attempt]()
    for arm in request.arms:
        asked = _draft(catalog, request, arm, fresh)
        latest = next((earlier for earlier in reversed(history) if earlier.same_question(asked)), None)
        # An unfinished attempt is always resumed: giving up on a bad start would be a free second roll.
        if latest and not (request.redraw and latest.attempt_id in finished):
            attempts.append((latest, asked))
            continue
        asked.attempt = 1 + max(
            (earlier.attempt for earlier in history if earlier.same_series(asked)), default=0
        )
        question = asked.model_dump(include={"attempt", "suite", "conditions", *_QUESTION})
        asked.attempt_id = digest([question, asked.arm.marks, sorted(c.marks for c in asked.controls)])
        history.append(asked)
        new.append(asked)
        attempts.append((asked, asked))
    if fresh and new:
        names = _gate_screens(catalog, new)
        for attempt in new:
            attempt.screens = names[: most_screens(attempt.rule)]
    changes = Changes()
    changes.add(tables.ATTEMPTS, [{"attempt_id": a.attempt_id, "plan": a.model_dump_json()} for a in new])
    renamed = [
        attempt.model_copy(update={"arm": asked.arm, "controls": asked.controls})
        for attempt, asked in attempts
    ]
    return renamed, changes


def _gate_screens(catalog: Catalog, attempts: Sequence[Attempt]) -> list[str]:
    # Seeds follow from the attempts, so that asking in a new study folder does not roll the dice again.
    first = _FIRST_GATE_SEED + int(digest(sorted(a.attempt_id for a in attempts)), 16) % _FIRST_GATE_SEED
    used = reserved_names(catalog) | catalog.screens.keys()
    free = (name for name in map(str, count(first)) if name not in used)
    return list(islice(free, max(most_screens(attempt.rule) for attempt in attempts)))


def _draft(catalog: Catalog, request: GateRequest, arm: str, fresh: Kind | None) -> Attempt:
    screens: list[str] = []
    if fresh:
        kind, conditions = fresh, catalog.setup.conditions
    else:
        named = one_kind(catalog.require_screens(request.screens))
        pairings = [pair(catalog, arm, control, named) for control in request.controls]
        for pairing in pairings:
            if pairing.refusals or not pairing.cells:
                raise RetcalError(why_unpaired(catalog, pairing, "named"))
        screens = [screen.screen for screen in named]
        kind, conditions = named[0].kind, pairings[0].cells[0][1].conditions
    settings = request.settings
    parent = catalog.config.parent if catalog.config.parent in catalog.grid else request.controls[0]
    same_kind = [s for s in catalog.screens.values() if s.role == "calibration" and s.kind == kind]
    calibration = read_screens(catalog, parent, same_kind, band=settings.band).calibration
    party = _party(catalog, arm, screens)
    return Attempt(
        arm=party,
        controls=[_party(catalog, name, screens) for name in request.controls],
        tree_sha256=catalog.pinned[arm].tree_sha256 if _runs_here(catalog, arm, screens) else None,
        suite=kind[0],
        size=kind[1],
        conditions=conditions,
        protocol=settings.protocol,
        band=str(gate_band(catalog.config, kind[1], settings.band)),
        fail_on_skill_loss=settings.fail_on_skill_loss,
        grading=catalog.config.grading.rule,
        start_screens=start_screens(calibration),
        screens_needed=calibration.screens_needed,
        screens_per_look=screens_per_look(catalog) if fresh else settings.screens_per_look or 1,
        retrospective=fresh is None,
        screens=screens,
        evidence=None if fresh else _evidence(catalog, arm, request.controls, screens),
    )


def screens_per_look(catalog: Catalog) -> int:
    """Two where loading a model takes longer than answering a screen, since each look loads it again."""
    if chosen := catalog.config.gate.screens_per_look:
        return chosen
    cells = [cell for _, cell in catalog.cells()]
    loads = [cell.load_seconds for cell in cells if cell.load_seconds]
    runs = [cell.generate_seconds for cell in cells if cell.generate_seconds]
    return 2 if loads and runs and median(loads) > median(runs) else 1


def _runs_here(catalog: Catalog, arm: str, screens: Sequence[str]) -> bool:
    cells = catalog.grid[arm]
    return arm in catalog.pinned and all(cells[name].authenticated for name in screens if name in cells)


def _party(catalog: Catalog, arm: str, screens: Sequence[str]) -> Party:
    if _runs_here(catalog, arm, screens):
        return Party(name=arm, marks=[catalog.setup.identity(catalog.pinned[arm])])
    cells = catalog.grid[arm].values()
    totals = {digest([cell.screen, cell.correct("strict")])[:16] for cell in cells}
    grades = {digest(cell.grading.strict)[:16] for cell in cells if cell.grading}
    return Party(name=arm, marks=sorted(totals | grades))


def _evidence(catalog: Catalog, arm: str, controls: Sequence[str], screens: Sequence[str]) -> str:
    """A hash of everything that a verdict on these stored screens rests on."""

    def results(cell: Cell | None) -> object:
        grades = cell and cell.grading and [cell.grading.strict, cell.grading.lenient]
        return cell and [cell.total_correct, grades, cell.text_sha256, cell.identity]

    ours, *theirs = (
        digest([results(catalog.grid[name].get(s)) for s in screens]) for name in (arm, *controls)
    )
    return digest([[[name, catalog.screens[name].skills] for name in screens], ours, sorted(theirs)])


def require_unchanged(catalog: Catalog, attempt: Attempt) -> None:
    """Cells are found by name, and another command may have given a name to something else by now."""
    parties = [attempt.arm, *attempt.controls]
    arm, *controls = names = [party.name for party in parties]
    if not set(names) <= catalog.grid.keys():
        unchanged = False
    elif attempt.retrospective:
        unchanged = attempt.evidence == _evidence(catalog, arm, controls, attempt.screens)
    else:
        unchanged = attempt.conditions == catalog.setup.conditions and all(
            party == _party(catalog, party.name, []) for party in parties
        )
    if not unchanged:
        raise RetcalError(
            f"One of {listing(names)} was removed or replaced during the gate, so it has no verdict."
        )
