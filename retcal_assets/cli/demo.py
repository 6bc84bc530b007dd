"""`retcal demo`: a whole small study on a real model, with a parent, a harmless copy and a harmed one."""

import logging
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from retcal_assets.cli.app import home_of
from retcal_assets.cli.output import say
from retcal_assets.cli.results import show_readout
from retcal_assets.errors import RetcalError
from retcal_assets.evaluation.request import CheckRequest

log = logging.getLogger(__name__)

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
REVISION = "12fd25f77366fa6b3b4b768ec3050bf629380bac"
PARENT = "parent"
COPIES = {"rounded_8bit": 8, "rounded_4bit": 4}
SCREENS = ["1", "2", "3", "4"]


def demo(
    context: typer.Context,
    check: Annotated[
        bool,
        typer.Option(
            "--check", help="Check three copies instead: a pass, a lost skill and a packaging fault."
        ),
    ] = False,
) -> None:
    """Run a whole small study on a real model.

    It calibrates SmolLM2-135M-Instruct and two rounded copies on four screens, gates both copies, and writes
    the report. That takes a few minutes on a CPU.

    Example: retcal --home demo-study demo
    """
    (_check if check else _calibrate)(home_of(context, start=False))


def _check(home: Path) -> None:
    from retcal_assets.cli.verdicts import show_check
    from retcal_assets.defs import checking
    from retcal_assets.evaluation.sources import add_source, study_for
    from retcal_assets.models.damage import write_with_stop_token, write_without_tokens
    from retcal_assets.models.pinning import locate, pin
    from retcal_assets.models.rounding import write_rounded_copy
    from retcal_assets.store.study import SETTINGS_FILE, Study

    if (home / SETTINGS_FILE).exists() and Study(home).config.parent != MODEL.partition("/")[2]:
        raise RetcalError(f"{home} holds another study. Run the demo in an empty folder, with --home.")
    log.info("Fetching %s (270 MB, once), and making three copies of it.", MODEL)
    model = locate(MODEL, REVISION).folder
    copies = {
        home / "models" / "rounded_10bit": partial(write_rounded_copy, bits=10),
        home / "models" / "pruned_vocabulary": partial(write_without_tokens, character="{"),
        home / "models" / "wrong_stop_token": partial(write_with_stop_token, token="<|endoftext|>"),
    }
    for folder, write in copies.items():
        if not folder.exists():
            write(model, folder)
    # A Hub id given to `check` means its latest revision, so the base goes by the name of a pinned arm.
    study = study_for(home, [str(model)], "everyday")
    base = add_source(study, MODEL, pin(MODEL, home=home, revision=REVISION), saved=None)
    answer = checking.check(home, CheckRequest(base, list(map(str, copies))))
    answer.raise_errors()
    show_check(answer)


def _calibrate(home: Path) -> None:
    from retcal_assets.calibration.readout import read_out
    from retcal_assets.cli.verdicts import show_gate
    from retcal_assets.defs import launch
    from retcal_assets.evaluation.running.arms import authenticate_arm
    from retcal_assets.models.rounding import write_rounded_copy
    from retcal_assets.store.study import SETTINGS_FILE, Study, create_study

    study = Study(home) if (home / SETTINGS_FILE).exists() else create_study(home, PARENT, "starter")
    catalog = study.catalog()
    parent = catalog.pinned.get(PARENT)
    is_demo = MODEL in parent.composite if parent else not catalog.arms
    if not is_demo or (study.config.parent, study.config.suite.name) != (PARENT, "starter"):
        raise RetcalError(f"{home} holds a study of your own. Run the demo in an empty folder, with --home.")
    if not parent:
        log.info("Fetching %s (270 MB, once).", MODEL)
        arm = {"name": PARENT, "source": MODEL, "revision": REVISION}
        launch.Launch(study, "add_arm", authenticated_composites=arm).run()
    for name, bits in COPIES.items():
        folder = home / "models" / name
        if not folder.exists():
            log.info("Rounding a copy to %d bits.", bits)
            write_rounded_copy(authenticate_arm(study, PARENT).model, folder, bits)
        if name not in catalog.pinned:
            arm = {"name": name, "source": str(folder)}
            launch.Launch(study, "add_arm", authenticated_composites=arm).run()
    launch.Launch(study, "draw_screens", frozen_screens={"count": len(SCREENS), "seed": 1}).run()
    launch.fill_grid(study, arms=[PARENT, *COPIES], screens=SCREENS)
    show_readout(read_out(study.catalog(), PARENT))
    say()
    results, error = launch.gate(study, arms=list(COPIES))
    show_gate(results)
    if error:
        raise error
    say(f"The report is at {launch.write_report(study)}")
