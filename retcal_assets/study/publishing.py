"""From the lake to the warehouse: what each table holds, and SQL on current data."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from importlib.metadata import version
from itertools import groupby
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

from retcal_assets.hashing import digest
from retcal_assets.store import lake_tables as lake
from retcal_assets.store import query, tables, warehouse
from retcal_assets.store.schema import Row, Table
from retcal_assets.store.warehouse import Part, Source
from retcal_assets.study.catalog import Catalog
from retcal_assets.study.folder import Study
from retcal_assets.study.gate.history import History
from retcal_assets.study.readout import Readout, study_readout
from retcal_assets.study.status import composite_rows

if TYPE_CHECKING:
    import polars as pl

_published: WeakKeyDictionary[Catalog, bool] = WeakKeyDictionary()


def publish(study: Study) -> bool:
    """Bring the warehouse up to date, unless something holds it."""
    with study.lock("warehouse"):
        catalog = study.catalog()
        # Several assets of one run publish in turn, and none should wait for the same holder again.
        if catalog not in _published:
            _published[catalog] = warehouse.update(
                study.warehouse, warehouse_version(catalog), lambda: sources(catalog)
            )
        return _published[catalog]


def is_published(study: Study) -> bool:
    return bool(query.ask_warehouse(study.warehouse, warehouse_version(study.catalog()), "SELECT 1"))


def run_query(study: Study, sql: str) -> query.Answer:
    query.check_read_only(sql)

    def ask() -> query.Answer | None:
        return query.ask_warehouse(study.warehouse, warehouse_version(study.catalog()), sql)

    try:
        if answer := ask():
            return answer
    except query.CorruptWarehouse:
        with study.lock("warehouse"):
            warehouse.set_aside(study.warehouse)
    try:
        if publish(study) and (answer := ask()):
            return answer
    except OSError:
        pass  # A study that we may not write to is still answered, from its lake.
    return query.ask_memory(study.warehouse, sources(study.catalog()), sql)


def warehouse_version(catalog: Catalog) -> str:
    return digest([catalog.batches, catalog.config.model_dump(), version("retcal")])


def sources(catalog: Catalog) -> Iterator[Source]:
    readout, cells, rule = study_readout(catalog), catalog.cells(), catalog.config.grading.rule
    yield _whole(tables.AUTHENTICATED_COMPOSITES, composite_rows(catalog))
    yield _whole(tables.SCREENS, [vars(screen) for screen in catalog.screens.values()])
    yield _whole(tables.POOLED_READOUT, readout_rows(readout))
    yield _whole(tables.READOUT_HISTORY, catalog.rows(lake.READOUTS))
    yield _whole(
        tables.HISTORICAL_READINGS,
        [{"arm": arm, "screen": screen, "delta": delta} for (arm, screen), delta in catalog.readings.items()],
    )
    yield _whole(tables.STABILITY_FLAGS, readout.flags if readout else [])
    yield _whole(tables.GATE_VERDICTS, History(catalog).rows())
    yield Source(
        tables.FROZEN_SCREENS,
        {(name,): screen.batch for name, screen in catalog.screens.items() if screen.ids_sha256},
        lambda parts: _tasks(catalog, [screen for (screen,) in parts]),
    )
    versions = {
        (
            arm,
            cell.screen,
        ): f"{cell.batch} {cell.grading and cell.grading.batch} {catalog.screens[cell.screen].batch} {rule}"
        for arm, cell in cells
    }
    yield Source(tables.CELLS, dict(versions.items()), lambda parts: _cells(catalog, parts))
    yield Source(
        tables.COMPLETIONS,
        {(arm, cell.screen): cell.batch for arm, cell in cells if cell.detail == "completions"},
        lambda parts: _per_task(catalog, lake.COMPLETIONS, parts),
    )
    yield Source(
        tables.GRADES,
        {(arm, cell.screen): versions[arm, cell.screen] for arm, cell in cells if cell.grading},
        lambda parts: _grades(catalog, parts),
    )


def readout_rows(readout: Readout | None) -> list[Row]:
    if not readout:
        return []
    return [
        {**readout.figures(), **vars(result), "arm": arm} for arm, result in readout.calibration.arms.items()
    ]


def _whole(table: Table, rows: Sequence[Row]) -> Source:
    content = [[row.get(column.name) for column in table.columns] for row in rows]
    return Source(table, {(): digest(content)} if rows else {}, lambda _: table.frame(rows))


def _cells(catalog: Catalog, parts: Sequence[Part]) -> "pl.DataFrame":
    rows = []
    for arm, screen in parts:
        cell = catalog.grid[arm][screen]
        fields = asdict(cell)
        rows.append(
            {
                **(fields["grading"] or {}),
                **fields,
                "arm": arm,
                "role": catalog.screens[screen].role,
                "correct": cell.correct(catalog.config.grading.rule),
                "authenticated": cell.authenticated,
            }
        )
    return tables.CELLS.frame(rows)


def _gather(catalog: Catalog, table: Table, wanted: Sequence[Row], on: str) -> "pl.DataFrame":
    """The rows of `table` that belong to each of `wanted`, which names its batch, joined to its other fields."""
    import polars as pl

    frames = [
        catalog.lake.read(table, batch).lazy().with_columns(batch=pl.lit(batch))
        for batch, _ in groupby(sorted(row["batch"] for row in wanted))
    ]
    return pl.concat(frames).join(pl.LazyFrame(wanted), on=["batch", on], maintain_order="left").collect()


def _tasks(catalog: Catalog, names: Sequence[str]) -> "pl.DataFrame":
    screens = [catalog.screens[name] for name in dict.fromkeys(names)]
    return _gather(
        catalog,
        lake.TASKS,
        [{"batch": s.batch, "screen": s.screen, "role": s.role} for s in screens],
        "screen",
    )


def _per_task(catalog: Catalog, table: Table, parts: Sequence[Part]) -> "pl.DataFrame":
    wanted = []
    for arm, screen in parts:
        cell = catalog.grid[arm][screen]
        batch = cell.grading.batch if table is lake.GRADES and cell.grading else cell.batch
        wanted.append({"batch": batch, "cell": cell.cell, "arm": arm, "screen": screen})
    return _gather(catalog, table, wanted, "cell")


def _grades(catalog: Catalog, parts: Sequence[Part]) -> "pl.DataFrame":
    import polars as pl

    tasks = _tasks(catalog, [screen for _, screen in parts]).select(
        "screen", "task_id", "skill", "expected", "role"
    )
    correct = pl.coalesce(f"{catalog.config.grading.rule}_correct", "strict_correct")
    grades = _per_task(catalog, lake.GRADES, parts)
    return grades.join(tasks, on=["screen", "task_id"], maintain_order="left").with_columns(correct=correct)
