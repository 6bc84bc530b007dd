"""Commands that start, fill and serve a study."""

from pathlib import Path
from typing import Annotated

import typer

from retcal_assets.cli.app import Names, RoleOption, home_of, study_of
from retcal_assets.cli.output import say


def init(
    context: typer.Context,
    parent: Annotated[
        str, typer.Option(metavar="NAME", help="The arm that others are measured against.")
    ] = "parent",
    suite: Annotated[
        str, typer.Option(metavar="NAME", help="core13, or starter for very small models.")
    ] = "core13",
) -> None:
    """Start a study, with a commented study.toml.

    Example: retcal init --parent base --suite core13
    """
    from retcal_assets.study.folder import create_study

    study = create_study(home_of(context), parent, suite)
    say(f"Started a study in {study.home}. Next, `retcal arm add {parent} SOURCE`, or `retcal import PATH`.")


def demo(context: typer.Context) -> None:
    """Run a whole small study on a real model.

    It calibrates SmolLM2-135M-Instruct and two rounded copies on four screens, gates both copies, and writes
    the report. That takes a few minutes on a CPU.

    Example: retcal --home demo-study demo
    """
    from retcal_assets.cli.gates import show_verdicts
    from retcal_assets.cli.results import show_readout
    from retcal_assets.defs import actions, gating
    from retcal_assets.defs.demo import COPIES, PARENT, calibrate_demo
    from retcal_assets.study.readout import read_out

    study = calibrate_demo(home_of(context))
    show_readout(read_out(study.catalog(), PARENT))
    say()
    outcome = gating.gate(study, list(COPIES))
    show_verdicts(outcome.results)
    actions.raise_failures(outcome.failures)
    say(f"The report is at {actions.write_report(study)}")


def run(
    context: typer.Context,
    arm: Annotated[Names, typer.Option(metavar="NAME", help="Only this arm. May be repeated.")] = None,
    screen: Annotated[Names, typer.Option(metavar="NAME", help="Only this screen. May be repeated.")] = None,
) -> None:
    """Run what is missing on the calibration screens, then the readout.

    Example: retcal run --arm tuned --screen 1 --screen 2
    """
    from retcal_assets.cli.results import show_readout
    from retcal_assets.defs import actions
    from retcal_assets.study.readout import study_readout

    study = study_of(context)
    actions.run(study, arm or [], screen or [])
    if readout := study_readout(study.catalog()):
        show_readout(readout)
    else:
        say(f"There is no readout yet, since the parent, {study.config.parent}, is not among the arms.")


def import_(
    context: typer.Context,
    paths: Annotated[list[Path], typer.Argument(metavar="PATH...", help="Files or folders.")],
    arm: Annotated[
        str | None, typer.Option(metavar="NAME", help="The arm that the results belong to.")
    ] = None,
    screen: Annotated[str | None, typer.Option(metavar="NAME", help="The screen that they are on.")] = None,
    metric: Annotated[
        Names, typer.Option(metavar="NAME", help="A log's metric or scorer. May be repeated.")
    ] = None,
    filter_: Annotated[
        Names, typer.Option("--filter", metavar="NAME", help="An lm-eval filter. May be repeated.")
    ] = None,
    total: Annotated[
        int | None, typer.Option(min=1, help="Tasks per screen, for totals that do not say.")
    ] = None,
    role: RoleOption = None,
) -> None:
    """Bring in results that were made elsewhere.

    It recognises totals, per-task grades, earlier readings, completions, OpenAI batch output, and lm-eval and
    Inspect logs. All of them are stored, or none.

    Example: retcal import out/base out/tuned --filter flexible-extract
    """
    from retcal_assets.defs import actions
    from retcal_assets.importers import ImportOptions
    from retcal_assets.names import listing

    study = study_of(context)
    options = ImportOptions(arm, screen, tuple(metric or ()), tuple(filter_ or ()), total)
    result = actions.import_results(study, paths, options, role and role.value)
    scores: dict[str, list[str]] = {}
    for (name, on), cell in sorted(result.added.items()):
        scores.setdefault(name, []).append(f"{cell.correct(study.config.grading.rule)}/{cell.size} on {on}")
    for name, cells in scores.items():
        say(f"{name}: {listing(cells)}")
    say(
        f"Imported {len(result.added)} cells and {result.new_readings} earlier readings"
        + (f"; {result.unchanged} cells were stored already." if result.unchanged else ".")
    )


def regrade(context: typer.Context) -> None:
    """Apply the grading rule in study.toml, without a model.

    Completions that are ungraded, or were graded by an older retcal, are graded again. Recorded verdicts stay.

    Example: retcal regrade
    """
    from retcal_assets.defs import actions
    from retcal_assets.study.marking import rule_differences

    study = study_of(context)
    graded = actions.regrade(study)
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
    from retcal_assets.defs import actions

    say(f"The report is at {actions.write_report(study_of(context), out)}")


def ui(
    context: typer.Context, port: Annotated[int, typer.Option(min=1, max=65535, help="On loopback.")] = 3000
) -> None:
    """Serve the Dagster UI, and run the schedule and sensors.

    Example: retcal ui --port 3001
    """
    study = study_of(context)

    from retcal_assets.defs.ui import serve

    serve(study, port)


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

    from retcal_assets.defs.cluster import serve

    serve(study, device)
