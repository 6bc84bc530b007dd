"""Telling a live run from one whose process was killed, on this machine or another.

A process that works on a run holds a locked file, and removes it when done. A file that is there but can
be locked was left by a process that died. Dagster would keep such a run, and its pool slot, for ever.
"""

import fcntl
import itertools
import logging
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import dagster as dg
from sqlalchemy.exc import SQLAlchemyError

from retcal_assets.study.folder import Study

log = logging.getLogger(__name__)

POOL = "device"
ABANDONED_TAG = "retcal/abandoned"
_SWEEP_SECONDS = 2


@contextmanager
def lease(study: Study, run_id: str) -> Iterator[None]:
    folder = study.scratch / "leases"
    folder.mkdir(parents=True, exist_ok=True)
    staging = folder / f"{run_id}.{uuid.uuid4().hex}.new"
    path = staging.with_suffix(".lease")
    with staging.open("w") as file:
        # Locked first and named second, so that no sweep takes a new lease for a dead one.
        fcntl.flock(file, fcntl.LOCK_EX)
        staging.rename(path)
        yield
        # After an error the file stays, since the run's end may not have been recorded.
        path.unlink(missing_ok=True)


def sweep(study: Study, instance: dg.DagsterInstance) -> None:
    """Fail the runs whose process died, and free their pool slots."""
    folder = study.scratch / "leases"
    for path in folder.glob("*.lease"):
        with suppress(BlockingIOError, FileNotFoundError), path.open("r+") as file:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if path.exists():
                abandon(instance, path.name.partition(".")[0])
                path.unlink()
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


def abandon(instance: dg.DagsterInstance, run_id: str) -> None:
    if (run := instance.get_run_by_id(run_id)) and not run.is_finished:
        instance.add_run_tags(run_id, {ABANDONED_TAG: "true"})
        instance.report_run_failed(run, "The process that ran this has ended. Finished cells are kept.")
    instance.event_log_storage.free_concurrency_slots_for_run(run_id)


@contextmanager
def sweeping(study: Study, instance: dg.DagsterInstance) -> Iterator[None]:
    """Keep sweeping, since the run that holds the slot which we wait for may yet be killed."""
    done = threading.Event()

    def keep_sweeping() -> None:
        while not done.wait(_SWEEP_SECONDS):
            # What cannot be recorded now, as on a full disk, is left to the next sweep.
            with suppress(SQLAlchemyError):
                sweep(study, instance)

    thread = threading.Thread(target=keep_sweeping, daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()
