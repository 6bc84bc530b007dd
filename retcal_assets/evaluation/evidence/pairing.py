"""Deciding which cells may be compared, and pairing them task by task."""

import json
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property

from retcal_assets.checks.replies import Exchange, Place
from retcal_assets.config import GradingRule
from retcal_assets.engines.protocol import OWN_SAMPLING, SERVED
from retcal_assets.errors import RetcalError
from retcal_assets.evaluation.evidence.conflicts import conflict, identical_notice
from retcal_assets.evaluation.evidence.differences import CellPair, paired, repeated_tasks, task_by_task
from retcal_assets.evaluation.evidence.replies import read_exchanges
from retcal_assets.hashing import canonical_json
from retcal_assets.names import listing
from retcal_assets.stats.pairs import PairedScreen
from retcal_assets.store.catalog import Catalog
from retcal_assets.store.records import Cell, StoredScreen
from retcal_assets.suites.hashes import MARKER
from retcal_assets.suites.portions import is_follow_up


@dataclass
class Pairing:
    catalog: Catalog
    arm: str
    control: str
    cells: list[CellPair] = field(default_factory=list)
    missing: list[tuple[str, str]] = field(default_factory=list)
    """The arm and screen of each cell that is absent or ungraded."""
    refusals: list[str] = field(default_factory=list)
    unmarked: set[Place] = field(default_factory=set)
    """Tasks that a judge gave no mark. They count for neither arm."""

    def screens(self, rule: GradingRule, without: Collection[Place] = ()) -> list[PairedScreen]:
        """Those that a total rests on. Follow-ups would tilt it towards the skills that were in doubt."""
        whole = [cells for cells in self.cells if not is_follow_up(cells[0].suite)]
        if without or self.repeats or self.unmarked:
            return task_by_task(whole, rule, self.repeats, {*without, *self.unmarked})
        return [paired(*cells, rule) for cells in whole]

    def follow_ups(self, rule: GradingRule) -> list[PairedScreen]:
        return [paired(*cells, rule) for cells in self.cells if is_follow_up(cells[0].suite)]

    @cached_property
    def repeats(self) -> dict[Place, Place]:
        graded = tuple(screen.screen for screen, a, b in self.cells if a.grading and b.grading)
        return repeated_tasks(self.catalog, graded)

    @property
    def may_repeat_unseen(self) -> bool:
        """Whether screens have the same task ids, and no prompts to tell if the tasks are the same."""
        screens = [screen for screen, _, _ in self.cells if screen.ids_sha256 and not screen.frozen]
        alike = len({screen.ids_sha256 for screen in screens}) < len(screens)
        return alike and any(screen.screen not in self.catalog.prompt_keys for screen in screens)

    @cached_property
    def replies(self) -> dict[Place, tuple[str, str]]:
        """What the arm and the control wrote, where both are known."""
        found: dict[Place, tuple[str, str]] = {}
        for screen, *cells in self.cells:
            if all(cell.detail == "completions" for cell in cells):
                columns = (self.catalog.first_replies(cell)["completion"].fill_null("") for cell in cells)
                texts = zip(*columns, strict=True)
                found |= {(screen.screen, index): both for index, both in enumerate(texts)}
        return found

    @cached_property
    def exchanges(self) -> list[Exchange]:
        """The two arms' replies to each task, once, where both are known."""
        found: list[Exchange] = []
        for cells in self.cells:
            found += read_exchanges(self.catalog, cells)
        left_out = self.repeats.keys() | self.unmarked
        return [exchange for exchange in found if exchange.place not in left_out]

    def empty_replies(self) -> tuple[set[Place], set[Place]]:
        """The arm's and the control's. A prefill alone is no reply."""
        ours, theirs = set[Place](), set[Place]()
        for place, (our_reply, their_reply) in self.replies.items():
            if our_reply.strip() in ("", MARKER):
                ours.add(place)
            if their_reply.strip() in ("", MARKER):
                theirs.add(place)
        return ours, theirs

    @property
    def authenticated(self) -> bool:
        return all(ours.authenticated and theirs.authenticated for _, ours, theirs in self.cells)

    @property
    def ran_here(self) -> bool:
        return all(ours.ran_here and theirs.ran_here for _, ours, theirs in self.cells)

    @property
    def engines(self) -> dict[str, str]:
        """By arm, where both were run here."""
        if not self.cells or not self.ran_here:
            return {}
        _, ours, theirs = self.cells[0]
        return {
            self.arm: json.loads(ours.conditions)["engine"],
            self.control: json.loads(theirs.conditions)["engine"],
        }

    @property
    def engine_notice(self) -> str | None:
        if len(set(self.engines.values())) < 2:
            return None
        which = " and ".join(
            f"{name} ran on {'a server' if engine == SERVED else engine}"
            for name, engine in self.engines.items()
        )
        return (
            f"The engines differ: {which}. Decoding and scoring match, but an engine alone can flip answers."
        )

    @property
    def identical(self) -> bool:
        """Whether the two wrote the same words throughout."""
        return all(a.text_sha256 and a.text_sha256 == b.text_sha256 for _, a, b in self.cells)

    @property
    def suspiciously_identical(self) -> bool:
        """From weights that nobody checked, that is what a shared cache produces."""
        return self.identical and not self.ran_here

    def warnings(self) -> list[str]:
        found = [*self.refusals, *filter(None, [self.engine_notice])]
        keys: set[frozenset[str]] = set()
        for _, ours, theirs in self.cells:
            keys |= {_keys(ours.conditions), _keys(theirs.conditions)}
        if len(keys) > 1 or frozenset() in keys:
            found.append(
                "Some cells were imported with unknown settings. They are paired on the assumption that "
                "engine, decoding and grading were the same, and that the screens are quizzes of one kind."
            )
        versions = {
            (_versions(ours.provenance), _versions(theirs.provenance)) for _, ours, theirs in self.cells
        }
        if any(OWN_SAMPLING in json.loads(ours) | json.loads(theirs) for ours, theirs in versions):
            found.append("A served model takes no temperature, so it sampled its replies in its own way.")
        cause = next(filter(None, (conflict(*both) for both in sorted(versions))), None)
        if cause and SERVED not in self.engines.values():
            found.append(
                f"{self.arm} and {self.control} were run with different software: {cause}. That alone can flip answers."
            )
        if self.repeats:
            found.append(
                f"{len(self.repeats):,} tasks repeat those of an earlier screen. Each counts once, with its mean score."
            )
        if self.suspiciously_identical:
            found.append(identical_notice(self.arm, self.control))
        return found


