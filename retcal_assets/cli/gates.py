"""`retcal gate` and `retcal plan`."""

from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import typer

from retcal_assets.cli import options
from retcal_assets.cli.app import VERDICT_CODES, AsJson, Finished, Names, home_of, study_of
from retcal_assets.cli.options import Advisory, Band, Floor, Improve, Markdown, Protocol, Redraw, Tolerance
from retcal_assets.cli.output import say, say_next, show_json, show_table, warn
from retcal_assets.errors import RetcalError, arm_errors

if TYPE_CHECKING:
    from retcal_assets.stats.planning import Plan


def gate(
    context: typer.Context,
    arms: Annotated[
        list[str], typer.Argument(metavar="ARM...", help="Several arms share screens and control cells.")
    ],
    against: Annotated[
        Names, typer.Option(metavar="NAME", help="A control. May be repeated. Default: the parent.")
    ] = None,
    screen: Annotated[
        Names, typer.Option(metavar="NAME", help="Judge this stored screen or benchmark. May be repeated.")
    ] = None,
    tolerance: Tolerance = None,
    improve: Improve = None,
    advisory: Advisory = None,
    max_tasks: options.MaxTasks = None,
    protocol: Protocol = None,
    band: Band = None,
    redraw: Redraw = False,
    floor: Floor = None,
    as_json: AsJson = False,
    markdown: Markdown = False,
    junit: options.Junit = None,
    model_card: options.ModelCard = None,
) -> None:
    """Decide whether arms forgot, on fresh screens or on benchmarks.

    Asking again resumes the gate or repeats its verdict. Exit codes: 0 pass, 1 fail, 2 error, 3 undecided.

    Example: retcal gate tuned --protocol sequential
    """
    from retcal_assets.cli.verdicts import show_gate
    from retcal_assets.defs import launch
    from retcal_assets.report.markdown import gate_markdown
    from retcal_assets.report.verdict_files import VerdictFiles
    from retcal_assets.stats.verdict import worst

    files = VerdictFiles(junit, model_card)
    files.begin(arms)
    options.require_one_format(as_json, markdown)
    names = {"arms": arms, "against": against or [], "screens": screen or []}
    names |= {"tolerance": tolerance or [], "improve": improve or [], "advisory": advisory or []}
    error: RetcalError | OSError | None
    try:
        study = study_of(context)
        results, error = launch.gate(
            study, **names, protocol=protocol, band=band, max_tasks=max_tasks, redraw=redraw, floor=floor
        )
    except (RetcalError, OSError) as failure:
        results, error = [], failure
    errors = arm_errors(error, arms)
    for verdict in results:
        warn(verdict.warnings)
    if as_json:
        for verdict in results:
            show_json(verdict.model_dump())
        for arm_error in errors:
            show_json(asdict(arm_error) | {"verdict": "error"})
    elif markdown:
        print(gate_markdown(results, errors), end="")
    elif results:
        show_gate(results)
        say_next("report", why="writes a page for a reviewer")
    files.write(results, errors)
    raise error or Finished(VERDICT_CODES[worst(verdict.verdict for verdict in results)])


def plan(
    context: typer.Context,
    sd: Annotated[
        float | None, typer.Option(help="The SD of a delta. Default: the study's own noise.")
    ] = None,
    size: Annotated[
        int | None, typer.Option(min=1, help="With --sd, tasks per screen. Default: the study's, or 104.")
    ] = None,
    band: Band = None,
    loss: Annotated[float | None, typer.Option(help="The loss to detect. Default: twice the band.")] = None,
    false_fail: Annotated[float, typer.Option(help="The accepted chance of failing a harmless arm.")] = 0.025,
    miss: Annotated[float, typer.Option(help="The accepted chance of passing that loss.")] = 0.025,
    as_json: AsJson = False,
) -> None:
    """Show error rates, the screens that a loss needs, and the tolerance that each benchmark supports.

    Example: retcal plan --sd 4.3 --loss 6
    """
    from retcal_assets.calibration.planning import plan_gates

    result, benchmarks = plan_gates(
        home_of(context), sd=sd, size=size, band=band, loss=loss, false_fail=false_fail, miss=miss
    )
    if as_json:
        show_json((asdict(result) if result else {}) | {"benchmarks": benchmarks})
        return
    if result:
        _show_plan(result)
    if benchmarks:
        say("A harmless arm passes all of these about 95% of the time, at these tolerances or wider ones:")
        rows = []
        for benchmark in benchmarks:
            flips = f"{benchmark['flip_rate']:.1%}"
            if not benchmark["measured"]:
                flips += " (assumed)"
            rows.append([benchmark["name"], f"{benchmark['tasks']:,}", flips, benchmark["tolerance"]])
        show_table(["benchmark", "tasks", "flips", "tolerance in points"], rows)


def _show_plan(result: "Plan") -> None:
    from retcal_assets.report.figures import percent

    say(f"For screens of {result.size} tasks and a band of {result.band:.4g}, from {result.method}.")
    for title, field, form in (
        ("Chance of failing", "fail", ".1%"),
        ("Chance of undecided", "undecided", ".1%"),
        ("Mean screens", "screens", ".1f"),
    ):
        say()
        rows = []
        for protocol, curve in result.curves.items():
            rows.append([protocol, *(format(getattr(point, field), form) for point in curve)])
        show_table([f"{title}, at a true loss of", *(f"{step:.3g}" for step in result.losses)], rows)
    say()
    if result.skill_loss_cost:
        costs = ", ".join(f"{name} {percent(cost)}" for name, cost in result.skill_loss_cost.items())
        say(f"fail_on_skill_loss adds to the chance of failing a harmless arm at most: {costs}.")
    else:
        say(f"The cost of fail_on_skill_loss is not known: {result.unavailable['skill_loss_cost']}.")
    found = result.detection
    if found:
        say(
            f"To detect a loss of {found.loss:.3g}, pool {found.screens} screens ({found.tasks:,} tasks) with a band "
            f"of {found.band:g}. That fails a harmless arm {percent(found.false_fail)} of the time, and misses the "
            f"loss {percent(found.miss)} of the time."
        )
    else:
        say(f"That is out of reach: {result.unavailable['detection']}.")
