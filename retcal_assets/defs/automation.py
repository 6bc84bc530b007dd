"""The schedule that re-screens, the sensor that gates new checkpoints, and the one that catches up."""

import time
from collections.abc import Iterator
from pathlib import Path

import dagster as dg

from retcal_assets.composites import pin
from retcal_assets.config import Config
from retcal_assets.defs import actions, gating, partitions
from retcal_assets.defs.instance import AUTOMATION_TAG
from retcal_assets.defs.leases import ABANDONED_TAG, sweep
from retcal_assets.study.arms import require_weights
from retcal_assets.study.folder import Study, find_home
from retcal_assets.study.marking import needs_grading
from retcal_assets.study.publishing import is_published, warehouse_version
from retcal_assets.study.watching import checkpoint_name, ready_checkpoints

CHECKPOINT_TAG = "retcal/checkpoint"
_TRIES = 3


@dg.op(description="Draws a fresh calibration screen, runs the listed arms, and refreshes readout and flags.")
def rescreen_arms(context: dg.OpExecutionContext, study: dg.ResourceParam[Study]) -> None:
    listed = study.config.schedule.arms if study.config.schedule else []
    arms = [study.config.parent, *listed] if listed else []
    # A second try at the same tick finds its screen, and draws no other.
    origin = (
        f"schedule {context.run.tags.get('dagster/run_key') or context.run.root_run_id or context.run.run_id}"
    )
    with study.writing() as catalog:
        require_weights(catalog, arms or [study.config.parent])
        drawn = [name for name, screen in catalog.screens.items() if screen.origin == origin]
        screens = drawn or actions.draw_screens(study, 1, origin=origin)
    actions.run(study, arms, screens)


@dg.job(tags={AUTOMATION_TAG: "true"}, description="One more calibration screen.")
def rescreen() -> None:
    rescreen_arms()


class CheckpointConfig(dg.Config):
    folder: str


@dg.op(description="Pins a checkpoint and gates it. The run succeeds whatever the verdict.")
def pin_and_gate(
    context: dg.OpExecutionContext, config: CheckpointConfig, study: dg.ResourceParam[Study]
) -> None:
    watch, folder = study.config.watch, study.path(config.folder)
    base = watch.base if watch else None
    if base and study.path(base).exists():
        base = str(study.path(base))
    composite = pin(str(folder), home=study.home, base=base if _is_adapter(folder) else None)
    name = checkpoint_name(study.catalog(), folder, composite.tree_sha256)
    actions.add_arm(study, name, composite, for_gate=True)
    outcome = gating.gate(study, [name], watch.against if watch else [])
    actions.raise_failures(outcome.failures)
    (result,) = outcome.results
    context.instance.add_run_tags(context.run.run_id, {"retcal/verdict": result["verdict"]})
    context.log.info(
        f"{name}: {result['verdict']}. " + " ".join(c["reason"] for c in result["against"].values())
    )


def _is_adapter(folder: Path) -> bool:
    return (folder / "adapter_config.json").exists()


@dg.job(tags={AUTOMATION_TAG: "true"}, description="A gate for one checkpoint folder.")
def gate_checkpoint() -> None:
    pin_and_gate()


grade_cell = dg.define_asset_job("grade_cell", "grades", description="Grades stored completions.")


refresh = dg.define_asset_job("refresh", ["pooled_readout", "stability_flags"])


def rescreen_schedule(config: Config) -> dg.ScheduleDefinition:
    settings = config.schedule

    @dg.schedule(
        name="rescreen_schedule",
        job=rescreen,
        cron_schedule=settings.cron if settings else "0 3 * * *",
        execution_timezone=settings.timezone if settings else "UTC",
        default_status=dg.DefaultScheduleStatus.RUNNING if settings else dg.DefaultScheduleStatus.STOPPED,
        description="Set by [schedule] in study.toml.",
    )
    def schedule(context: dg.ScheduleEvaluationContext) -> dg.RunRequest | dg.SkipReason:
        study = Study(find_home())
        if not study.config.schedule:
            return dg.SkipReason("study.toml has no [schedule].")
        sweep(study, context.instance)
        if _busy(context.instance, rescreen.name):
            return dg.SkipReason("The last re-screen has not finished.")
        return dg.RunRequest(run_key=context.scheduled_execution_time.isoformat())

    return schedule


