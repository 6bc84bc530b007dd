"""What a repair answers. `fix --json` prints it, and it is stored, so it is part of the study's format."""

from typing import Literal

from pydantic import BaseModel

from retcal_assets.errors import ArmError
from retcal_assets.evaluation.verdicts.verdict import Verdict
from retcal_assets.hashing import canonical_json, digest
from retcal_assets.stats.verdict import Status
from retcal_assets.store import lake_tables as tables
from retcal_assets.store.catalog import Catalog
from retcal_assets.store.study import Study

LEAST_KEPT = 0.5
"""A repair that keeps less of the gain is no success."""


class Trial(BaseModel, frozen=True):
    """One model that was tried on the way."""

    what: str
    arm: str
    gain_kept: float | None = None
    verdict: Status | None = None
    """None where only its gain was measured."""
    points: float | None = None
    """Its change on the fresh tasks."""
    failed: list[str] = []
    confirmed: bool | None = None


class Repair(BaseModel, frozen=True):
    base: str
    model: str
    verdict: Status | Literal["error"]
    fixed: str | None = None
    """Where the copy is. There is one only after a confirmed pass."""
    changes: list[str] = []
    gain_kept: float | None = None
    confirmation: Verdict | None = None
    lines: list[str] = []
    """What it kept, or why there is no repair."""
    next: str | None = None
    trials: list[Trial] = []
    sha256: dict[str, str] = {}
    """The tree digests of the `base`, the `model` and the `fixed` copy."""
    errors: list[ArmError] = []
    report: str | None = None


def record(study: Study, repair: Repair) -> None:
    result = canonical_json(repair.model_dump())
    with study.writing() as (_, batch):
        batch.add(tables.REPAIRS, [{"repair_id": digest(result), "result": result}])


def recorded(catalog: Catalog) -> list[Repair]:
    """Oldest first."""
    latest = {row["repair_id"]: row["result"] for row in catalog.rows(tables.REPAIRS)}
    return [Repair.model_validate_json(result) for result in latest.values()]
