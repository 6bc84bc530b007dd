"""Who takes part in an attempt: what each arm is, and what its stored results are, whatever it is called."""

import json
import re
from collections.abc import Sequence
from functools import cached_property

from pydantic import BaseModel

from retcal_assets.hashing import digest
from retcal_assets.store.catalog import Catalog
from retcal_assets.store.records import Cell


class Party(BaseModel):
    """An arm in an attempt. Its marks say what it is, whatever it is called."""

    name: str
    marks: list[str]
    by_name: bool = False
    """Only its totals are known, which another arm can have by chance."""
    imported: bool = False
    logged_as: str | None = None
    """The model that its logs name."""

    @property
    def identity(self) -> list[str]:
        return [*self.marks, self.name] if self.by_name else list(self.marks)

    @cached_property
    def _marks(self) -> frozenset[str]:
        return frozenset(self.marks)

    def same_as(self, other: "Party") -> bool:
        if (self.by_name or other.by_name) and self.name != other.name:
            return False
        # An imported arm is known by its cells, and may have gained some since.
        return self._marks <= other._marks or other._marks <= self._marks

    def same_model(self, other: "Party") -> bool:
        """The same arm, or logs from a folder of the same name: evaluated again, they have other results."""
        if self.same_as(other):
            return True
        other_models = self.logged_as and other.logged_as and self.logged_as != other.logged_as
        return (self.imported or other.imported) and self._stem == other._stem and not other_models

    @property
    def _stem(self) -> str:
        """The name, less the digest that it got if it was taken."""
        return re.sub(r"-[0-9a-f]{8}$", "", self.name)


def all_among(parties: Sequence[Party], others: Sequence[Party]) -> bool:
    return all(any(map(one.same_model, others)) for one in parties)


def runs_here(catalog: Catalog, arm: str, screens: Sequence[str]) -> bool:
    cells = catalog.grid[arm]
    return arm in catalog.pinned and all(cells[name].ran_here for name in screens if name in cells)


def party(catalog: Catalog, arm: str, screens: Sequence[str]) -> Party:
    if runs_here(catalog, arm, screens):
        return Party(name=arm, marks=[catalog.setup.lasting_identity(catalog.pinned[arm])])
    cells = catalog.grid[arm].values()
    totals = {digest([cell.screen, cell.correct("strict")])[:16] for cell in cells}
    details = {digest(cell.grading.strict)[:16] for cell in cells if cell.grading}
    details |= {cell.text_sha256[:16] for cell in cells if cell.text_sha256}
    logged_as = min(filter(None, map(_logged_model, cells)), default=None)
    marks = sorted(totals | details)
    return Party(name=arm, marks=marks, by_name=not details, imported=True, logged_as=logged_as)


def _logged_model(cell: Cell) -> str:
    provenance = json.loads(cell.provenance)
    if not provenance.get("model"):
        return ""
    return " ".join(
        str(provenance[key]) for key in ("model", "revision", "quantization") if provenance.get(key)
    )


def evidence(catalog: Catalog, arm: str, controls: Sequence[str], screens: Sequence[str]) -> str:
    """A hash of everything that a verdict on these stored screens rests on."""

    def results(cell: Cell | None) -> object:
        if not cell:
            return None
        grading = cell.grading
        grades = [grading.strict, grading.lenient, *(grading.scores or ())] if grading else None
        return [cell.total_correct, grades, cell.text_sha256, cell.identity]

    def digest_of(name: str) -> str:
        return digest([results(catalog.grid[name].get(screen)) for screen in screens])

    ours, theirs = digest_of(arm), [digest_of(control) for control in controls]
    return digest([[[name, catalog.screens[name].skills] for name in screens], ours, sorted(theirs)])
