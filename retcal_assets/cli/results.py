"""Commands that only read. They load neither Dagster nor torch."""

import math
import sys
from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from retcal_assets.cli.app import AsJson, Names, study_of
from retcal_assets.cli.output import figure, interval, say, say_next, show_json, show_table, warn
from retcal_assets.errors import RetcalError
from retcal_assets.messages import printable

if TYPE_CHECKING:
    from retcal_assets.calibration.readout import Readout
    from retcal_assets.store.catalog import Catalog

Screens = Annotated[Names, typer.Option(metavar="NAME", help="Use this screen. May be repeated.")]
_GRID_ROWS = 60
_ARMS_ACROSS = 6
_SHOWN_DELTAS = 10
_TABLE_ROWS = 1000


def status(context: typer.Context, as_json: AsJson = False) -> None:
    """Show the grid of cells.

    Example: retcal status
    """
    from retcal_assets.report.status import cell_rows

    catalog = study_of(context).catalog()
    cells = list(cell_rows(catalog))
    warn(filter(None, [catalog.settings_notice()]))
    if as_json:
        names = {"parent": catalog.config.parent, "arms": catalog.arms, "screens": list(catalog.screens)}
        show_json({**names, "cells": cells})
        return
    header, rows = _grid(catalog, cells)
    if cells:
        show_table(header, rows[-_GRID_ROWS:])
    if len(rows) > _GRID_ROWS:
        say(f"These are the last {_GRID_ROWS} of {len(rows)} rows; --json has all.")
    gated = {name for name, screen in catalog.screens.items() if screen.role != "calibration"}
    states = [cell["state"] for cell in cells if cell["screen"] not in gated]
    summary = (
        f"{len(catalog.arms)} arms, {len(catalog.screens)} screens: {states.count('done')} cells done, "
        f"{states.count('ungraded')} ungraded, {states.count('missing')} missing."
    )
    if gated:
        summary += f" Gate screens have {len(cells) - len(states)} more."
    if "ungraded" in states:
        summary += " `retcal run` grades the ungraded."
    if any(cell["authenticated"] is False for cell in cells):
        summary += " * marks imported, unauthenticated cells."
    say(summary)


def _grid(catalog: "Catalog", cells: Sequence[Mapping[str, Any]]) -> tuple[list[str], list[list[str]]]:
    """A row for each screen or, where there are more arms than fit across, for each arm."""
    text = {(cell["arm"], cell["screen"]): _cell_text(cell) for cell in cells}
    labels = {}
    for name, screen in catalog.screens.items():
        labels[name] = name if screen.role == "calibration" else f"{name} ({screen.role})"
    rows = []
    if len(catalog.arms) <= max(len(labels), _ARMS_ACROSS):
        for name, label in labels.items():
            rows.append([label, *(text.get((arm, name), "") for arm in catalog.arms)])
        return ["screen", *catalog.arms], rows
    for arm in catalog.arms:
        rows.append([arm, *(text.get((arm, name), "") for name in labels)])
    return ["arm", *labels.values()], rows


def readout(
    context: typer.Context,
    parent: Annotated[str | None, typer.Option(metavar="NAME", help="Default: the study's parent.")] = None,
    screen: Screens = None,
    as_json: AsJson = False,
) -> None:
    """Show the noise, and the protocol that it calls for.

    Example: retcal readout --json
    """
    from retcal_assets.calibration.readout import read_out

    catalog = study_of(context).catalog()
    result = read_out(catalog, catalog.require_parent(parent, "--parent"), screen or [])
    if result.refusals and not result.pairs:
        raise RetcalError(result.refusals[0])
    if as_json:
        warn(result.warnings)
        show_json(result.to_json())
    else:
        show_readout(result)
        show_next(result)


def show_next(result: "Readout") -> None:
    arms = result.calibration.arms
    if not arms:
        say_next("arm", "add", "NAME", "SOURCE", why="adds a model to compare with the parent")
    else:
        lowest = min(arms, key=lambda name: arms[name].pooled_delta or 0)
        say_next("compare", lowest, why="shows where its gap lies, and `retcal gate` gives a verdict")


