"""Which cells are missing, and filling them: one load of a model at a time, or side by side."""

import logging
import threading
from collections.abc import Sequence
from contextlib import suppress
from multiprocessing.pool import ThreadPool

from retcal_assets.config import Config
from retcal_assets.engines import default_devices
from retcal_assets.errors import RetcalError
from retcal_assets.names import listing, name_order
from retcal_assets.store.catalog import Catalog
from retcal_assets.study.arms import authenticate_arm, require_weights, warn_of_stray_settings
from retcal_assets.study.cluster import run_on_worker
from retcal_assets.study.folder import Study
from retcal_assets.study.generation import run_arm
from retcal_assets.study.grades import needs_grading
from retcal_assets.study.screens import frozen_tasks

log = logging.getLogger(__name__)

Work = dict[str, list[str]]
"""For each arm, the screens that it has yet to be run or graded on."""


def pending_work(catalog: Catalog, arms: Sequence[str] = (), screens: Sequence[str] = ()) -> Work:
    """What `run` has to do. By default, that is the pinned arms on every frozen calibration screen."""
    require_weights(catalog, arms)
    warn_of_stray_settings(catalog)
    if not arms and (passed_over := [arm for arm in catalog.pinned if catalog.gated_only(arm)]):
        log.info(
            "Pinned only to be gated, and so passed over unless named with --arm: %s.", listing(passed_over)
        )
    arms = arms or [arm for arm in catalog.pinned if not catalog.gated_only(arm)]
    names = [screen.screen for screen in catalog.require_screens(screens)] or _calibration_screens(catalog)
    for name in screens:
        frozen_tasks(catalog, name)
    wanted = {arm: unfinished(catalog, arm, names) for arm in sorted(set(arms))}
    if not any(wanted.values()) and not catalog.cells():
        lacking = "`retcal screen new` draws a screen" if catalog.pinned else "`retcal arm add` pins an arm"
        raise RetcalError(f"There is nothing to run yet: {lacking}.")
    return {arm: names for arm, names in wanted.items() if names}


def _calibration_screens(catalog: Catalog) -> list[str]:
    """The frozen ones, less those drawn from a suite that the study has since left."""
    frozen = [screen for screen in catalog.screens.values() if screen.frozen and screen.role == "calibration"]
    drawn = sorted((screen for screen in frozen if screen.seed is not None), key=lambda screen: screen.batch)
    outdated = [screen.screen for screen in drawn if screen.suite != drawn[-1].suite]
    if outdated:
        log.info(
            "Drawn from an earlier suite, and so passed over unless named with --screen: %s.",
            listing(outdated),
        )
    return [screen.screen for screen in frozen if screen.screen not in outdated]


def unfinished(catalog: Catalog, arm: str, screens: Sequence[str]) -> list[str]:
    return [name for name in screens if catalog.lacks(arm, name) or needs_grading(catalog.grid[arm][name])]


def parallel_arms(config: Config) -> int:
    return config.cluster.workers if config.cluster else len(config.engine.devices or default_devices())


def fill(study: Study, work: Work) -> dict[str, str]:
    """Run the missing cells. An arm that fails does not stop the others: it is returned, with the cause."""
    with study.running():
        return _fill(study, work)


def _fill(study: Study, work: Work) -> dict[str, str]:
    catalog = study.catalog()

    def place(arm: str) -> tuple[bool, bool, str]:
        """First the one that is loaded, and then the whole models, so that adapters follow their base."""
        pinned = catalog.pinned.get(arm)
        return (
            not (pinned and study.engines.holds(catalog.setup.identity(pinned))),
            bool(pinned and pinned.files.base),
            arm,
        )

    visits = [(arm, sorted(work[arm], key=name_order)) for arm in sorted(work, key=place)]
    if study.config.engine.order == "screen-major":
        cells = sorted((name_order(screen), arm, screen) for arm in work for screen in work[arm])
        visits = [(arm, [screen]) for _, arm, screen in cells]
    failures, stopped = dict[str, str](), threading.Event()

    def lacking(arm: str, screens: Sequence[str]) -> bool:
        catalog = study.catalog()
        return arm not in catalog.grid or any(catalog.lacks(arm, screen) for screen in screens)

    def visit(arm: str, screens: Sequence[str]) -> None:
        if arm not in failures and lacking(arm, screens):
            try:
                (run_on_worker if study.config.cluster else run_arm)(
                    study, arm, screens, lambda: not stopped.is_set()
                )
            except RetcalError as error:
                failures[arm] = str(error)
            if lacking(arm, screens):
                failures.setdefault(
                    arm, f"Arm {arm} still lacks cells: it, or study.toml, was changed while it ran."
                )

    def hash_ahead(arm: str, screens: Sequence[str]) -> None:
        if arm in catalog.pinned and not catalog.pinned[arm].files.server and lacking(arm, screens):
            with suppress(RetcalError):  # Its own turn says so.
                authenticate_arm(study, arm)

    if parallel_arms(study.config) == 1:
        with ThreadPool(1) as ahead:
            for index, each in enumerate(visits):
                following = [] if study.config.cluster else visits[index + 1 : index + 2]
                hashed = ahead.starmap_async(hash_ahead, following)
                visit(*each)
                hashed.wait()
        return failures
    # Each engine is a process of its own, so a thread only waits for one.
    with ThreadPool(parallel_arms(study.config)) as pool:
        try:
            pool.starmap(visit, visits, 1)
        finally:
            stopped.set()
    return failures


def raise_failures(failures: dict[str, str]) -> None:
    if failures:
        raise RetcalError("\n".join(failures.values()))
