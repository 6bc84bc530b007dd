"""The training files of a check, and the screen that leads up to what they hold."""

from collections.abc import Sequence
from itertools import product
from pathlib import Path

from retcal_assets.checks.probes import memorisation
from retcal_assets.checks.probes.evidence import Changes, Probed, Training
from retcal_assets.checks.result import status_of
from retcal_assets.evaluation.plans.gate_request import GateRequest
from retcal_assets.evaluation.probes.gathering import read_round
from retcal_assets.evaluation.probes.screens import store_probe
from retcal_assets.evaluation.running.cells import fill, unanswered_screens
from retcal_assets.evaluation.running.grades import grade_cells
from retcal_assets.evaluation.tasks.screens import derived_seed
from retcal_assets.store.study import Study
from retcal_assets.suites import recitation
from retcal_assets.suites.corpora import file_sha256
from retcal_assets.suites.freezing import indexed


def reciting(study: Study, request: GateRequest) -> list[str]:
    """The arms that recite. This takes seconds, so it is asked before the suite is."""
    training = request.training
    if not training or not training.screen:
        return []
    # An arm that cannot be run is reported when the suite comes to it.
    fill(study, unanswered_screens(study.catalog(), [*request.controls, *request.arms], [training.screen]))
    grade_cells(study)
    arms = []
    for arm, control in product(request.arms, request.controls):
        led_up = read_round(study.catalog(), arm, control, training.screen)
        results = memorisation.check(Probed(control, Changes(), training=training, led_up=led_up))
        if status_of(results) == "fail" and arm not in arms:
            arms.append(arm)
    return arms


def read_training(study: Study, paths: Sequence[Path]) -> Training | None:
    """From here on, the study keeps their prompts out of its tasks."""
    if not paths:
        return None
    for path in paths:
        indexed(path)  # It raises for a file that cannot be read, before any model runs.
    study.trained_on = paths
    digests = sorted({file_sha256(path) for path in paths})
    found = recitation.lead_ups(paths)
    if not found.tasks:
        return Training(sha256=digests, found={}, screen=None)
    names = sorted(path.name for path in paths)
    screen = str(derived_seed([memorisation.NAME, recitation.VERSION, digests, names]))
    store_probe(study, screen, memorisation.NAME, found.tasks)
    return Training(sha256=digests, found=found.found, screen=screen)
