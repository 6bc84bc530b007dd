"""Fitting imported results into a study. All of them are checked before any is stored."""

import json
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from retcal_assets.errors import RetcalError
from retcal_assets.evaluation.evidence.conflicts import conflict, identical_notice
from retcal_assets.evaluation.imports.matching import ScreenMatcher
from retcal_assets.evaluation.imports.subsets import with_shared_tasks
from retcal_assets.evaluation.running.grades import add_grades, completions_hash, grade_completions, summarize
from retcal_assets.hashing import canonical_json, digest
from retcal_assets.importers import read_results
from retcal_assets.importers.bundle import Bundle, ImportedCell, ImportedTask, ImportOptions
from retcal_assets.importers.log_defaults import without_defaults
from retcal_assets.importers.logs import Settings
from retcal_assets.names import listing
from retcal_assets.scoring import GRADER_VERSION, grade
from retcal_assets.scoring.likelihood import RANKED
from retcal_assets.store import lake_tables as tables
from retcal_assets.store.lake import Changes
from retcal_assets.store.records import DETAILS, Cell, Grading, StoredScreen
from retcal_assets.store.schema import Row
from retcal_assets.store.study import Study

_WORKED = re.compile(r"####|\\boxed|answer is", re.IGNORECASE)


def import_results(study: Study, paths: Sequence[Path], options: ImportOptions, role: str | None) -> "Import":
    bundle = read_results(paths, options)
    with study.writing() as (_, batch):
        return Import(study, batch, bundle, role, screen_named=options.screen is not None)


class Import:
    """What a bundle adds to a study, and what the user should be told about it."""

    def __init__(
        self, study: Study, changes: Changes, bundle: Bundle, role: str | None, screen_named: bool
    ) -> None:
        self.changes = changes
        self.warnings = list(bundle.warnings)
        self.added: dict[tuple[str, str], Cell] = {}
        self.unchanged = 0
        self._study = study
        self._catalog = study.catalog()
        self._screens = ScreenMatcher(self._catalog, self.changes, self.warnings, role, screen_named)
        cells = with_shared_tasks(bundle.cells, self._catalog, role, self.warnings)
        # The richest first, so that a total is checked against the grades beside it and adds nothing.
        for cell in sorted(cells, key=lambda cell: -DETAILS.index(_detail(cell))):
            self._add_cell(cell)
        self.new_readings = self._add_readings(bundle)
        self._warn_of_twins()
        self._warn_of_empty_replies(bundle)

    def summary(self) -> list[str]:
        scores: dict[str, list[str]] = {}
        for (arm, screen), cell in sorted(self.added.items()):
            correct = cell.correct(self._catalog.config.grading.rule)
            scores.setdefault(arm, []).append(f"{correct:.10g}/{cell.size} on {screen}")
        lines = [f"{arm}: {listing(cells)}" for arm, cells in scores.items()]
        counts = f"Imported {len(self.added)} cells and {self.new_readings} earlier readings"
        if self.unchanged:
            counts += f"; {self.unchanged} cells were stored already"
        return [*lines, f"{counts}."]

    def _add_cell(self, imported: ImportedCell) -> None:
        screen = self._screens.match(imported)
        rows, grading = self._graded(imported.tasks or (), screen)
        tasks_hash = screen.screen_sha256 or screen.ids_sha256
        cell = Cell(
            cell="",
            arm=imported.arm,
            screen=screen.screen,
            size=screen.size,
            answered=tasks_hash if rows else None,
            identity=None,
            detail=_detail(imported),
            total_correct=None if rows else imported.correct,
            text_sha256=completions_hash(rows) if rows else None,
            conditions=canonical_json(self._conditions(imported, screen)),
            provenance=canonical_json(dict(imported.provenance)),
            grading=grading,
        )
        known = self._known(cell.arm, cell.screen)
        if known:
            self._require_agreement(known, cell, imported.where)
            if DETAILS.index(cell.detail) <= DETAILS.index(known.detail):
                self.unchanged += 1
                return
        whole_size = imported.provenance.get("cut_from")
        if whole_size:
            self.warnings.append(
                f"{cell.arm} answered {whole_size} tasks, and a shorter run only {cell.size} of them. They pair on "
                f"those {cell.size}, with --screen {cell.screen}."
            )
        self._store(cell, rows)

    def _graded(
        self, tasks: Sequence[ImportedTask], screen: StoredScreen
    ) -> tuple[list[Row], Grading | None]:
        """Their rows and grades in brief. Completions that came without grades are graded here."""
        rows = [_row(task) for task in tasks]
        if not rows:
            return rows, None
        if tasks[0].correct is None:
            completions, frozen_tasks = self._screens.with_prefills(screen, rows)
            rows = grade_completions(self._study, completions, frozen_tasks)
            return rows, summarize("", rows, GRADER_VERSION, parsed_known=True)
        _add_lenient_grades(rows)
        parsed_known = any(task.parsed is not None for task in tasks)
        return rows, summarize("", rows, None, parsed_known=parsed_known)

    def _require_agreement(self, known: Cell, cell: Cell, where: str) -> None:
        cause = _disagreement(known, cell)
        if not cause:
            return
        source = "another file of this import" if (cell.arm, cell.screen) in self.added else "the stored cell"
        raise RetcalError(
            f"{where}: arm {cell.arm} on screen {cell.screen} conflicts with {source}: "
            f"{cause}. Import that arm alone under another --arm, or use another study."
        )

    def _store(self, cell: Cell, rows: list[Row]) -> None:
        """An imported cell's key is a hash of all else that it holds."""
        key = digest(cell)
        grading = cell.grading._replace(cell=key) if cell.grading else None
        cell = cell._replace(cell=key, grading=grading)
        self.added[cell.arm, cell.screen] = cell
        self.changes.add(tables.CELLS, [cell._asdict()])
        if grading:
            add_grades(self.changes, grading, rows)
        if cell.detail == "completions":
            self.changes.add(tables.COMPLETIONS, [{**row, "cell": key, "epoch": 1} for row in rows])

    def _conditions(self, imported: ImportedCell, screen: StoredScreen) -> Settings:
        """Cells pair on equal text, so a log takes over the screen's spelling of whatever means the same."""
        if not imported.suite:
            return dict(imported.conditions)
        ours = without_defaults({**imported.conditions, **self._screens.prompts_condition(imported, screen)})
        conditions = dict(ours)
        length = imported.provenance.get("context_length")
        added_arms = [arm for arm, _ in self.added]
        # The last prevails: the parent's spelling over other arms', and the arm's own over that.
        arms = [*self._catalog.grid, *added_arms, self._catalog.config.parent, imported.arm]
        last_places = {arm: place for place, arm in enumerate(arms)}
        for arm in sorted(last_places, key=lambda arm: last_places[arm]):
            known = self._known(arm, screen.screen)
            if not known:
                continue
            spelled = json.loads(known.conditions)
            for key, value in without_defaults(spelled).items():
                if key in ours and ours[key] == value:
                    conditions[key] = spelled[key]
            if length and length == json.loads(known.provenance).get("context_length"):
                conditions["max_length"] = spelled["max_length"]
        return conditions

    def _known(self, arm: str, screen: str) -> Cell | None:
        return self.added.get((arm, screen)) or self._catalog.grid.get(arm, {}).get(screen)

    def _add_readings(self, bundle: Bundle) -> int:
        known = dict(self._catalog.readings)
        for reading in bundle.readings:
            place = reading.arm, reading.screen
            if place not in known:
                self.changes.add(tables.READINGS, [asdict(reading)])
            if known.setdefault(place, reading.delta) != reading.delta:
                raise RetcalError(
                    f"{reading.where}: the reading of arm {reading.arm} on screen {reading.screen} is "
                    f"{reading.delta:g}, which conflicts with the {known[place]:g} known already."
                )
        return len(known) - len(self._catalog.readings)

    def _warn_of_empty_replies(self, bundle: Bundle) -> None:
        replies: Counter[str] = Counter()
        empty: Counter[str] = Counter()
        for cell in bundle.cells:
            for task in cell.tasks or ():
                if task.completion is None:
                    continue
                replies[cell.arm] += 1
                if not task.completion.strip():
                    empty[cell.arm] += 1
        for arm in empty:
            self.warnings.append(
                f"{empty[arm]} of {replies[arm]} replies of {arm} are empty. A failed request looks like that too, "
                "and counts as a wrong answer."
            )

    def _warn_of_twins(self) -> None:
        texts: dict[str, dict[str, str]] = {}
        added = [(cell.arm, cell) for cell in self.added.values()]
        for arm, cell in self._catalog.cells() + added:
            if cell.text_sha256:
                texts.setdefault(arm, {})[cell.screen] = cell.text_sha256
        for arm in sorted({arm for arm, _ in self.added} & texts.keys()):
            ours = texts.pop(arm)
            twins = []
            for other, theirs in texts.items():
                shared = ours.keys() & theirs.keys()
                if shared and all(ours[name] == theirs[name] for name in shared):
                    twins.append(other)
            if twins:
                self.warnings.append(identical_notice(arm, listing(twins)))


