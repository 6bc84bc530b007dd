"""A ladder: one model at several precisions, of which the smallest that passes is the one to ship."""

from collections.abc import Sequence

from retcal_assets.store import lake_tables as tables
from retcal_assets.store.catalog import Catalog
from retcal_assets.store.schema import Row

HEADER = ("arm", "size", "tokens/s", "points", "95% interval", "verdict")


def rungs(catalog: Catalog, parent: str, results: Sequence[Row]) -> list[Row] | None:
    """The parent, and then the candidates from the largest down. None unless those are conversions."""
    arms = [catalog.pinned.get(name) for name in (parent, *(result["arm"] for result in results))]
    files = [arm.files for arm in arms if arm and not arm.files.server]
    if len(files) < max(len(arms), 2) or not all(each.gguf or each.quantization for each in files[1:]):
        return None
    screens = {name for result in results for name in result["screens"]}
    rows = [_rung(catalog, parent, screens, {}), *(_rung(catalog, r["arm"], screens, r) for r in results)]
    return [rows[0], *sorted(rows[1:], key=lambda row: -row["bytes"])]


def smallest_passing(ladder: Sequence[Row]) -> str | None:
    return next((str(row["arm"]) for row in reversed(ladder) if row["verdict"] == "pass"), None)


def _rung(catalog: Catalog, arm: str, screens: set[str], result: Row) -> Row:
    cells = [cell for name, cell in catalog.grid[arm].items() if name in screens and cell.generate_seconds]
    written = (catalog.lake.read(tables.COMPLETIONS, cell.batch).filter(cell=cell.cell) for cell in cells)
    tokens = sum(int(each["n_tokens"].sum()) for each in written)
    totals = [
        c for c in result.get("checks", ()) if c["kind"] in ("total", "benchmark") and not c["advisory"]
    ]
    worst: Row = min(totals, key=lambda check: check["points"] or 0, default={})
    return {
        "arm": arm,
        "bytes": catalog.pinned[arm].files.size,
        "engine": catalog.setup.engine_of(catalog.pinned[arm]),
        "tokens_per_second": tokens / sum(cell.generate_seconds or 0 for cell in cells) if cells else None,
        **{key: worst.get(key) for key in ("points", "low", "high")},
        "verdict": result["standing"]["verdict"] if result else None,
    }


def ladder_rows(ladder: Sequence[Row]) -> list[list[str]]:
    return [
        [
            row["arm"],
            f"{row['bytes'] / 1e9:.2f} GB" if row["bytes"] >= 1e9 else f"{row['bytes'] / 1e6:.3g} MB",
            "" if row["tokens_per_second"] is None else f"{row['tokens_per_second']:,.0f}",
            "" if row["points"] is None else f"{row['points']:+.1f}",
            "" if row["low"] is None else f"{row['low']:+.1f} to {row['high']:+.1f}",
            row["verdict"] or "the parent",
        ]
        for row in ladder
    ]


def pick_line(ladder: Sequence[Row]) -> str:
    pick = smallest_passing(ladder)
    return f"Pick: {pick}, the smallest that passes." if pick else "There is no pick, since none passes."
