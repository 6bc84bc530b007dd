"""A whole small study on a real model: a parent, a harmless copy and a harmed one."""

import logging
from pathlib import Path

from retcal_assets.composites.rounding import write_rounded_copy
from retcal_assets.defs import actions
from retcal_assets.errors import RetcalError
from retcal_assets.study.arms import authenticate_arm
from retcal_assets.study.folder import SETTINGS_FILE, Study, create_study

log = logging.getLogger(__name__)

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
PARENT = "parent"
COPIES = {"rounded_8bit": 8, "rounded_4bit": 4}
SCREENS = ("1", "2", "3", "4")


def calibrate_demo(home: Path) -> Study:
    """Make the demo's study in `home`, or finish it, as far as its readout."""
    study = Study(home) if (home / SETTINGS_FILE).exists() else create_study(home, PARENT, "starter")
    catalog = study.catalog()
    parent = catalog.pinned.get(PARENT)
    is_demo = MODEL in parent.composite if parent else not catalog.arms
    if not is_demo or (study.config.parent, study.config.suite.name) != (PARENT, "starter"):
        raise RetcalError(f"{home} holds a study of your own. Run the demo in an empty folder, with --home.")
    if not parent:
        log.info("Fetching %s (270 MB, once).", MODEL)
        actions.pin_arm(study, PARENT, MODEL)
    for name, bits in COPIES.items():
        folder = home / "models" / name
        if not folder.exists():
            log.info("Rounding a copy to %d bits.", bits)
            write_rounded_copy(authenticate_arm(study, PARENT).model, folder, bits)
        if name not in catalog.pinned:
            actions.pin_arm(study, name, str(folder))
    actions.draw_screens(study, len(SCREENS), seed=int(SCREENS[0]))
    actions.run(study, [PARENT, *COPIES], SCREENS)
    return study
