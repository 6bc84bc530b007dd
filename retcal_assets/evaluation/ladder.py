"""A ladder: one model at several precisions, of which the smallest that passes is the one to ship."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from retcal_assets.evaluation.verdicts.verdict import Verdict
from retcal_assets.stats.verdict import Status
from retcal_assets.store import lake_tables as tables
from retcal_assets.store.catalog import Catalog


@dataclass(frozen=True)
class Rung:
    arm: str
    bytes: int
    engine: str
    tokens_per_second: float | None
    points: float | None
    """On the benchmark where it lost most."""
    low: float | None
    high: float | None
    verdict: Status | None
    """Its standing. None for the parent."""


def rungs(catalog: Catalog, parent: str, verdicts: Sequence[Verdict]) -> list[Rung] | None:
    """The parent, and then the candidates from the largest down. None unless those are conversions."""
    if not verdicts or parent not in catalog.pinned or catalog.pinned[parent].files.server:
        return None
    if not all(is_conversion(catalog, verdict.arm) for verdict in verdicts):
        return None
    screens = set[str]().union(*(verdict.screens for verdict in verdicts))
    candidates = [_rung(catalog, verdict.arm, screens, verdict) for verdict in verdicts]
    candidates.sort(key=lambda rung: -rung.bytes)
    return [_rung(catalog, parent, screens, None), *candidates]


def is_conversion(catalog: Catalog, arm: str) -> bool:
    pinned = catalog.pinned.get(arm)
    return bool(pinned and not pinned.files.server and (pinned.files.gguf or pinned.files.quantization))


def smallest_passing(ladder: Sequence[Rung]) -> str | None:
    return next((rung.arm for rung in reversed(ladder) if rung.verdict == "pass"), None)


def _rung(catalog: Catalog, arm: str, screens: Collection[str], verdict: Verdict | None) -> Rung:
    checks = verdict.checks if verdict else []
    totals = [check for check in checks if check.is_total and not check.advisory]
    worst = min(totals, key=lambda check: check.points or 0, default=None)
    return Rung(
        arm=arm,
        bytes=catalog.pinned[arm].files.size,
        engine=catalog.setup.engine_of(catalog.pinned[arm]),
        tokens_per_second=_speed(catalog, arm, screens),
        points=worst.points if worst else None,
        low=worst.low if worst else None,
        high=worst.high if worst else None,
        verdict=verdict.standing.verdict if verdict else None,
    )


def _speed(catalog: Catalog, arm: str, screens: Collection[str]) -> float | None:
    tokens, seconds = 0, 0.0
    for screen, cell in catalog.grid[arm].items():
        if screen in screens and cell.generate_seconds:
            replies = catalog.lake.read(tables.COMPLETIONS, cell.batch).filter(cell=cell.cell)
            tokens += int(replies["n_tokens"].sum())
            seconds += cell.generate_seconds
    return tokens / seconds if seconds else None
