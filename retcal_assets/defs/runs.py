"""The life of a run: the study that it is given, the device pool, and its end by cancelling or by a kill."""

import _thread
import itertools
import logging
import os
import threading
import time
from collections.abc import Iterator
from contextlib import chdir, contextmanager, nullcontext, suppress

import dagster as dg
from sqlalchemy.exc import SQLAlchemyError

from retcal_assets.defs import grid
from retcal_assets.report.publishing import publish
from retcal_assets.store.leases import lapsed, lease
from retcal_assets.store.study import Study, find_home

log = logging.getLogger(__name__)

POOL = "device"
ABANDONED_TAG = "retcal/abandoned"
_SWEEP_SECONDS = 2


def study_resource(given: Study | None = None) -> dg.ResourceDefinition:
    """A command brings its study. A run from the UI opens it, and takes relative paths from there."""

    @dg.resource(description="The study folder: $RETCAL_HOME, or else the working directory.")
    def opened(context: dg.InitResourceContext) -> Iterator[Study]:
        study, instance, run = given or Study(find_home()), context.instance, context.run
        assert run and instance
        study.opened_at = max(study.catalog().batches, default="")
        with (
            nullcontext() if given else chdir(study.home),
            run_lease(study, run.run_id),
            _watching(study, instance, run.run_id if given else None),
        ):
            try:
                yield study
            finally:
                # Assets write to the lake. What is derived from it follows once, however the run ends.
                try:
                    publish(study)
                    grid.register(instance, study.catalog())
                except Exception as error:  # Dagster would pass it over in silence.
                    log.warning("The warehouse or the UI's grid could not be updated: %s", error)

    return opened


@contextmanager
def run_lease(study: Study, run_id: str) -> Iterator[None]:
    """Without it, Dagster would keep the run of a killed process, and its pool slot, for ever."""
    with lease(study.scratch / "leases" / f"{run_id}.{os.urandom(8).hex()}.lease"):
        yield


def sweep(study: Study, instance: dg.DagsterInstance) -> None:
    """End the runs whose process died, and free their pool slots."""
    folder = study.scratch / "leases"
    for path in filter(lapsed, folder.glob("*.lease")):
        if (run := instance.get_run_by_id(path.name.partition(".")[0])) and not run.is_finished:
            if run.status == dg.DagsterRunStatus.CANCELING:
                instance.report_run_canceled(run, "Finished cells are kept.")
            else:
                instance.add_run_tags(run.run_id, {ABANDONED_TAG: "true"})
                instance.report_run_failed(
                    run, "The process that ran this has ended. Finished cells are kept."
                )
        path.unlink(missing_ok=True)
    # On a full disk, even a process that ends in good order cannot give its slot back.
    for run_id in instance.event_log_storage.get_concurrency_run_ids():
        if not any(folder.glob(f"{run_id}.*")):
            instance.event_log_storage.free_concurrency_slots_for_run(run_id)


def wait_for_slot(study: Study, instance: dg.DagsterInstance) -> None:
    """Dagster would wait in silence, and spin on a core that the engine needs."""
    for waited in itertools.count():
        pool = instance.event_log_storage.get_concurrency_info(POOL)
        if pool.active_slot_count < max(1, pool.slot_count):
            return
        if not waited:
            log.info("Waiting for another run of this study to finish with the device.")
        time.sleep(0.5)
        sweep(study, instance)


@contextmanager
def cancellable(context: dg.AssetExecutionContext | dg.OpExecutionContext) -> Iterator[None]:
    """Dagster takes an interruption that it did not ask for, such as Ctrl-C, for a failure."""
    try:
        yield
    except (KeyboardInterrupt, dg.DagsterExecutionInterruptedError):
        if (
            run := context.instance.get_run_by_id(context.run.run_id)
        ) and run.status == dg.DagsterRunStatus.STARTED:
            context.instance.report_run_canceling(run)
        raise


@contextmanager
def _watching(study: Study, instance: dg.DagsterInstance, own_run: str | None) -> Iterator[None]:
    """The run that holds the slot which we wait for may yet be killed, and the UI cannot reach a command's run."""
    done = threading.Event()

    def watch() -> None:
        while not done.wait(_SWEEP_SECONDS):
            # What cannot be recorded now, as on a full disk, is left to the next sweep.
            with suppress(SQLAlchemyError):
                sweep(study, instance)
                run = instance.get_run_by_id(own_run) if own_run else None
                if run and run.status in (dg.DagsterRunStatus.CANCELING, dg.DagsterRunStatus.CANCELED):
                    _thread.interrupt_main()
                    break

    thread = threading.Thread(target=watch, daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()
