"""Running arms on other machines: Celery hands them to workers, which write their cells to the shared lake."""

import logging
import os
import re
import socket
import time
import uuid
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from retcal_assets.config import DEVICE_PATTERN
from retcal_assets.engines import default_device
from retcal_assets.errors import RetcalError
from retcal_assets.evaluation.running.generation import Wanted, run_arm
from retcal_assets.store.leases import lapsed, lease
from retcal_assets.store.study import Study

log = logging.getLogger(__name__)

QUEUE = "gpu"
_TRIES = 3
SETTINGS = {
    "worker_prefetch_multiplier": 1,
    "task_acks_late": True,
    "broker_connection_retry_on_startup": True,
    # By default Redis hands a task that is still running after an hour to a second worker. Leases tell when
    # a worker has died, so the broker need never guess.
    "broker_transport_options": {"visibility_timeout": 10 * 365 * 86_400},
}


def address(setting: str) -> str:
    """A URL from [cluster], with its environment variables filled in."""
    unset = [name for name in re.findall(r"\$\{?(\w+)", setting) if name not in os.environ]
    if unset:
        raise RetcalError(
            f"[cluster] in study.toml uses the environment variable {unset[0]}, which is not set."
        )
    try:
        import celery  # noqa: F401
    except ImportError as error:
        raise RetcalError(
            '[cluster] needs the celery extra: pip install ".[celery]" in the checkout.'
        ) from error
    return os.path.expandvars(setting)


class _TaskFiles(NamedTuple):
    """How the asker and the worker tell each other, on the shared file system, that they are alive or done."""

    asked: Path
    """The asker's lease."""
    taken: Path
    """The worker's lease."""
    outcome: Path
    """Empty, or the error."""

    @classmethod
    def of(cls, study: Study, task: str) -> "_TaskFiles":
        folder = study.scratch / "tasks"
        return cls(folder / f"{task}.asked", folder / f"{task}.taken", folder / f"{task}.outcome")


def run_on_worker(study: Study, arm: str, screens: Sequence[str], wanted: Wanted) -> None:
    """`run_arm`, wherever a worker is free. If that worker dies, the rest goes to another."""
    for _ in range(_TRIES):
        task = uuid.uuid4().hex
        files = _TaskFiles.of(study, task)
        with lease(files.asked):
            _send(study, task, arm, screens)
            log.info("%s: queued for a worker.", arm)
            while wanted() and not files.outcome.exists() and not lapsed(files.taken):
                time.sleep(0.3)
        files.taken.unlink(missing_ok=True)

        if files.outcome.exists():
            problem = files.outcome.read_text()
            files.outcome.unlink(missing_ok=True)
            if problem:
                raise RetcalError(problem)
            return
        if not wanted():
            raise RetcalError("It was stopped.")
        log.warning("The worker that ran %s has died. Its unfinished cells are queued again.", arm)
    raise RetcalError(f"Arm {arm}: {_TRIES} workers died while running it.")


def _send(study: Study, task: str, arm: str, screens: Sequence[str]) -> None:
    with _app(study) as app:
        from kombu.exceptions import OperationalError

        try:
            app.send_task("run_arm", [str(study.home), task, arm, list(screens)], queue=QUEUE)
        except OperationalError as error:
            raise RetcalError(f"The queue in cluster.broker cannot be reached: {error}") from error


def serve(study: Study, device: str | None) -> None:
    """Take arms from the queue, one at a time, until stopped."""
    device = device or default_device()
    if not re.fullmatch(DEVICE_PATTERN, device):
        raise RetcalError(f"--device: {device!r} is not a device such as cpu, cuda:0 or cuda:0,1.")

    def work(home: str, task: str, arm: str, screens: list[str]) -> None:
        asker = Study(Path(home))
        files = _TaskFiles.of(asker, task)

        def is_wanted() -> bool:
            return files.asked.exists() and not lapsed(files.asked)

        with lease(files.taken):
            problem = ""
            try:
                run_arm(asker, arm, screens, is_wanted, [device])
            except RetcalError as error:
                problem = str(error)
            except Exception as error:
                problem = f"Arm {arm}: {error!r}"
            # By renaming, so that the asker never reads half of it.
            files.taken.write_text(problem)
            files.taken.rename(files.outcome)

    app = _app(study)
    app.task(name="run_arm")(work)
    name = f"retcal-{os.getpid()}@{socket.gethostname()}"
    log.info("Worker %s serves %s from the %s queue.", name, device, QUEUE)
    options = f"--pool=solo --queues={QUEUE} --hostname={name} --without-mingle --without-gossip"
    app.worker_main(["--quiet", "worker", *options.split()])


def _app(study: Study) -> Any:
    if not study.config.cluster:
        raise RetcalError("A worker needs a [cluster] section in study.toml.")
    broker = address(study.config.cluster.broker)

    from celery import Celery

    return Celery("retcal", broker=broker, set_as_current=False, changes=dict(SETTINGS))