def show_readout(result: "Readout") -> None:
    def latest(numbers: Sequence[float], form: str) -> str:
        shown = " ".join(format(number, form) for number in numbers[-_SHOWN_DELTAS:])
        return f"... {shown}" if len(numbers) > _SHOWN_DELTAS else shown

    warn(result.warnings)
    calibration = result.calibration
    show_table(
        ["arm", f"correct of {result.size}", "deltas", "mean", "95% interval", "delta SD", "flip SD"],
        [
            [result.parent, latest(list(result.parent_correct.values()), ".10g"), "(parent)", "", "", "", ""],
            *(
                [
                    name,
                    latest(arm.correct, ".10g"),
                    latest(arm.deltas, "+.6g"),
                    figure(arm.pooled_delta, "+.2f"),
                    interval(arm.low, arm.high, "+.2f"),
                    figure(arm.delta_sd),
                    figure(arm.flip_sd),
                ]
                for name, arm in calibration.arms.items()
            ),
        ],
    )
    say()
    between = interval(calibration.delta_sd_low, calibration.delta_sd_high) or "unknown"
    flips = interval(calibration.flip_sd_low, calibration.flip_sd_high)
    notes = {
        "delta_sd_pooled": f"95% interval {between}; this governs",
        "flip_sd_pooled": f"95% interval {flips}; the same, from flips",
        "level_sd_pooled": "of the scores themselves; governs nothing",
        "recommended_band": "for a single screen",
        "adjudication_protocol": "the screens that a gate starts with",
        "screens_needed": f"for a band of {float(result.band):.4g}",
    }
    for name, note in notes.items():
        value = getattr(calibration, name)
        form = ".4g" if isinstance(value, float) else ""
        if "_sd_" in name:
            form = ".4f"
        shown = figure(value, form) or "-"
        print(f"{name:<23}{shown:<15}{calibration.unavailable.get(name, note)}")
    rows = []
    for flag in result.flags:
        place = flag["reason"] or ("inside" if flag["inside"] else "outside")
        span = interval(flag["low"], flag["high"], "+.2f")
        rows.append([flag["arm"], flag["screen"], f"{flag['delta']:+g}", span, place])
    if rows:
        say()
        show_table(["earlier reading", "screen", "delta", "arm's range", "flag"], rows)
    say()
    say(result.summary())


def compare(
    context: typer.Context,
    arm: Annotated[str, typer.Argument(metavar="ARM", help="The arm in question.")],
    against: Annotated[str | None, typer.Option(metavar="NAME", help="Default: the study's parent.")] = None,
    screen: Screens = None,
    as_json: AsJson = False,
) -> None:
    """Show the paired difference between two arms, and where it lies.

    Example: retcal compare tuned --against base
    """
    from retcal_assets.calibration.comparison import compare_arms
    from retcal_assets.report.figures import SKILL_HEADER, side_notes, skill_rows

    result = compare_arms(study_of(context).catalog(), arm, against, screen or [])
    warn(result.warnings)
    if as_json:
        show_json(result.model_dump())
        return
    for line in (result.summary, *side_notes(result)):
        say(line)
    if len(result.skills) > 1:
        say()
        show_table(SKILL_HEADER, skill_rows(result))
    if result.empty_replies:
        say_next("show", arm, "--against", result.against, why="prints the tasks that it lost")
    else:
        say_next("report", why="writes a page with every comparison")


def sql(
    context: typer.Context,
    query: Annotated[
        str, typer.Argument(metavar="QUERY", help="One DuckDB query. SHOW TABLES lists the tables.")
    ],
    format_: Annotated[
        Literal["table", "csv", "json"],
        typer.Option("--format", help="CSV is safe to open in a spreadsheet."),
    ] = "table",
) -> None:
    """Run read-only SQL on the study's tables.

    Example: retcal sql "SELECT arm, skill, avg(correct::INT) FROM grades GROUP BY ALL"
    """
    from retcal_assets.files import write_csv
    from retcal_assets.report.publishing import run_query

    answer = run_query(study_of(context), query)
    if format_ == "csv":
        # A file gets the text as it is, but a terminal would obey it.
        rows: list[Sequence[Any]] = [answer.columns, *answer.rows]
        if sys.stdout.isatty():
            rows = [list(map(_printable, row)) for row in rows]
        write_csv(rows[0], rows[1:], sys.stdout)
    elif format_ == "json":
        repeated = [name for name in answer.columns if answer.columns.count(name) > 1]
        if repeated:
            raise RetcalError(
                f"Two columns are called {repeated[0]}, and JSON would keep only one. Rename one with AS."
            )
        show_json([dict(zip(answer.columns, map(_jsonable, row), strict=True)) for row in answer.rows])
    else:
        show_table(answer.columns, answer.rows[:_TABLE_ROWS])
        count = len(answer.rows)
        if count > _TABLE_ROWS:
            warn([f"These are the first {_TABLE_ROWS} of {count} rows. --format csv or json prints all."])


def _printable(value: object) -> object:
    return printable(value) if isinstance(value, str) else value


def _jsonable(value: object) -> object:
    if isinstance(value, list | tuple):
        return [_jsonable(item) for item in value]
    if isinstance(value, dict):
        return {str(key): _jsonable(item) for key, item in value.items()}
    if isinstance(value, float | Decimal):
        return float(value) if math.isfinite(value) else None
    return value


def _cell_text(cell: Mapping[str, Any]) -> str:
    if cell["state"] != "done":
        return str(cell["state"])
    star = "" if cell["authenticated"] else "*"
    return f"{cell['correct']}/{cell['size']}{star}"