def checkpoint_sensor(config: Config) -> dg.SensorDefinition:
    @dg.sensor(
        name="checkpoint_sensor",
        job=gate_checkpoint,
        minimum_interval_seconds=config.watch.poll_seconds if config.watch else 30,
        default_status=dg.DefaultSensorStatus.RUNNING if config.watch else dg.DefaultSensorStatus.STOPPED,
        description="Set by [watch] in study.toml.",
    )
    def sensor(context: dg.SensorEvaluationContext) -> dg.SensorResult | dg.SkipReason:
        study = Study(find_home())
        if not (watch := study.config.watch):
            return dg.SkipReason("study.toml has no [watch].")
        if not study.path(watch.folder).is_dir():
            return dg.SkipReason(f"{study.path(watch.folder)} is not a folder.")
        sweep(study, context.instance)
        requests = []
        for checkpoint in ready_checkpoints(study.path(watch.folder), watch.settle_seconds):
            runs = context.instance.get_runs(dg.RunsFilter(tags={CHECKPOINT_TAG: checkpoint.key}))
            # A gate that was cut off is resumed. One that ended, well or badly, is not asked for again.
            if len(runs) < _TRIES and all(ABANDONED_TAG in run.tags for run in runs):
                requests.append(
                    dg.RunRequest(
                        run_key=f"{checkpoint.key}/{len(runs)}",
                        run_config={"ops": {"pin_and_gate": {"config": {"folder": str(checkpoint.folder)}}}},
                        tags={CHECKPOINT_TAG: checkpoint.key},
                    )
                )
        return dg.SensorResult(requests) if requests else dg.SkipReason("No new checkpoint is complete.")

    return sensor


@dg.sensor(
    jobs=[grade_cell, refresh],
    minimum_interval_seconds=10,
    default_status=dg.DefaultSensorStatus.RUNNING,
    description="Grades completions that were materialized alone, and keeps the UI and warehouse in step with data/.",
)
def catch_up(context: dg.SensorEvaluationContext) -> dg.SensorResult:
    study, instance = Study(find_home()), context.instance
    sweep(study, instance)
    catalog = study.catalog()
    partitions.register(instance, catalog)
    if _busy(instance):
        return dg.SensorResult(skip_reason="A run is in progress.")
    # Opening the warehouse on every tick would get in the way of the user's own connections.
    # A tick has 60 seconds, too few to rebuild a large warehouse, so a run does that.
    version = warehouse_version(catalog)
    requests = [
        dg.RunRequest(
            job_name=grade_cell.name,
            run_key=f"{arm}/{cell.cell}/{cell.grading and cell.grading.batch}",
            partition_key=partitions.cell_key(arm, cell.screen),
        )
        for arm, cell in catalog.cells()
        if needs_grading(cell)
    ]
    if not is_published(study):
        requests.append(dg.RunRequest(job_name=refresh.name, run_key=f"{version}/{int(time.time() // 600)}"))
    return dg.SensorResult(requests, asset_events=list(_unannounced(instance, study)))


def _unannounced(instance: dg.DagsterInstance, study: Study) -> Iterator[dg.AssetMaterialization]:
    catalog = study.catalog()
    for asset in ("completions", "grades"):
        known = instance.get_materialized_partitions(dg.AssetKey(asset))
        cells = [(a, c.screen) for a, c in catalog.cells() if partitions.cell_key(a, c.screen) not in known]
        yield from partitions.announcements(catalog, asset, cells[: partitions.MOST_EVENTS])


def _busy(instance: dg.DagsterInstance, job: str | None = None) -> bool:
    statuses = [dg.DagsterRunStatus.QUEUED, dg.DagsterRunStatus.STARTING, dg.DagsterRunStatus.STARTED]
    return bool(instance.get_runs(dg.RunsFilter(job_name=job, statuses=statuses), limit=1))
