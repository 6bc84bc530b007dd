"""The schedule that re-screens, the sensor that gates new checkpoints, and the one that catches up."""

import time
from collections.abc import Sequence

import dagster as dg
from pydantic import Field

from retcal_assets.config import Config, ScheduleConfig
from retcal_assets.defs import grid, showing
from retcal_assets.defs.gate import GateQuestion, ask_gate, gate_summary
from retcal_assets.defs.instance import AUTOMATION_TAG
from retcal_assets.defs.jobs import ops
from retcal_assets.defs.launchpad import messages_shown
from retcal_assets.defs.metadata import last_materialized
from retcal_assets.defs.runs import ABANDONED_TAG, NO_STUDY, POOL, cancellable, sweep
from retcal_assets.evaluation.checkpoints import ready_checkpoints, saved_at
from retcal_assets.evaluation.running.cells import raise_failures
from retcal_assets.evaluation.running.grades import needs_grading
from retcal_assets.evaluation.sources import add_source
from retcal_assets.evaluation.tasks.screens import next_seeds
from retcal_assets.hashing import digest
from retcal_assets.models import pin
from retcal_assets.models.layout import ADAPTER_CONFIG
from retcal_assets.report.publishing import is_published
from retcal_assets.store.study import SETTINGS_FILE, Study, find_home

CHECKPOINT_TAG = "retcal/checkpoint"
_TRIES = 3
_EVENTS_A_TICK = 300
_RETRY_SECONDS = 600
_NO_WATCH = 'To gate each new checkpoint, add [watch] with folder = "..." to study.toml.'


class CheckpointInput(dg.Config):
    folder: str = Field(
        description="The checkpoint's folder, from the study's. It is pinned under that name."
    )


@dg.op(pool=POOL, description="Pins a checkpoint and gates it. The run succeeds whatever the verdict.")
def pin_and_gate(
    context: dg.OpExecutionContext, config: CheckpointInput, study: dg.ResourceParam[Study]
) -> None:
    watch = study.config.watch
    folder = study.path(config.folder)
    base = watch.base if watch and (folder / ADAPTER_CONFIG).exists() else None
    with messages_shown(context), cancellable(context):
        with showing.work_shown(context, study):
            composite = pin(str(folder), home=study.home, base=base)
            # Only the digest can tell what to call it, so pinning and gating share an op.
            name = add_source(study, str(folder), composite, saved_at(folder.resolve()))
            question = GateQuestion(arms=[name], against=watch.against if watch else [], share_screens=True)
            gated = ask_gate(study, question)
        raise_failures(gated.failures)
        gate_summary(context, study, gated).log(context)


@dg.job(
    tags={AUTOMATION_TAG: "true"}, description="Pin one checkpoint folder and gate it, as the sensor does."
)
def gate_checkpoint() -> None:
    pin_and_gate()


def rescreen_schedule(config: Config) -> dg.ScheduleDefinition:
    settings = config.schedule or ScheduleConfig(cron="0 3 * * *")
    status = dg.DefaultScheduleStatus.RUNNING if config.schedule else dg.DefaultScheduleStatus.STOPPED

    @dg.schedule(
        name="rescreen_schedule",
        job_name="rescreen",
        cron_schedule=settings.cron,
        execution_timezone=settings.timezone,
        default_status=status,
        description="Draws one more calibration screen and runs the arms on it. It needs the parent to be pinned. "
        "[schedule] in study.toml can choose the time and the arms.",
    )
    def schedule(context: dg.ScheduleEvaluationContext) -> dg.RunRequest | dg.SkipReason:
        study = _swept_study(context.instance)
        if not study:
            return _no_study()
        catalog = study.catalog()
        for arm in [study.config.parent, *(study.config.schedule or settings).arms]:
            if arm not in catalog.pinned:
                return dg.SkipReason(
                    f"There are no weights for the arm {arm}. Pin them with the job add_arm."
                )
        if _busy(context.instance, "rescreen"):
            return dg.SkipReason("The last re-screen has not finished.")
        # With its seed in the config, a run that is tried again draws no second screen.
        (seed,) = next_seeds(catalog, 1)
        run_config = ops(frozen_screens={"seed": seed}, completions={"screens": [str(seed)]})
        return dg.RunRequest(context.scheduled_execution_time.isoformat(), run_config)

    return schedule