def _detail(cell: ImportedCell) -> str:
    if cell.tasks is None:
        return "totals"
    return "grades" if all(task.completion is None for task in cell.tasks) else "completions"


def _row(task: ImportedTask) -> Row:
    return {
        **vars(task),
        "strict_correct": task.correct,
        "score": float(bool(task.correct)) if task.score is None else task.score,
    }


def _add_lenient_grades(rows: Sequence[Row]) -> None:
    """Another tool's grade stands. The lenient one adds the answers that its extraction missed."""
    known = all(row["completion"] is not None and row["expected"] is not None for row in rows)
    # A mean over epochs, or a score such as F1, is no grade that a better extraction could mend.
    plain = all(row["score"] in (0, 1) and not row["epochs"] for row in rows)
    if known and plain and not any(row["completion"].startswith(RANKED) for row in rows):
        for row in rows:
            result = grade(row["completion"], _final_answer(row["expected"]))
            row["lenient_parsed"] = result.lenient_parsed
            row["lenient_correct"] = row["strict_correct"] or result.lenient


def _final_answer(target: str) -> str:
    """A target may be a worked solution, whose answer is found as a reply's is."""
    if not _WORKED.search(target):
        return target
    return grade(target, "").lenient_parsed or target


def _disagreement(known: Cell, new: Cell) -> str | None:
    cause = conflict(known.conditions, new.conditions)
    if cause:
        return cause
    if not known.graded:
        return "that cell has yet to be graded, which `retcal run` does"
    if known.correct("strict") != new.correct("strict"):
        return f"it has {new.correct('strict')} correct, not {known.correct('strict')}"
    if known.grading and new.grading and known.grading.values("strict") != new.grading.values("strict"):
        return "other tasks are correct"
    if known.text_sha256 and new.text_sha256 and known.text_sha256 != new.text_sha256:
        return "the completions differ"
    return None
