"""The schedule that re-screens, the sensor that gates new checkpoints, and the one that catches up."""

import time

import dagster as dg
from pydantic import Field

from retcal_assets.config import Config, ScheduleConfig
from retcal_assets.defs import grid
from retcal_assets.defs.gate import GateQuestion, ask_gate, verdicts
from retcal_assets.defs.inputs import pinned_arms
from retcal_assets.defs.jobs import AUTOMATION_TAG, ops
from retcal_assets.defs.runs import ABANDONED_TAG, POOL, sweep
from retcal_assets.evaluation.checkpoints import ready_checkpoints, saved_at
from retcal_assets.evaluation.running.cells import raise_failures
from retcal_assets.evaluation.running.grades import needs_grading
from retcal_assets.evaluation.sources import add_source
from retcal_assets.evaluation.tasks.screens import next_seeds
from retcal_assets.hashing import digest
from retcal_assets.models import pin
from retcal_assets.report.publishing import is_published
from retcal_assets.store.study import Study, find_home

CHECKPOINT_TAG = "retcal/checkpoint"
_TRIES = 3
_EVENTS_A_TICK = 300
_NO_WATCH = 'To gate each new checkpoint, add [watch] with folder = "..." to study.toml.'


class CheckpointInput(dg.Config):
    folder: str = Field(
        description="The checkpoint's folder, from the study's. It is pinned under that name."
    )


@dg.op(pool=POOL, description="Pins a checkpoint and gates it. The run succeeds whatever the verdict.")
def pin_and_gate(
    context: dg.OpExecutionContext, config: CheckpointInput, study: dg.ResourceParam[Study]
) -> None:
    watch, folder = study.config.watch, study.path(config.folder)
    base = watch.base if watch and (folder / "adapter_config.json").exists() else None
    composite = pin(str(folder), home=study.home, base=base)
    # Only the digest can tell what to call it, so the two assets' work shares an op.
    name = add_source(study, str(folder), composite, saved_at(folder.resolve()))
    question = GateQuestion(arms=[name], against=watch.against if watch else [], share_screens=True)
    outcome = ask_gate(context, question, study)
    raise_failures(outcome.failures)
    made = {
        "authenticated_composites": pinned_arms(study),
        "gate_verdicts": verdicts(context, study, outcome),
    }
    for asset, (version, metadata) in made.items():
        context.log_event(
            dg.AssetMaterialization(asset, metadata=metadata, tags={"dagster/data_version": digest(version)})
        )


@dg.job(
    tags={AUTOMATION_TAG: "true"}, description="Pin one checkpoint folder and gate it, as the sensor does."
)
def gate_checkpoint() -> None:
    pin_and_gate()


def rescreen_schedule(config: Config) -> dg.ScheduleDefinition:
    settings = config.schedule or ScheduleConfig(cron="0 3 * * *")

    @dg.schedule(
        name="rescreen_schedule",
        job_name="rescreen",
        cron_schedule=settings.cron,
        execution_timezone=settings.timezone,
        default_status=dg.DefaultScheduleStatus.RUNNING
        if config.schedule
        else dg.DefaultScheduleStatus.STOPPED,
        description="Draws one more calibration screen and runs the arms on it. It needs the parent to be pinned. "
        "[schedule] in study.toml can choose the time and the arms.",
    )
    def schedule(context: dg.ScheduleEvaluationContext) -> dg.RunRequest | dg.SkipReason:
        study = Study(find_home())
        catalog, listed = study.catalog(), (study.config.schedule or settings).arms
        arms = [study.config.parent, *listed]
        if lacking := [arm for arm in arms if arm not in catalog.pinned]:
            return dg.SkipReason(
                f"There are no weights for the arm {lacking[0]}. Pin them with the job add_arm."
            )
        sweep(study, context.instance)
        if _busy(context.instance, "rescreen"):
            return dg.SkipReason("The last re-screen has not finished.")
        # With its seed in the config, a run that is tried again draws no second screen.
        (seed,) = next_seeds(catalog, 1)
        run_config = ops(frozen_screens={"seed": seed}, completions={"screens": [str(seed)]})
        return dg.RunRequest(context.scheduled_execution_time.isoformat(), run_config)

    return schedule


def checkpoint_sensor(config: Config) -> dg.SensorDefinition:
    @dg.sensor(
        name="checkpoint_sensor",
        job=gate_checkpoint,
        minimum_interval_seconds=config.watch.poll_seconds if config.watch else 30,
        default_status=dg.DefaultSensorStatus.RUNNING if config.watch else dg.DefaultSensorStatus.STOPPED,
        description="Gates each new checkpoint in the folder under [watch] in study.toml."
        if config.watch
        else _NO_WATCH,
    )
    def sensor(context: dg.SensorEvaluationContext) -> dg.SensorResult | dg.SkipReason:
        study = Study(find_home())
        if not (watch := study.config.watch):
            return dg.SkipReason(_NO_WATCH)
        if not study.path(watch.folder).is_dir():
            return dg.SkipReason(f"{study.path(watch.folder)} is not a folder.")
        sweep(study, context.instance)
        requests = []
        for folder, key in ready_checkpoints(study.path(watch.folder), watch.settle_seconds).items():
            tags = {CHECKPOINT_TAG: key}
            runs = context.instance.get_runs(dg.RunsFilter(tags=tags))
            # A gate that was cut off is resumed. One that ended, well or badly, is not asked for again.
            if len(runs) < _TRIES and all(ABANDONED_TAG in run.tags for run in runs):
                run_config = ops(pin_and_gate={"folder": str(folder)})
                requests.append(dg.RunRequest(f"{key}/{len(runs)}", run_config, tags))
        return dg.SensorResult(requests) if requests else dg.SkipReason("No new checkpoint is complete.")

    return sensor


@dg.sensor(
    job_name="refresh",
    minimum_interval_seconds=10,
    default_status=dg.DefaultSensorStatus.RUNNING,
    description="Keeps the grid, the grades, the readout and the warehouse in step with data/. Leave it on.",
)
def catch_up(context: dg.SensorEvaluationContext) -> dg.RunRequest | dg.SkipReason:
    # A tick has 60 seconds, so whatever can take longer is left to a run.
    study, instance = Study(find_home()), context.instance
    sweep(study, instance)
    grid.register(instance, catalog := study.catalog())
    if _busy(instance) or not grid.reconcile(instance, catalog, _EVENTS_A_TICK):
        return dg.SkipReason("Work is in progress.")
    graded, read = (
        instance.get_latest_materialization_event(dg.AssetKey(a)) for a in ("grades", "pooled_readout")
    )
    behind = graded and (not read or read.timestamp < graded.timestamp)
    if not behind and is_published(study) and not any(needs_grading(cell) for _, cell in catalog.cells()):
        return dg.SkipReason("Everything is up to date.")
    # A run that could not catch up, as with a warehouse that someone holds, is tried again ten minutes later.
    state = [
        catalog.batches[-1:],
        study.config.model_dump(),
        behind and graded and graded.timestamp,
        time.time() // 600,
    ]
    return dg.RunRequest(digest(state))


def _busy(instance: dg.DagsterInstance, job: str | None = None) -> bool:
    statuses = [dg.DagsterRunStatus.QUEUED, dg.DagsterRunStatus.STARTING, dg.DagsterRunStatus.STARTED]
    return bool(instance.get_runs(dg.RunsFilter(job_name=job, statuses=statuses), limit=1))
