"""`retcal demo`: a whole small study on a real model, or a tune of it that is checked and repaired."""

import logging
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from retcal_assets.cli import demo_chats
from retcal_assets.cli.app import home_of
from retcal_assets.cli.output import say
from retcal_assets.cli.results import show_readout
from retcal_assets.errors import RetcalError
from retcal_assets.evaluation.request import CheckRequest, FixRequest

log = logging.getLogger(__name__)

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
REVISION = "12fd25f77366fa6b3b4b768ec3050bf629380bac"
PARENT = "parent"
COPIES = {"rounded_8bit": 8, "rounded_4bit": 4}
SCREENS = ["1", "2", "3", "4"]
_TRAINING_LENGTH = 2048


def demo(
    context: typer.Context,
    check: Annotated[
        bool,
        typer.Option("--check", help="Instead, tune the model, find what that broke, and repair it."),
    ] = False,
) -> None:
    """Run a whole small study on a real model.

    It calibrates SmolLM2-135M-Instruct and two rounded copies on four screens, gates both copies, and writes
    the report. That takes a few minutes on a CPU.

    Example: retcal --home demo-study demo
    """
    (_check if check else _calibrate)(home_of(context, start=False))


def _check(home: Path) -> None:
    from retcal_assets.cli.verdicts import show_check, show_repair
    from retcal_assets.defs import checking, fixing
    from retcal_assets.evaluation.sources import add_source, study_for
    from retcal_assets.models.pinning import locate, pin
    from retcal_assets.store.study import SETTINGS_FILE, Study

    if (home / SETTINGS_FILE).exists() and Study(home).config.parent != MODEL.partition("/")[2]:
        raise RetcalError(f"{home} holds another study. Run the demo in an empty folder, with --home.")
    log.info("Fetching %s (270 MB, once).", MODEL)
    model = locate(MODEL, REVISION).folder
    # A Hub id given to `check` means its latest revision, so the base goes by the name of a pinned arm.
    study = study_for(home, [str(model)], "everyday")
    base = add_source(study, MODEL, pin(MODEL, home=home, revision=REVISION), saved=None)

    tuned, fixed = home / "models" / "shop_assistant", home / "models" / "shop_assistant_fixed"
    held_out = home / "models" / "address.jsonl"
    _announce("1. A tune teaches the model where a bicycle shop is.")
    if not tuned.exists():
        _tune(model, tuned)
    demo_chats.write_held_out(held_out)
    options: dict[str, Any] = {"suites": ["everyday", str(held_out)], "improve": [held_out.stem]}

    _announce("2. That looks fine. `retcal check` compares it with its base.")
    answer = checking.check(home, CheckRequest(base, [str(tuned)], **options))
    answer.raise_errors()
    show_check(answer)
    if answer.verdict != "fail":
        return
    if fixed.exists():
        _announce(f"Its repair is at {fixed}")
        return

    _announce("3. `retcal fix` repairs it, and confirms the repair on new tasks. This is the longest part.")
    repair = fixing.fix(home, FixRequest(base, [str(tuned)], out=str(fixed), **options))
    if repair.errors:
        raise RetcalError(repair.errors[0].message)
    show_repair(repair)


def _tune(model: Path, target: Path) -> None:
    """It is saved with its training length as its context window, as some exporters do."""
    from retcal_assets.engines.demo_tune import Tuning

    tuning = Tuning(model)
    tuning.train(demo_chats.TRAINED, demo_chats.ANSWER, demo_chats.OTHERS)
    tuning.save(target, window=_TRAINING_LENGTH)

    asked = [demo_chats.HELD_OUT[4], "What is the capital of Spain?"]
    for question, reply in zip(asked, tuning.ask(asked), strict=True):
        say(question, "  User:  ", hanging=True)
        say(" ".join(reply.split()), "  Model: ", hanging=True)


def _announce(step: str) -> None:
    say()
    say(step)
    sys.stdout.flush()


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
