"""Running arms on other machines: Celery hands them to workers, which write their cells to the shared lake."""

import logging
import os
import re
import socket
import time
import uuid
from collections.abc import Sequence
from pathlib import Path
from typing import Any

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


def run_on_worker(study: Study, arm: str, screens: Sequence[str], wanted: Wanted) -> None:
    """`run_arm`, wherever a worker is free. If that worker dies, the rest goes to another."""
    for _ in range(_TRIES):
        task = uuid.uuid4().hex
        asked, taken, outcome = _files(study, task)
        with lease(asked), _app(study) as app:
            from kombu.exceptions import OperationalError

            try:
                app.send_task("run_arm", [str(study.home), task, arm, list(screens)], queue=QUEUE)
            except OperationalError as error:
                raise RetcalError(f"The queue in cluster.broker cannot be reached: {error}") from error
            log.info("%s: queued for a worker.", arm)
            while wanted() and not outcome.exists() and not lapsed(taken):
                time.sleep(0.3)
        taken.unlink(missing_ok=True)
        if outcome.exists() or not wanted():
            problem = outcome.read_text() if outcome.exists() else "It was stopped."
            outcome.unlink(missing_ok=True)
            if problem:
                raise RetcalError(problem)
            return
        log.warning("The worker that ran %s has died. Its unfinished cells are queued again.", arm)
    raise RetcalError(f"Arm {arm}: {_TRIES} workers died while running it.")


def serve(study: Study, device: str | None) -> None:
    """Take arms from the queue, one at a time, until stopped."""
    device = device or default_device()
    if not re.fullmatch(DEVICE_PATTERN, device):
        raise RetcalError(f"--device: {device!r} is not a device such as cpu, cuda:0 or cuda:0,1.")

    def work(home: str, task: str, arm: str, screens: list[str]) -> None:
        asker = Study(Path(home))
        asked, taken, outcome = _files(asker, task)
        with lease(taken):
            try:
                run_arm(asker, arm, screens, lambda: asked.exists() and not lapsed(asked), [device])
                taken.write_text("")
            except Exception as error:
                taken.write_text(str(error) if isinstance(error, RetcalError) else f"Arm {arm}: {error!r}")
            taken.rename(outcome)

    app = _app(study)
    app.task(name="run_arm")(work)
    name = f"retcal-{os.getpid()}@{socket.gethostname()}"
    log.info("Worker %s serves %s from the %s queue.", name, device, QUEUE)
    options = f"--pool=solo --queues={QUEUE} --hostname={name} --without-mingle --without-gossip"
    app.worker_main(["--quiet", "worker", *options.split()])


def _files(study: Study, task: str) -> list[Path]:
    return [study.scratch / "tasks" / f"{task}.{kind}" for kind in ("asked", "taken", "outcome")]


def _app(study: Study) -> Any:
    if not study.config.cluster:
        raise RetcalError("A worker needs a [cluster] section in study.toml.")
    broker = address(study.config.cluster.broker)

    from celery import Celery

    return Celery("retcal", broker=broker, set_as_current=False, changes=dict(SETTINGS))
