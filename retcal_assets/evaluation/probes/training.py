"""The training files of a check, and the screen that leads up to what they hold."""

from collections.abc import Sequence
from pathlib import Path

from retcal_assets.checks.probes import memorisation
from retcal_assets.checks.probes.evidence import Training
from retcal_assets.evaluation.tasks.screens import derived_seed, store_probe
from retcal_assets.store.study import Study
from retcal_assets.suites import recitation
from retcal_assets.suites.corpora import file_sha256
from retcal_assets.suites.freezing import indexed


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