def checkpoint_sensor(config: Config) -> dg.SensorDefinition:
    watching = "Gates each new checkpoint in the folder under [watch] in study.toml."

    @dg.sensor(
        name="checkpoint_sensor",
        job=gate_checkpoint,
        minimum_interval_seconds=config.watch.poll_seconds if config.watch else 30,
        default_status=dg.DefaultSensorStatus.RUNNING if config.watch else dg.DefaultSensorStatus.STOPPED,
        description=watching if config.watch else _NO_WATCH,
    )
    def sensor(context: dg.SensorEvaluationContext) -> dg.SensorResult | dg.SkipReason:
        study = _swept_study(context.instance)
        if not study:
            return _no_study()
        watch = study.config.watch
        if not watch:
            return dg.SkipReason(_NO_WATCH)
        if not study.path(watch.folder).is_dir():
            return dg.SkipReason(f"{study.path(watch.folder)} is not a folder.")
        requests = []
        for folder, key in ready_checkpoints(study.path(watch.folder), watch.settle_seconds).items():
            tags = {CHECKPOINT_TAG: key}
            earlier = context.instance.get_run_records(dg.RunsFilter(tags=tags))
            if _is_due(earlier):
                run_config = ops(pin_and_gate={"folder": str(folder)})
                requests.append(dg.RunRequest(f"{key}/{len(earlier)}", run_config, tags))
        return dg.SensorResult(requests) if requests else dg.SkipReason("No new checkpoint is complete.")

    return sensor


def _is_due(earlier: Sequence[dg.RunRecord]) -> bool:
    """A gate that was cut off is resumed. One that ended, well or badly, is not asked for again."""
    return len(earlier) < _TRIES and all(ABANDONED_TAG in record.dagster_run.tags for record in earlier)


@dg.sensor(
    job_name="refresh",
    minimum_interval_seconds=10,
    default_status=dg.DefaultSensorStatus.RUNNING,
    description="Keeps the grid, the grades, the readout and the warehouse in step with data/. It runs no model. "
    "Leave it on.",
)
def catch_up(context: dg.SensorEvaluationContext) -> dg.RunRequest | dg.SkipReason:
    # A tick has 60 seconds, so whatever can take longer is left to a run.
    instance = context.instance
    study = _swept_study(instance)
    if not study:
        return _no_study()
    catalog = study.catalog()
    grid.register(instance, catalog)
    if _busy(instance) or not grid.reconcile(instance, catalog, _EVENTS_A_TICK):
        return dg.SkipReason("Work is in progress.")
    showing.update_asset_checks(instance, study)

    graded_at = last_materialized(instance, "grades")
    # A study that holds only checks of models has no readout to keep up.
    is_calibrated = bool(grid.calibration_screens(catalog))
    readout_behind = is_calibrated and last_materialized(instance, "pooled_readout") < graded_at
    ungraded = any(needs_grading(cell) for _, cell in catalog.cells())
    if not readout_behind and not ungraded and is_published(study):
        return dg.SkipReason("Everything is up to date.")
    # A run that could not catch up, as with a warehouse that someone holds, is tried again later.
    state = {
        "batch": catalog.batches[-1:],
        "settings": study.config.model_dump(),
        "grades": graded_at if readout_behind else None,
        "period": time.time() // _RETRY_SECONDS,
    }
    return dg.RunRequest(digest(state))


def _swept_study(instance: dg.DagsterInstance) -> Study | None:
    """None until there is a study. Runs whose process died are ended either way."""
    home = find_home()
    sweep(home, instance)
    return Study(home) if (home / SETTINGS_FILE).exists() else None


def _no_study() -> dg.SkipReason:
    return dg.SkipReason(NO_STUDY.format(home=find_home()))


def _busy(instance: dg.DagsterInstance, job: str | None = None) -> bool:
    statuses = [dg.DagsterRunStatus.QUEUED, dg.DagsterRunStatus.STARTING, dg.DagsterRunStatus.STARTED]
    return bool(instance.get_run_records(dg.RunsFilter(job_name=job, statuses=statuses), limit=1))
