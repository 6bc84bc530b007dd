"""Deciding which cells may be compared, and pairing them task by task."""

import json
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cache

from retcal_assets.config import GradingRule
from retcal_assets.errors import RetcalError
from retcal_assets.hashing import canonical_json
from retcal_assets.names import listing
from retcal_assets.stats.pairs import Flips, PairedScreen
from retcal_assets.study.catalog import Catalog
from retcal_assets.study.records import Cell, StoredScreen


@dataclass
class Pairing:
    arm: str
    control: str
    cells: list[tuple[StoredScreen, Cell, Cell]] = field(default_factory=list)
    """Each screen with the arm's cell and the control's."""
    missing: list[tuple[str, str]] = field(default_factory=list)
    """The arm and screen of each cell that is absent or ungraded."""
    refusals: list[str] = field(default_factory=list)

    def screens(self, rule: GradingRule) -> list[PairedScreen]:
        return [_paired(screen, ours, theirs, rule) for screen, ours, theirs in self.cells]

    @property
    def authenticated(self) -> bool:
        return all(ours.authenticated and theirs.authenticated for _, ours, theirs in self.cells)

    @property
    def suspiciously_identical(self) -> bool:
        """The same words throughout from weights that nobody checked: what a shared cache produces."""
        same = all(a.text_sha256 and a.text_sha256 == b.text_sha256 for _, a, b in self.cells)
        return same and not self.authenticated

    def warnings(self) -> list[str]:
        found = list(self.refusals)
        keys = {_keys(cell.conditions) for _, *cells in self.cells for cell in cells}
        if len(keys) > 1 or frozenset() in keys:
            found.append(
                "Some cells were imported with unknown settings. They are paired on the assumption that "
                "engine, decoding and grading were the same, and that the screens are quizzes of one kind."
            )
        if self.suspiciously_identical:
            found.append(identical_notice(self.arm, self.control))
        return found


def identical_notice(arm: str, other: str) -> str:
    return (
        f"{arm} and {other} gave identical completions on every task. A shared cache does that, and so does "
        "running one model twice."
    )


def pair(catalog: Catalog, arm: str, control: str, screens: Iterable[StoredScreen]) -> Pairing:
    rule = catalog.config.grading.rule
    pairing, candidates = Pairing(arm, control), []
    for screen in screens:
        ours, theirs = catalog.grid[arm].get(screen.screen), catalog.grid[control].get(screen.screen)
        pairing.missing += [
            (name, screen.screen)
            for name, cell in ((arm, ours), (control, theirs))
            if not cell or cell.correct(rule) is None
        ]
        if not ours or not theirs or None in (ours.correct(rule), theirs.correct(rule)):
            continue
        left, right = _conditions(ours, rule), _conditions(theirs, rule)
        if cause := conflict(left, right):
            pairing.refusals.append(f"{arm} and {control} do not pair on screen {screen.screen}: {cause}.")
        else:
            candidates.append((screen, ours, theirs, _merged(left, right)))
    for usual, _ in Counter(conditions for *_, conditions in candidates).most_common(1):
        for screen, ours, theirs, conditions in candidates:
            if cause := conflict(conditions, usual):
                pairing.refusals.append(f"Screen {screen.screen} is not pooled with the others: {cause}.")
            else:
                pairing.cells.append((screen, ours, theirs))
                usual = _merged(usual, conditions)
    return pairing


@cache
def conflict(left: str, right: str) -> str | None:
    """How two sets of conditions differ, in what both of them know."""
    ours, theirs = json.loads(left), json.loads(right)
    differences = [
        f"{key} differs ({_brief(ours[key])} against {_brief(theirs[key])})"
        for key in ours
        if key in theirs and ours[key] != theirs[key]
    ]
    return listing(differences, 3) if differences else None


def choose_screens(
    catalog: Catalog, control: str, arms: Sequence[str], named: Sequence[str] = ()
) -> tuple[list[StoredScreen], list[str]]:
    """The screens to pool, and warnings about others that the arms share."""
    if named:
        return one_kind(catalog.require_screens(named)), []
    kinds: dict[tuple[str | None, int], list[StoredScreen]] = {}
    for screen in catalog.screens.values():
        if screen.role == "calibration":
            kinds.setdefault(screen.kind, []).append(screen)

    def shared(screens: list[StoredScreen]) -> int:
        answered = [screen for screen in screens if screen.screen in catalog.grid[control]]
        return sum(s.size for s in answered for arm in arms if s.screen in catalog.grid[arm])

    def preference(screens: list[StoredScreen]) -> tuple[bool, str, int]:
        last_drawn = max((screen.batch for screen in screens if screen.seed is not None), default="")
        return shared(screens) > 0, last_drawn, shared(screens)

    chosen, *others = sorted(kinds.values(), key=preference, reverse=True) or [[]]
    left_out = [screen.screen for screens in others if shared(screens) for screen in screens]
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


def missing_notices(missing: Iterable[tuple[str, str]]) -> list[str]:
    by_arm: dict[str, list[str]] = {}
    for arm, screen in dict.fromkeys(missing):
        by_arm.setdefault(arm, []).append(screen)
    return [
        f"Left out: {arm} has no graded cell on screen {listing(names)}." for arm, names in by_arm.items()
    ]


def _conditions(cell: Cell, rule: GradingRule) -> str:
    grading = cell.grading
    governing = rule if grading and grading.lenient else "strict"
    return _with_grading(cell.conditions, governing, grading and grading.grader_version)


@cache
def _with_grading(conditions: str, rule: str, grader_version: int | None) -> str:
    version = {"grader version": grader_version} if grader_version else {}
    return canonical_json(json.loads(conditions) | {"grading": rule} | version)


@cache
def _merged(left: str, right: str) -> str:
    return canonical_json(json.loads(left) | json.loads(right))


@cache
def _keys(conditions: str) -> frozenset[str]:
    return frozenset(json.loads(conditions))


def _brief(value: object) -> str:
    text = value if isinstance(value, str) else json.dumps(value)
    return text if len(text) <= 60 else text[:57] + "..."


def _paired(screen: StoredScreen, ours: Cell, theirs: Cell, rule: GradingRule) -> PairedScreen:
    skills = None
    if ours.grading and theirs.grading:
        a, b = int(ours.grading.bits(rule), 2), int(theirs.grading.bits(rule), 2)
        lost, gained = b & ~a, a & ~b
        skills = {
            skill: Flips(mask.bit_count(), (lost & mask).bit_count(), (gained & mask).bit_count())
            for skill, mask in screen.skill_masks.items()
        }
    return PairedScreen(
        screen.screen, screen.size, ours.correct(rule) or 0, theirs.correct(rule) or 0, skills
    )
