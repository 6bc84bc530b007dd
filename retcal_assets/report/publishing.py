"""From the lake to the warehouse: what each table holds, and SQL on current data."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from itertools import product
from typing import Any

import polars as pl

from retcal_assets.calibration.readout import Readout, study_readout
from retcal_assets.evaluation.verdicts.history import History
from retcal_assets.hashing import digest
from retcal_assets.report.status import composite_rows
from retcal_assets.report.verdict_rows import check_rows, verdict_rows
from retcal_assets.store import lake_tables as lake
from retcal_assets.store import query
from retcal_assets.store import warehouse_tables as tables
from retcal_assets.store.catalog import Catalog
from retcal_assets.store.records import Cell
from retcal_assets.store.schema import Row, Table
from retcal_assets.store.study import Study
from retcal_assets.store.warehouse import Change, Warehouse, set_aside

_CELLS_AT_ONCE = 500
Cells = Sequence[tuple[str, Cell]]


def publish(study: Study) -> bool:
    """Bring the warehouse up to date, unless something holds it."""
    with study.lock("warehouse"):
        catalog = study.catalog()
        return _warehouse(study).update(_version(catalog), lambda since: _changes(catalog, since))


def is_published(study: Study) -> bool:
    return bool(_warehouse(study).version() == _version(study.catalog()))


def run_query(study: Study, sql: str) -> query.QueryResult:
    query.check_read_only(sql)
    # A study that we may not write to is still answered, from its lake.
    with suppress(OSError):
        for _ in range(2):
            try:
                current = is_published(study) or publish(study)
                answer = query.ask_warehouse(study.warehouse, sql) if current else None
                if answer:
                    return answer
                break
            except query.CorruptWarehouse:
                with study.lock("warehouse"):
                    set_aside(study.warehouse)
    return query.ask_memory(study.warehouse, _changes(study.catalog(), None), sql)


def _warehouse(study: Study) -> Warehouse:
    return Warehouse(study.warehouse, study.scratch / "warehouse.json")


def _version(catalog: Catalog, batches: int | None = None) -> list[Any]:
    """A number of batches, and a hash of them and of all else that the tables depend on."""
    ran = any(cell.ran_here for cell in catalog.stored_cells)
    settings = [catalog.config.model_dump(), ran and catalog.setup.record(), version("retcal"), tables.LAYOUT]
    names = catalog.batches[:batches]
    return [len(names), digest([names, settings])]


def _changes(catalog: Catalog, since: list[Any] | None) -> Iterator[Change]:
    """Only tables whose sources have new rows are written, and in the large ones only the cells concerned."""
    new = _new_batches(catalog, since)
    yield from _small_tables(catalog, new)
    yield from _large_tables(catalog, new)


def _new_batches(catalog: Catalog, since: list[Any] | None) -> set[str] | None:
    """None where the whole warehouse must be written anew."""
    if not since or since != _version(catalog, since[0]):
        return None
    new = set(catalog.batches[since[0] :])
    # Removing a screen is rare, and takes rows out of most tables.
    if any(row["removed"] for row in catalog.rows(lake.SCREEN_CHANGES, new)):
        return None
    return new


def _small_tables(catalog: Catalog, new: set[str] | None) -> Iterator[Change]:
    """Each is written whole."""

    def readout_rows(rows: Callable[[Readout], list[Row]]) -> list[Row]:
        readout = study_readout(catalog)
        return rows(readout) if readout else []

    @cache
    def history() -> History:
        return History(catalog)

    results = (lake.ARMS, lake.SCREENS, lake.SCREEN_CHANGES, lake.CELLS, lake.GRADINGS, lake.READINGS)
    small: list[tuple[Table, Sequence[Table], Callable[[], list[Row]]]] = [
        (
            tables.AUTHENTICATED_COMPOSITES,
            [lake.ARMS],
            lambda: [row for row in composite_rows(catalog) if row["tree_sha256"]],
        ),
        (tables.SCREENS, [lake.SCREENS], lambda: list(map(vars, catalog.screens.values()))),
        (tables.POOLED_READOUT, results, lambda: readout_rows(lambda readout: readout.rows)),
        (tables.STABILITY_FLAGS, results, lambda: readout_rows(lambda readout: readout.flags)),
        (tables.READOUT_HISTORY, [lake.READOUTS], lambda: catalog.rows(lake.READOUTS)),
        (tables.HISTORICAL_READINGS, [lake.ARMS, lake.READINGS], catalog.reading_rows),
        (tables.GATE_VERDICTS, [lake.ATTEMPTS, lake.VERDICTS], lambda: verdict_rows(history())),
        (tables.CHECKS, [lake.VERDICTS], lambda: check_rows(history())),
    ]
    for table, sources, rows in small:
        if new is None or any(catalog.rows(source, new) for source in sources):
            yield Change(table, _lazily(table, rows))


def _large_tables(catalog: Catalog, only: set[str] | None) -> Iterator[Change]:
    anew = only is None
    new = set(catalog.batches) if only is None else only
    arms = {row["arm"] for row in catalog.rows(lake.ARMS, new)}
    changed = [*catalog.rows(lake.SCREENS, new), *catalog.rows(lake.SCREEN_CHANGES, new)]
    screens = {row["screen"] for row in changed} & catalog.screens.keys()
    if anew or screens:
        names = sorted(name for name in screens if catalog.screens[name].ids_sha256)
        outdated = None if anew else pl.DataFrame({"screen": sorted(screens)})
        yield Change(tables.FROZEN_SCREENS, (_tasks(catalog, part) for part in _parts(names)), outdated)
    cells = [
        (arm, cell)
        for arm, cell in catalog.cells()
        if arm in arms
        or cell.screen in screens
        or cell.batch in new
        or (cell.grading and cell.grading.batch in new)
    ]
    cells.sort(key=lambda item: item[1].batch)
    places = {(arm, cell.screen) for arm, cell in cells}
    if not anew:
        places |= {*product(arms, catalog.screens), *product(catalog.arms, screens)}
    if anew or places:
        outdated = None if anew else pl.DataFrame(list(places), ["arm", "screen"], orient="row")
        written = [item for item in cells if item[1].detail == "completions"]
        graded = [item for item in cells if item[1].grading]
        yield Change(tables.CELLS, (_cells(catalog, part) for part in _parts(cells)), outdated)
        yield Change(
            tables.COMPLETIONS, (_per_task(catalog, lake.COMPLETIONS, p) for p in _parts(written)), outdated
        )
        yield Change(tables.GRADES, (_grades(catalog, part) for part in _parts(graded)), outdated)


def _lazily(table: Table, rows: Callable[[], list[Row]]) -> Iterator[pl.DataFrame]:
    yield table.frame(rows())


def _parts(items: Sequence[Any]) -> Iterator[Sequence[Any]]:
    return (items[start : start + _CELLS_AT_ONCE] for start in range(0, len(items), _CELLS_AT_ONCE))


def _cells(catalog: Catalog, cells: Cells) -> pl.DataFrame:
    rule = catalog.config.grading.rule
    rows = [
        {
            **(cell.grading._asdict() if cell.grading else {}),
            **cell._asdict(),
            "arm": arm,
            "role": catalog.screens[cell.screen].role,
            "correct": cell.grading.bits(rule).count("1") if cell.grading else cell.total_correct,
            "score": cell.correct(rule),
            "authenticated": cell.authenticated,
        }
        for arm, cell in cells
    ]
    return tables.CELLS.frame(rows)


def _gather(catalog: Catalog, table: Table, wanted: Sequence[Row], on: str) -> pl.DataFrame:
    """The rows of `table` that belong to each of `wanted`, which names its batch, joined to its other fields."""
    batches = sorted({row["batch"] for row in wanted})
    frames = [catalog.lake.read(table, batch).lazy().with_columns(batch=pl.lit(batch)) for batch in batches]
    return pl.concat(frames).join(pl.LazyFrame(wanted), on=["batch", on], maintain_order="left").collect()


def _tasks(catalog: Catalog, names: Sequence[str]) -> pl.DataFrame:
    screens = [catalog.screens[name] for name in dict.fromkeys(names)]
    wanted = [{"batch": s.batch, "screen": s.screen, "role": s.role} for s in screens]
    scorers = {name: row["scorer"] for name, row in catalog.scorers.items()}
    chosen = pl.col("screen").replace_strict(scorers, default=None, return_dtype=pl.String)
    return _gather(catalog, lake.TASKS, wanted, "screen").with_columns(scorer=pl.coalesce("scorer", chosen))


def _per_task(catalog: Catalog, table: Table, cells: Cells) -> pl.DataFrame:
    wanted = []
    for arm, cell in cells:
        batch = cell.grading.batch if table is lake.GRADES and cell.grading else cell.batch
        wanted.append({"batch": batch, "cell": cell.cell, "arm": arm, "screen": cell.screen})
    return _gather(catalog, table, wanted, "cell")


def _grades(catalog: Catalog, cells: Cells) -> pl.DataFrame:
    tasks = _tasks(catalog, [cell.screen for _, cell in cells])[
        "screen", "task_id", "skill", "expected", "role"
    ]
    correct = pl.coalesce(f"{catalog.config.grading.rule}_correct", "strict_correct")
    score = (
        pl.when(pl.col("score").is_between(0, 1, "none")).then("score").otherwise(correct.cast(pl.Float64))
    )
    if catalog.config.grading.rule == "lenient":
        score = pl.coalesce("lenient_score", score)
    grades = _per_task(catalog, lake.GRADES, cells).join(
        tasks, on=["screen", "task_id"], maintain_order="left"
    )
    return grades.with_columns(correct=correct, score=score)
