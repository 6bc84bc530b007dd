"""`retcal demo`: a whole small study on a real model, with a parent, a harmless copy and a harmed one."""

import logging

import typer

from retcal_assets.cli.app import home_of
from retcal_assets.cli.gates import show_verdicts
from retcal_assets.cli.output import say
from retcal_assets.cli.results import show_readout
from retcal_assets.errors import RetcalError

log = logging.getLogger(__name__)

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
PARENT = "parent"
COPIES = {"rounded_8bit": 8, "rounded_4bit": 4}
SCREENS = ["1", "2", "3", "4"]


def demo(context: typer.Context) -> None:
    """Run a whole small study on a real model.

    It calibrates SmolLM2-135M-Instruct and two rounded copies on four screens, gates both copies, and writes
    the report. That takes a few minutes on a CPU.

    Example: retcal --home demo-study demo
    """
    from retcal_assets.arms.rounding import write_rounded_copy
    from retcal_assets.defs import launch
    from retcal_assets.study.arms import authenticate_arm
    from retcal_assets.study.folder import SETTINGS_FILE, Study, create_study
    from retcal_assets.study.readout import read_out

    home = home_of(context)
    study = Study(home) if (home / SETTINGS_FILE).exists() else create_study(home, PARENT, "starter")
    catalog = study.catalog()
    parent = catalog.pinned.get(PARENT)
    is_demo = MODEL in parent.composite if parent else not catalog.arms
    if not is_demo or (study.config.parent, study.config.suite.name) != (PARENT, "starter"):
        raise RetcalError(f"{home} holds a study of your own. Run the demo in an empty folder, with --home.")
    if not parent:
        log.info("Fetching %s (270 MB, once).", MODEL)
    for name, source in {PARENT: MODEL, **{name: str(home / "models" / name) for name in COPIES}}.items():
        if name in COPIES and not (folder := home / "models" / name).exists():
            log.info("Rounding a copy to %d bits.", COPIES[name])
            write_rounded_copy(authenticate_arm(study, PARENT).model, folder, COPIES[name])
        if name not in catalog.pinned:
            launch.Launch(study, "add_arm", authenticated_composites={"name": name, "source": source}).run()
    launch.Launch(study, "draw_screens", frozen_screens={"count": len(SCREENS), "seed": 1}).run()
    launch.fill_grid(study, arms=[PARENT, *COPIES], screens=SCREENS)
    show_readout(read_out(study.catalog(), PARENT))
    say()
    results, error = launch.gate(study, arms=list(COPIES))
    show_verdicts(results)
    if error:
        raise error
    say(f"The report is at {launch.write_report(study)}")
