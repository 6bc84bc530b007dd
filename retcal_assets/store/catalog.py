"""A study at one moment: which arms, screens and cells it has under the settings in force."""

import json
from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING

from retcal_assets.config import Config
from retcal_assets.errors import RetcalError
from retcal_assets.names import host_in_name, listing, name_order
from retcal_assets.store import lake_tables as tables
from retcal_assets.store.lake import Batch, Lake
from retcal_assets.store.records import Cell, Grading, PinnedArm, StoredScreen
from retcal_assets.store.schema import Row, Table
from retcal_assets.store.setup import Automatic, Setup, resolve_setup

if TYPE_CHECKING:
    import polars as pl

_CONCLUSIONS = {tables.READOUTS.name, tables.ATTEMPTS.name, tables.VERDICTS.name, tables.REPAIRS.name}

_StoredRow = tuple[Row, str, str]
"""A row, its batch and that batch's time. A batch's name starts with its number, so a later one sorts higher."""


class Catalog:
    def __init__(
        self,
        config: Config,
        lake: Lake,
        batches: Mapping[str, Batch],
        automatic: Callable[[Mapping[str, PinnedArm]], Automatic],
    ) -> None:
        self.config = config
        self._automatic = automatic
        self.lake = lake
        self.batches: list[str] = []
        self._rows: defaultdict[str, list[_StoredRow]] = defaultdict(list)
        self._add(batches)

        self.pinned: dict[str, PinnedArm] = {}
        self._arm_removed_in: dict[str, str] = {}
        for row, name, created_at in self._rows[tables.ARMS.name]:
            if row["composite"]:
                self.pinned[row["arm"]] = PinnedArm(**row, created_at=created_at)
            else:
                self.pinned.pop(row["arm"], None)
                self._arm_removed_in[row["arm"]] = name

        changes = self.rows(tables.SCREEN_CHANGES)
        self._screen_removed_in: dict[str, str] = {
            row["screen"]: row["batch"] for row in changes if row["removed"]
        }
        screens = {}
        for row in self.rows(tables.SCREENS):
            if self._screen_not_removed(row["screen"], row["batch"]):
                screens[row["screen"]] = StoredScreen(**row)
        self.scorers = {row["screen"]: row for row in changes if row["screen"] in screens}
        """The last change to each screen that has had one."""
        self.screens = {name: screens[name] for name in sorted(screens, key=name_order)}

        self.prompt_keys: dict[str, list[str | None]] = {}
        for row in self.rows(tables.PROMPT_KEYS):
            if self._screen_not_removed(row["screen"], row["batch"]):
                self.prompt_keys[row["screen"]] = row["keys"]

        self.readings: dict[tuple[str, str], float] = {}
        for row in self.rows(tables.READINGS):
            if self._arm_not_removed(row["arm"], row["batch"]):
                self.readings[row["arm"], row["screen"]] = row["delta"]

    @property
    def server_hosts(self) -> list[str]:
        """Of the served arms, as their names end in them."""
        servers = [arm.files.server for arm in self.pinned.values() if arm.files.server]
        return list(dict.fromkeys(host_in_name(server.url) for server in servers))

    def catch_up(self, batches: Mapping[str, Batch]) -> bool:
        """Take in new batches if they hold only conclusions, which change nothing else. Say whether it could."""
        names = list(batches)
        if names[: len(self.batches)] != self.batches:
            return False
        new = {name: batches[name] for name in names[len(self.batches) :]}
        if any(batch.rows.keys() - _CONCLUSIONS for batch in new.values()):
            return False
        self._add(new)
        return True

    def _add(self, batches: Mapping[str, Batch]) -> None:
        self.batches = [*self.batches, *batches]
        for name, batch in batches.items():
            for table, rows in batch.rows.items():
                self._rows[table] += [(row, name, batch.created_at) for row in rows]

    def rows(self, table: Table, batches: Container[str] | None = None) -> list[Row]:
        """A small table's rows, oldest first, each with its `batch` and `created_at`."""
        found = []
        for row, batch, created_at in self._rows[table.name]:
            if batches is None or batch in batches:
                found.append({**row, "batch": batch, "created_at": created_at})
        return found

    def reading_rows(self) -> list[Row]:
        places = sorted(self.readings, key=lambda place: list(map(name_order, place)))
        return [{"arm": arm, "screen": screen, "delta": self.readings[arm, screen]} for arm, screen in places]

    @cached_property
    def stored_cells(self) -> list[Cell]:
        """Every cell whose screen is here, whatever settings it was made under."""
        # A record's fields are its table's columns, in order, and then these.
        gradings = {}
        for row, batch, _ in self._rows[tables.GRADINGS.name]:
            gradings[row["cell"]] = Grading._make([*row.values(), batch])
        cells = []
        for row, batch, created_at in self._rows[tables.CELLS.name]:
            if not self._has_screen_of(row, batch):
                continue
            grading = gradings.get(row["cell"])
            if grading and self._has_lapsed(grading, row["screen"], batch):
                grading = None
            cells.append(Cell._make([*row.values(), grading, batch, created_at]))
        return cells

    def _has_screen_of(self, cell: Row, batch: str) -> bool:
        """Whether the screen of that name is still the one that the cell answered."""
        screen = self.screens.get(cell["screen"])
        if screen is None or cell["size"] != screen.size:
            return False
        if cell["answered"] not in (None, screen.screen_sha256, screen.ids_sha256):
            return False
        # A cell that ran here counts again when its screen is added again. An imported one went with it.
        return bool(cell["identity"]) or self._screen_not_removed(screen.screen, batch)

    def _has_lapsed(self, grading: Grading, screen: str, cell_batch: str) -> bool:
        # Grades from before a cell was run again belong to completions that were lost.
        if grading.batch < cell_batch:
            return True
        # Imported grades, which have no grader version, do not depend on the screen's scorer.
        scorer_change = self.scorers.get(screen)
        return bool(grading.grader_version and scorer_change and grading.batch < scorer_change["batch"])

    def first_replies(self, cell: Cell) -> "pl.DataFrame":
        """A cell's completions in order of task id, without further sampled repeats."""
        return self.lake.read(tables.COMPLETIONS, cell.batch).filter(cell=cell.cell, epoch=1).sort("task_id")

    @cached_property
    def setup(self) -> Setup:
        runs = [cell for cell in self.stored_cells if cell.ran_here]
        return resolve_setup(self.config, runs, lambda: self._automatic(self.pinned))

    @cached_property
    def grid(self) -> dict[str, dict[str, Cell]]:
        """Each arm's cell on each screen: the one run under the current settings, else the last imported."""
        grid: dict[str, dict[str, Cell]] = {arm: {} for arm in self.pinned}
        runs: defaultdict[tuple[str, str], dict[str, Cell]] = defaultdict(dict)
        for cell in self.stored_cells:
            if cell.identity:
                runs[cell.identity, cell.conditions][cell.screen] = cell
            elif self._arm_not_removed(cell.arm, cell.batch):
                grid.setdefault(cell.arm, {})[cell.screen] = cell
        if runs:  # Otherwise `setup` would look at the machine for nothing.
            for name, arm in self.pinned.items():
                grid[name] |= runs[self.setup.identity(arm), self.setup.conditions_of(arm)]
        return {arm: grid[arm] for arm in sorted(grid, key=name_order)}

    @property
    def arms(self) -> list[str]:
        return list(self.grid)

    def cells(self) -> list[tuple[str, Cell]]:
        found = []
        for arm, cells in self.grid.items():
            found += [(arm, cell) for cell in cells.values()]
        return found

    @cached_property
    def calibration(self) -> dict[tuple[str | None, int], list[StoredScreen]]:
        """The calibration screens, by kind."""
        kinds: dict[tuple[str | None, int], list[StoredScreen]] = {}
        for screen in self.screens.values():
            if screen.role == "calibration":
                kinds.setdefault(screen.kind, []).append(screen)
        return kinds

    def gated_only(self, arm: str) -> bool:
        """Such an arm is no part of the calibration: `run` passes it over, and nothing of it is missing."""
        calibrated = any(self.screens[name].role == "calibration" for name in self.grid[arm])
        if calibrated or arm == self.config.parent:
            return False
        return arm not in self.pinned or self.pinned[arm].for_gate

    def lacks(self, arm: str, screen: str) -> bool:
        """Whether the cell has yet to be run. An imported one does not stand in for weights that are here."""
        cell = self.grid[arm].get(screen)
        return not cell or (not cell.ran_here and arm in self.pinned and self.screens[screen].frozen)

    def settings_notice(self) -> str | None:
        """Why cells that were run are not in the grid."""
        hidden = self._hidden_cells()
        if not hidden:
            return None
        last = hidden[-1]
        then = json.loads(last.conditions) | json.loads(last.provenance)
        arm = self.pinned.get(last.arm)
        now = json.loads(self.setup.conditions_of(arm) if arm else self.setup.conditions)
        now["dtype"], now["quantization"] = self.setup.precision(last.arm)
        changes = [f"{key} was {then.get(key)}, is {now[key]}" for key in now if then.get(key) != now[key]]
        return (
            f"{len(hidden)} cells were run under other settings and are left out ({listing(changes)}). "
            "They count again if study.toml is set back."
        )

    def _hidden_cells(self) -> list[Cell]:
        """Those that ran under other settings, and have not been run again under these."""
        shown = {cell.cell for _, cell in self.cells()}
        arms_run = {arm for arm, cell in self.cells() if cell.ran_here}
        hidden = []
        for cell in self.stored_cells:
            if (
                not cell.authenticated
                or cell.cell in shown
                or not self._arm_not_removed(cell.arm, cell.batch)
            ):
                continue
            if cell.arm not in arms_run or cell.screen not in self.grid[cell.arm]:
                hidden.append(cell)
        return hidden

    def require_arms(self, names: Iterable[str]) -> None:
        for name in names:
            if name not in self.grid:
                raise RetcalError(f"There is no arm {name!r}. The study's arms: {listing(self.grid, 20)}.")

    def require_screens(self, names: Iterable[str]) -> list[StoredScreen]:
        """The named screens, once each and in name order."""
        wanted = sorted(set(names), key=name_order)
        for name in wanted:
            if name not in self.screens:
                raise RetcalError(
                    f"There is no screen {name!r}. The study's screens: {listing(self.screens, 20)}."
                )
        return [self.screens[name] for name in wanted]

    def screens_among(self, names: Iterable[str]) -> dict[str, StoredScreen]:
        """Those that the study still has."""
        return {name: self.screens[name] for name in names if name in self.screens}

    def require_parent(self, name: str | None, option: str) -> str:
        if name is None and self.config.parent not in self.grid:
            raise RetcalError(
                f"The study's parent, {self.config.parent!r}, is not among its arms ({listing(self.grid, 20)}). "
                f"Add or import it, set `parent` in study.toml, or name one with {option}."
            )
        self.require_arms([name or self.config.parent])
        return name or self.config.parent

    def _arm_not_removed(self, arm: str, batch: str) -> bool:
        return batch > self._arm_removed_in.get(arm, "")

    def _screen_not_removed(self, screen: str, batch: str) -> bool:
        return batch > self._screen_removed_in.get(screen, "")
