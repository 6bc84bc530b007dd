"""Which kind of results a table holds, judged by its columns."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path

from retcal_assets.errors import RetcalError
from retcal_assets.files import NoHeaderError, Record, Sheet, column_name, read_table, sheet_of, shown
from retcal_assets.importers.bundle import Bundle, ImportedCell, ImportOptions
from retcal_assets.importers.checks import NotResultsError
from retcal_assets.importers.naming import arms_for_models, name_in
from retcal_assets.importers.tabular.grades import read_grades
from retcal_assets.importers.tabular.readings import read_readings
from retcal_assets.importers.tabular.totals import (
    is_wide,
    read_totals,
    read_wide_totals,
    refuse_shares,
    without_summary_rows,
)
from retcal_assets.names import listing

_OTHER_NAMES = {
    "arm": ("model", "checkpoint"),
    "screen": ("quiz", "seed"),
    "task_id": ("id", "question_id"),
    "correct": ("is_correct", "n_correct"),
}
_BENCHMARKS = ("benchmark", "benchmark_name", "bench", "dataset", "dataset_name", "eval", "evaluation")
_COLUMNS = {"total", "delta", "benchmark", "score", "epoch", *_OTHER_NAMES}.union(*_OTHER_NAMES.values())
_LAYOUTS = (
    "Totals need arm, screen, correct, total; per-task grades need arm, screen, task_id, correct or score; "
    "earlier readings need arm, screen, delta."
)


def is_row(record: Mapping[str, object]) -> bool:
    """Whether a JSON record is a row of results."""
    columns = {column_name(key) for key in record}
    names_a_task = bool(columns & {"task_id", *_OTHER_NAMES["task_id"]})
    names_a_cell = bool(columns & {"arm", *_OTHER_NAMES["arm"], "screen", "benchmark"})
    if "score" in columns and names_a_task and names_a_cell:
        return True
    has_result = any({"correct", "delta"} & set(column.split("_")) for column in columns)
    return has_result and len(columns & _COLUMNS) > 1


def add_table(path: Path, options: ImportOptions, bundle: Bundle) -> None:
    try:
        table = read_table(path, _COLUMNS)
    except NoHeaderError as error:
        raise NotResultsError(f"{shown(path)}: found no header row of results. {_LAYOUTS}") from error
    _add(table, options, bundle)


def add_records(records: Iterable[Record], options: ImportOptions, bundle: Bundle) -> None:
    _add(sheet_of(records, _COLUMNS), options, bundle)


def _add(written: Sheet, options: ImportOptions, bundle: Bundle) -> None:
    table = without_summary_rows(_with_standard_names(written), bundle.warnings)
    if not table.rows:
        raise RetcalError(f"{table.where}: the table has a header and no rows of results.")
    if table.other_sheets:
        bundle.warnings.append(f"{table.where}: left out the other sheets: {listing(table.other_sheets)}.")
    models = arms_for_models(table, bundle.warnings)
    benchmarks = _name_screens(table) if "benchmark" in table.columns else {}
    columns = set(table.columns)
    cells: list[ImportedCell] = []
    if "task_id" in columns and columns & {"correct", "score"}:
        cells = read_grades(table, options.score_range)
    elif "correct" in columns:
        cells = read_totals(table, options.total)
    elif is_wide(table):
        cells = read_wide_totals(table, options.total, bundle.warnings)
    elif "delta" in columns:
        bundle.readings += read_readings(table)
    else:
        if len(columns & _COLUMNS) > 1:
            refuse_shares(table, table.columns)
        raise NotResultsError(f"{table.where}: the columns are {listing(table.headers)}. {_LAYOUTS}")
    for cell in cells:
        provenance = {"model": models[cell.arm]} if cell.arm in models else {}
        if benchmarks.get(cell.screen, cell.screen) != cell.screen:
            provenance["task"] = benchmarks[cell.screen]
        benchmark = cell.benchmark or cell.screen in benchmarks
        bundle.cells.append(replace(cell, provenance=provenance, benchmark=benchmark))


def _with_standard_names(table: Sheet) -> Sheet:
    renamed = {}
    for standard, others in _OTHER_NAMES.items():
        present = [other for other in others if other in table.columns]
        # Beside a total, an id numbers the rows and not the tasks.
        if standard in table.columns or not present or (standard == "task_id" and "total" in table.columns):
            continue
        if len(present) > 1:
            raise RetcalError(
                f"{table.where}: {' and '.join(present)} could each be the {standard}. Call one {standard}."
            )
        renamed[present[0]] = standard
    benchmark = _benchmark_column({renamed.get(column, column) for column in table.columns})
    if benchmark:
        renamed[benchmark] = "benchmark"
    for old, new in renamed.items():
        for row in table.rows:
            row.cells[new] = row.cells.pop(old, "")
    return replace(table, columns=tuple(renamed.get(column, column) for column in table.columns))


def _benchmark_column(columns: set[str]) -> str | None:
    names: tuple[str, ...] = _BENCHMARKS
    if not columns & {"correct", "delta"} and not columns >= {"task_id", "score"}:
        names = ()
    elif "task_id" not in columns:
        names += ("task", "task_name", "test", "suite")
    elif "screen" in columns:
        # The tasks of one quiz may come from several data sets.
        names = names[:3]
    return next((name for name in names if name in columns), None)


def _name_screens(table: Sheet) -> dict[str, str]:
    """Give each row its screen, and return the benchmark of each screen."""
    pairs = [(name_in(row, "benchmark"), name_in(row, "screen")) for row in table.rows]
    distinct = set(pairs)
    # A screen keeps its name if that is enough. A seed never is, since another file has the same seeds.
    screens = {screen for _, screen in distinct}
    has_seeds = any(column_name(header) == "seed" for header in table.headers)
    keeps_names = len(screens) == len(distinct) and not has_seeds
    benchmarks: dict[str, str] = {}
    for row, (benchmark, screen) in zip(table.rows, pairs, strict=True):
        name = benchmark
        if screen:
            name = screen if keeps_names else f"{benchmark}-{screen}"
        row.cells["screen"] = name
        benchmarks[name] = benchmark
    one_quiz = keeps_names and "screen" in table.columns and len(set(benchmarks.values())) == 1
    return {} if one_quiz else benchmarks
