"""The life of a run: the study that it is given, the device pool, and its end by cancelling or by a kill."""

import logging
import os
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, chdir, contextmanager, nullcontext, suppress
from pathlib import Path

import dagster as dg
from sqlalchemy.exc import SQLAlchemyError

from retcal_assets.defs import grid, private_dagster
from retcal_assets.defs.showing import update_asset_checks
from retcal_assets.errors import RetcalError
from retcal_assets.report.publishing import publish
from retcal_assets.store.leases import lapsed, lease
from retcal_assets.store.study import SCRATCH_FOLDER, SETTINGS_FILE, Study, find_home

log = logging.getLogger(__name__)

POOL = "device"
ABANDONED_TAG = "retcal/abandoned"
NO_STUDY = (
    "There is no study in {home} yet. The job check starts one, and so does `retcal --home {home} init`."
)
_SWEEP_SECONDS = 2


def resources(given: Study | None = None) -> dict[str, dg.ResourceDefinition]:
    """A command brings its study. A run from the UI opens it, and takes relative paths from there."""

    @dg.resource(description="The study's folder, which may hold no study yet.")
    def home(context: dg.InitResourceContext) -> Iterator[Path]:
        assert context.run and context.instance
        folder = given.home if given else find_home()
        own_run = context.run.run_id if given else None
        with run_lease(folder, context.run.run_id), _watching(folder, context.instance, own_run):
            yield folder

    @dg.resource(required_resource_keys={"home"}, description="The study.")
    def study(context: dg.InitResourceContext) -> Iterator[Study]:
        assert context.instance
        folder = context.resources.home
        if not (folder / SETTINGS_FILE).exists():
            raise RetcalError(NO_STUDY.format(home=folder))
        opened = given or Study(folder)
        with nullcontext() if given else chdir(folder), published(opened, context.instance):
            yield opened

    return {"home": home, "study": study, "io_manager": dg.mem_io_manager}


@contextmanager
def published(study: Study, instance: dg.DagsterInstance) -> Iterator[None]:
    """Ops write to the lake. What is derived from it follows once, however they end."""
    study.opened_at = max(study.catalog().batches, default="")
    try:
        yield
    finally:
        try:
            publish(study)
            grid.register(instance, study.catalog())
            update_asset_checks(instance, study)
        except Exception as error:  # The results are stored, and the sensor or the next run catches up.
            log.warning("The warehouse or the UI's grid could not be updated: %s", error)


def run_lease(home: Path, run_id: str) -> AbstractContextManager[None]:
    """Without it, Dagster would keep the run of a killed process, and its pool slot, for ever."""
    return lease(_leases(home) / f"{run_id}.{os.urandom(8).hex()}.lease")


def _leases(home: Path) -> Path:
    return home / SCRATCH_FOLDER / "leases"


def sweep(home: Path, instance: dg.DagsterInstance) -> None:
    """End the runs whose process died, and free their pool slots."""
    for path in filter(lapsed, _leases(home).glob("*.lease")):
        run = instance.get_run_by_id(path.name.partition(".")[0])
        if run and not run.is_finished:
            _end_abandoned(instance, run)
        path.unlink(missing_ok=True)
    # On a full disk, even a process that ends in good order cannot give its slot back.
    for run_id in private_dagster.runs_with_slots(instance):
        if not any(_leases(home).glob(f"{run_id}.*")):
            private_dagster.free_slots(instance, run_id)


def _end_abandoned(instance: dg.DagsterInstance, run: dg.DagsterRun) -> None:
    if run.status == dg.DagsterRunStatus.CANCELING:
        private_dagster.mark_canceled(instance, run, "Finished cells are kept.")
        return
    private_dagster.tag_run(instance, run.run_id, {ABANDONED_TAG: "true"})
    private_dagster.mark_failed(
        instance, run, "The process that ran this has ended. Finished cells are kept."
    )


def wait_for_slot(home: Path, instance: dg.DagsterInstance) -> None:
    """Dagster would wait in silence, and spin on a core that the engine needs."""
    if private_dagster.has_free_slot(instance, POOL):
        return
    log.info("Waiting for another run of this study to finish with the device.")
    while not private_dagster.has_free_slot(instance, POOL):
        time.sleep(0.5)
        sweep(home, instance)


@contextmanager
def cancellable(context: dg.AssetExecutionContext | dg.OpExecutionContext) -> Iterator[None]:
    """Dagster takes an interruption that it did not ask for, such as Ctrl-C, for a failure."""
    try:
        yield
    except (KeyboardInterrupt, dg.DagsterExecutionInterruptedError):
        run = context.instance.get_run_by_id(context.run.run_id)
        if run and run.status == dg.DagsterRunStatus.STARTED:
            private_dagster.mark_canceling(context.instance, run)
        raise


@contextmanager
def _watching(home: Path, instance: dg.DagsterInstance, own_run: str | None) -> Iterator[None]:
    """The run that holds the slot which we wait for may yet be killed, and the UI cannot reach a command's run."""
    done = threading.Event()

    def watch() -> None:
        while not done.wait(_SWEEP_SECONDS):
            # What cannot be recorded now, as on a full disk, is left to the next sweep.
            with suppress(SQLAlchemyError):
                sweep(home, instance)
                run = instance.get_run_by_id(own_run) if own_run else None
                if run and run.status in (dg.DagsterRunStatus.CANCELING, dg.DagsterRunStatus.CANCELED):
                    signal.raise_signal(signal.SIGINT)  # Python handles it in the main thread.
                    break

    thread = threading.Thread(target=watch, daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()