def pair(catalog: Catalog, arm: str, control: str, screens: Iterable[StoredScreen]) -> Pairing:
    rule = catalog.config.grading.rule
    pairing, candidates = Pairing(catalog, arm, control), []
    for screen in screens:
        ours, theirs = catalog.grid[arm].get(screen.screen), catalog.grid[control].get(screen.screen)
        if not (ours and theirs and ours.graded and theirs.graded):
            for name, cell in ((arm, ours), (control, theirs)):
                if not cell or not cell.graded:
                    pairing.missing.append((name, screen.screen))
            continue
        any_engine = ours.ran_here and theirs.ran_here
        left, right = _conditions(ours, rule, any_engine), _conditions(theirs, rule, any_engine)
        cause = conflict(left, right)
        if cause:
            pairing.refusals.append(f"{arm} and {control} do not pair on screen {screen.screen}: {cause}.")
        else:
            candidates.append(((screen, ours, theirs), _merged(left, right)))
    if not candidates:
        return pairing

    # Screens are pooled under the conditions that most of them share.
    usual, _ = Counter(conditions for _, conditions in candidates).most_common(1)[0]
    for cells, conditions in candidates:
        cause = conflict(conditions, usual)
        if cause:
            pairing.refusals.append(f"Screen {cells[0].screen} is not pooled with the others: {cause}.")
        else:
            pairing.cells.append(cells)
            usual = _merged(usual, conditions)
    return pairing


def choose_screens(
    catalog: Catalog, control: str, arms: Sequence[str], named: Sequence[str] = ()
) -> tuple[list[StoredScreen], list[str]]:
    """The screens to pool, and warnings about others that the arms share."""
    if named:
        return one_kind(catalog.require_screens(named)), []

    def shared(screens: list[StoredScreen]) -> int:
        tasks = 0
        for screen in screens:
            if screen.screen in catalog.grid[control]:
                tasks += screen.size * sum(screen.screen in catalog.grid[arm] for arm in arms)
        return tasks

    def preference(screens: list[StoredScreen]) -> tuple[bool, str, int]:
        last_drawn = max((screen.batch for screen in screens if screen.seed is not None), default="")
        return shared(screens) > 0, last_drawn, shared(screens)

    chosen, *others = sorted(catalog.calibration.values(), key=preference, reverse=True) or [[]]
    left_out: list[str] = []
    for screens in filter(shared, others):
        left_out += [screen.screen for screen in screens]
    if not left_out:
        return chosen, []
    return chosen, [
        f"Screens of another suite or size are left out: {listing(left_out)}. Choose them with --screen."
    ]


def one_kind(screens: list[StoredScreen]) -> list[StoredScreen]:
    for other in screens:
        if other.kind != screens[0].kind:
            first, second = (
                f"{s.screen} ({s.size} tasks, {s.suite or 'suite unknown'})" for s in (screens[0], other)
            )
            raise RetcalError(f"Screens {first} and {second} differ in suite or size, and cannot be pooled.")
    return screens


def missing_cells(missing: Iterable[tuple[str, str]]) -> list[str]:
    by_arm: dict[str, list[str]] = {}
    for arm, screen in dict.fromkeys(missing):
        by_arm.setdefault(arm, []).append(screen)
    return [f"{arm} has no graded cell on screen {listing(names)}" for arm, names in by_arm.items()]


def missing_notices(missing: Iterable[tuple[str, str]]) -> list[str]:
    return [f"Left out: {cells}." for cells in missing_cells(missing)]


def _conditions(cell: Cell, rule: GradingRule, any_engine: bool) -> str:
    grading = cell.grading
    governing = rule if grading and grading.lenient else "strict"
    return _with_grading(cell.conditions, governing, grading and grading.grader_version, any_engine)


@cache
def _with_grading(conditions: str, rule: str, grader_version: int | None, any_engine: bool) -> str:
    version = {"grader version": grader_version} if grader_version else {}
    kept = {
        key: value
        for key, value in json.loads(conditions).items()
        if not any_engine or key not in ("engine", "options")
    }
    return canonical_json(kept | {"grading": rule} | version)


@cache
def _merged(left: str, right: str) -> str:
    return canonical_json(json.loads(left) | json.loads(right))


@cache
def _keys(conditions: str) -> frozenset[str]:
    return frozenset(json.loads(conditions))


@cache
def _versions(provenance: str) -> str:
    return canonical_json(json.loads(provenance).get("versions") or {})
