"""`completions` on dagster-celery: the job, the launch of one run, and the worker."""

import logging
import os
import re
import socket
from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

import dagster as dg

from retcal_assets.config import DEVICE_PATTERN
from retcal_assets.defs import partitions
from retcal_assets.defs.cells import GPU_QUEUE
from retcal_assets.defs.instance import BROKER_VARIABLE, export_addresses, open_instance
from retcal_assets.defs.launch import ASSETS, QUIET
from retcal_assets.defs.leases import lease
from retcal_assets.defs.resources import resources
from retcal_assets.engines import default_device
from retcal_assets.errors import RetcalError
from retcal_assets.study.folder import HOME_VARIABLE, Study
from retcal_assets.study.running import WORKER_DEVICE

log = logging.getLogger(__name__)

_CELERY = {
    "worker_prefetch_multiplier": 1,
    "broker_connection_retry_on_startup": True,
    # A worker acknowledges a task only when it ends, and by default Redis hands it to another after an hour.
    # Leases tell when a worker has died, so the broker need never guess.
    "broker_transport_options": {"visibility_timeout": 10 * 365 * 86_400},
}


def job_on_workers() -> dg.JobDefinition:
    from dagster_celery import celery_executor

    address = {"env": BROKER_VARIABLE}
    executor = celery_executor.configured({"broker": address, "backend": address, "config_source": _CELERY})
    job = dg.define_asset_job(
        "completions_on_workers",
        "completions",
        executor_def=executor,
        description="Runs cells on the cluster.",
    )
    return dg.Definitions(ASSETS, jobs=[job], resources=resources()).resolve_job_def(job.name)


def run_on_worker(study: Study, arm: str, screens: Sequence[str], run_id: str) -> None:
    """`dagster.execute_job`, but under a run id that the caller chose and can watch."""
    from dagster._core.execution.api import execute_run

    instance, job = open_instance(study), dg.reconstructable(job_on_workers)
    with lease(study, run_id):
        run = instance.create_run_for_job(
            job.get_definition(),
            run_id=run_id,
            run_config={"ops": {"completions": {"config": {"screens": list(screens)}}}, **QUIET},
            tags=partitions.range_tags(instance, arm, screens),
            job_code_origin=job.get_python_origin(),
        )
        log.info("%s: queued for a worker.", arm)
        execute_run(job, run, instance, raise_on_error=False)


def serve(study: Study, device: str | None) -> None:
    """Take `completions` runs from the queue, one at a time, until stopped."""
    if not study.config.cluster:
        raise RetcalError("A worker needs a [cluster] section in study.toml.")
    device = device or default_device()
    if not re.fullmatch(DEVICE_PATTERN, device):
        raise RetcalError(f"--device: {device!r} is not a device such as cpu, cuda:0 or cuda:0,1.")
    export_addresses(study)

    from celery import signals
    from dagster_celery.make_app import make_app
    from dagster_celery.tasks import create_task

    os.environ |= {HOME_VARIABLE: str(study.home), WORKER_DEVICE: device}
    broker = os.environ[BROKER_VARIABLE]
    app = make_app({"broker": broker, "backend": broker, "config_source": _CELERY})
    create_task(app)
    held = ExitStack()

    # The step takes its own lease only seconds later, and a worker that died before then would go unnoticed.
    def started(kwargs: dict[str, Any], **_: object) -> None:
        held.enter_context(lease(study, kwargs["execute_step_args_packed"]["run_id"]))

    signals.task_prerun.connect(started, weak=False)
    signals.task_postrun.connect(lambda **_: held.close(), weak=False)
    name = f"retcal-{os.getpid()}@{socket.gethostname()}"
    log.info("Worker %s serves %s from the %s queue.", name, device, GPU_QUEUE)
    app.worker_main(
        [
            "--quiet",
            "worker",
            "--pool=solo",
            f"--queues={GPU_QUEUE}",
            f"--hostname={name}",
            "--without-mingle",
            "--without-gossip",
        ]
    )
