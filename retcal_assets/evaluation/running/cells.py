"""Which cells are missing, and filling them: one load of a model at a time, or side by side."""

import logging
import threading
from collections.abc import Sequence
from contextlib import suppress
from itertools import chain
from multiprocessing.pool import ThreadPool
from typing import NamedTuple

from retcal_assets.engines import default_devices
from retcal_assets.errors import ArmsFailed, RetcalError
from retcal_assets.evaluation.running.arms import authenticate_arm, require_weights, warn_of_stray_settings
from retcal_assets.evaluation.running.cluster import run_on_worker
from retcal_assets.evaluation.running.generation import run_arm
from retcal_assets.evaluation.running.grades import needs_grading
from retcal_assets.evaluation.tasks.screens import frozen_tasks
from retcal_assets.names import listing, name_order
from retcal_assets.store.catalog import Catalog
from retcal_assets.store.study import Study

log = logging.getLogger(__name__)

Work = dict[str, list[str]]
"""For each arm, the screens that it has yet to be run or graded on."""


def pending_work(catalog: Catalog, arms: Sequence[str] = (), screens: Sequence[str] = ()) -> Work:
    """What `run` has to do. By default, that is the pinned arms on every frozen calibration screen."""
    require_weights(catalog, arms)
    warn_of_stray_settings(catalog)
    passed_over = [arm for arm in catalog.pinned if catalog.gated_only(arm)]
    if passed_over and not arms:
        log.info(
            "Pinned only to be gated, and so passed over unless named with --arm: %s.", listing(passed_over)
        )
    arms = arms or [arm for arm in catalog.pinned if not catalog.gated_only(arm)]
    names = [screen.screen for screen in catalog.require_screens(screens)] or _calibration_screens(catalog)
    for name in screens:
        frozen_tasks(catalog, name)  # It raises for a screen that cannot be run.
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


def unanswered_screens(catalog: Catalog, arms: Sequence[str], names: Sequence[str]) -> Work:
    """The frozen ones among these screens that arms with weights have yet to be run on."""
    frozen = [name for name in names if name in catalog.screens and catalog.screens[name].frozen]
    work = {}
    for arm in arms:
        if arm not in catalog.pinned:
            continue
        lacking = [name for name in frozen if name not in catalog.grid[arm]]
        if lacking:
            work[arm] = lacking
    return work


def tasks_in(catalog: Catalog, work: Work) -> int:
    return sum(catalog.screens[name].size for name in chain.from_iterable(work.values()))


def parallel_arms(study: Study) -> int:
    if study.config.cluster:
        return study.config.cluster.workers
    return len(study.devices or default_devices())


def fill(study: Study, work: Work) -> dict[str, str]:
    """Run the missing cells. An arm that fails does not stop the others: it is returned, with the cause."""
    with study.running():
        filling = _Filling(study)
        visits = _visits(study, work)
        if parallel_arms(study) == 1:
            filling.in_turn(visits)
        else:
            filling.side_by_side(visits)
        return filling.failures


class _Visit(NamedTuple):
    """One load of an arm."""

    arm: str
    screens: list[str]


def _visits(study: Study, work: Work) -> list[_Visit]:
    catalog = study.catalog()

    def place(arm: str) -> tuple[bool, bool, str]:
        """First the one that is loaded, and then the whole models, so that adapters follow their base."""
        pinned = catalog.pinned.get(arm)
        is_loaded = pinned and study.engines.holds(catalog.setup.identity(pinned))
        return not is_loaded, bool(pinned and pinned.files.base), arm

    if study.config.engine.order == "arm-major":
        return [_Visit(arm, sorted(work[arm], key=name_order)) for arm in sorted(work, key=place)]
    visits = []
    for arm, screens in work.items():
        visits += [_Visit(arm, [screen]) for screen in screens]
    return sorted(visits, key=lambda visit: (name_order(visit.screens[0]), visit.arm))


class _Filling:
    def __init__(self, study: Study) -> None:
        self.failures: dict[str, str] = {}
        self._study = study
        self._stopped = threading.Event()

    def in_turn(self, visits: list[_Visit]) -> None:
        """While one arm runs, the next one's files are hashed."""
        with ThreadPool(1) as ahead:
            for index, visit in enumerate(visits):
                following = [] if self._study.config.cluster else visits[index + 1 : index + 2]
                hashed = ahead.map_async(self._hash, following)
                self._run(visit)
                hashed.wait()

    def side_by_side(self, visits: list[_Visit]) -> None:
        """Each engine is a process of its own, so a thread only waits for one."""
        with ThreadPool(parallel_arms(self._study)) as pool:
            try:
                pool.map(self._run, visits, chunksize=1)
            finally:
                self._stopped.set()

    def _run(self, visit: _Visit) -> None:
        arm = visit.arm
        if arm in self.failures or not self._lacks_cells(visit):
            return
        run = run_on_worker if self._study.config.cluster else run_arm
        try:
            run(self._study, arm, visit.screens, lambda: not self._stopped.is_set())
        except RetcalError as error:
            self.failures[arm] = str(error)
            return
        if self._lacks_cells(visit):
            self.failures[arm] = f"{arm} still lacks replies: it, or study.toml, was changed while it ran."

    def _hash(self, visit: _Visit) -> None:
        pinned = self._study.catalog().pinned.get(visit.arm)
        if pinned and not pinned.files.server and self._lacks_cells(visit):
            with suppress(RetcalError):  # Its own turn says so.
                authenticate_arm(self._study, visit.arm)

    def _lacks_cells(self, visit: _Visit) -> bool:
        catalog = self._study.catalog()
        if visit.arm not in catalog.grid:
            return True
        return any(catalog.lacks(visit.arm, screen) for screen in visit.screens)


def raise_failures(failures: dict[str, str]) -> None:
    if failures:
        raise ArmsFailed(failures)
