"""Commands that start, fill and serve a study."""

from pathlib import Path
from typing import Annotated

import typer

from retcal_assets.cli import options
from retcal_assets.cli.app import Names, RoleOption, home_of, launch, study_of
from retcal_assets.cli.output import say, say_next
from retcal_assets.errors import RetcalError


def init(
    context: typer.Context,
    parent: Annotated[
        str, typer.Option(metavar="NAME", help="The arm that others are measured against.")
    ] = "parent",
    suite: Annotated[
        str, typer.Option(metavar="NAME", help="core13, everyday, or starter for very small models.")
    ] = "core13",
) -> None:
    """Start a study, with a commented study.toml.

    Example: retcal init --parent base --suite core13
    """
    from retcal_assets.store.study import create_study

    study = create_study(home_of(context, start=False), parent, suite)
    say(f"Started a study in {study.home}. Next, `retcal arm add {parent} SOURCE`, or `retcal import PATH`.")


def run(
    context: typer.Context,
    arm: Annotated[Names, typer.Option(metavar="NAME", help="Only this arm. May be repeated.")] = None,
    screen: Annotated[Names, typer.Option(metavar="NAME", help="Only this screen. May be repeated.")] = None,
) -> None:
    """Run what is missing on the calibration screens, then the readout.

    Example: retcal run --arm tuned --screen 1 --screen 2
    """
    study = study_of(context)

    from retcal_assets.calibration.readout import study_readout
    from retcal_assets.cli.results import show_next, show_readout
    from retcal_assets.defs.launch import fill_grid

    fill_grid(study, arms=arm or [], screens=screen or [])
    readout = study_readout(study.catalog())
    if readout:
        show_readout(readout)
        show_next(readout)
    else:
        say(f"There is no readout yet, since the parent, {study.config.parent}, is not among the arms.")


def import_(
    context: typer.Context,
    paths: Annotated[list[str], typer.Argument(metavar="PATH...", help="Files or folders.")],
    arm: Annotated[
        str | None, typer.Option(metavar="NAME", help="The arm that the results belong to.")
    ] = None,
    screen: Annotated[str | None, typer.Option(metavar="NAME", help="The screen that they are on.")] = None,
    metric: options.Metric = None,
    filter_: options.Filter = None,
    score_range: options.ScoreRange = None,
    total: Annotated[
        int | None, typer.Option(min=1, help="Tasks per screen, for totals that do not say.")
    ] = None,
    role: RoleOption = None,
) -> None:
    """Bring in results that were made elsewhere.

    It recognises totals, per-task grades, earlier readings, completions, OpenAI batch output, and lm-eval,
    Inspect and lighteval logs. All of them are stored, or none.

    Example: retcal import out/base out/tuned --filter flexible-extract
    """
    config = {
        "paths": paths,
        "arm": arm,
        "screen": screen,
        "metrics": metric or [],
        "filters": filter_ or [],
        "score_range": score_range,
        "total": total,
        "role": role,
    }
    run = launch(
        study_of(context), "import_results", imported_results=config, pooled_readout={"chart": False}
    )
    for line in run.reported("imported"):
        say(line)
    say_next("compare", "ARM", why="shows an arm's gap, and `retcal gate ARM --screen NAME` judges it")


def regrade(
    context: typer.Context,
    scorer: options.Scorer = None,
    screen: Annotated[
        Names, typer.Option(metavar="NAME", help="Give the scorer to this one. Default: every task file's.")
    ] = None,
) -> None:
    """Apply another scorer, or the grading rule in study.toml, without a model.

    Completions that are ungraded, or were graded by an older retcal, are graded again. Recorded verdicts stay.

    Example: retcal regrade --scorer math --screen aime
    """
    study = study_of(context)
    if screen and not scorer:
        raise RetcalError("--screen goes with --scorer.")
    if scorer:
        stored = study.catalog().screens.values()
        task_files = [row.screen for row in stored if row.frozen and row.seed is None]
        names = screen or task_files
        if not names:
            raise RetcalError("The study has no task file to give a scorer to. Name screens with --screen.")
        launch(study, "draw_screens", frozen_screens={"rescore": names, "scorer": scorer})

    from retcal_assets.evaluation.running.grades import rule_differences

    graded = launch(study, "refresh").reported("cells_graded")
    differing, without = rule_differences(study.catalog())
    say(
        f"The {study.config.grading.rule} grade governs; the two rules differ on {differing} tasks. "
        f"{graded} cells were graded anew, and recorded verdicts are unchanged."
    )
    if without:
        say(f"{without} cells came without completions, and keep the grades that they were imported with.")


def report(
    context: typer.Context,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Default: report.html in the study.")
    ] = None,
) -> None:
    """Write one HTML page that opens offline.

    Example: retcal report --out tuned.html
    """
    study = study_of(context)

    from retcal_assets.defs.launch import write_report

    say(f"The report is at {write_report(study, out)}")


def ui(
    context: typer.Context, port: Annotated[int, typer.Option(min=1, max=65535, help="On loopback.")] = 3000
) -> None:
    """Serve the Dagster UI, and run the schedule and sensors. It needs no study: its job check starts one.

    Example: retcal ui --port 3001
    """
    from retcal_assets.defs.ui import serve

    serve(home_of(context, start=True), port)


def worker(
    context: typer.Context,
    device: Annotated[
        str | None, typer.Option(help="Such as cuda:1. Default: the first GPU, else cpu.")
    ] = None,
) -> None:
    """Serve one device to the study's cluster.

    Example: retcal --home /shared/study worker --device cuda:1
    """
    study = study_of(context)

    from retcal_assets.evaluation.running.cluster import serve

    serve(study, device)
