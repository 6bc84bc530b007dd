"""The assets that a study starts from: weights, screens and imports."""

import logging
from pathlib import Path

import dagster as dg
from pydantic import Field

from retcal_assets.calibration.planning import pool_power
from retcal_assets.defs import summaries
from retcal_assets.defs.launchpad import messages_shown
from retcal_assets.defs.metadata import PARENTS, Events, Result, check_specs, stored_as
from retcal_assets.errors import RetcalError
from retcal_assets.evaluation.imports.fitting import import_results
from retcal_assets.evaluation.running import arms
from retcal_assets.evaluation.running.changed_weights import changed_weights
from retcal_assets.evaluation.tasks import screens
from retcal_assets.evaluation.tasks.suite_choice import suite_for
from retcal_assets.evaluation.tasks.task_sets import freeze_files, layout_for
from retcal_assets.importers.bundle import ImportOptions
from retcal_assets.importers.scores import read_range
from retcal_assets.models import pin
from retcal_assets.names import check_name
from retcal_assets.store import warehouse_tables as tables
from retcal_assets.store.study import Study

log = logging.getLogger(__name__)

_ROLE = "calibration, the default, or gate. A gate screen stays out of the calibration."


class ArmInput(dg.Config):
    name: str | None = Field(
        default=None,
        description="What to call the arm. study.toml has the parent's name. Unset, every pinned arm is verified.",
    )
    source: str | None = Field(
        default=None,
        description="A Hub id, a server's URL, or a folder or GGUF file from the study's folder.",
    )
    revision: str | None = Field(default=None, description="A Hub branch, tag or commit.")
    base: str | None = Field(
        default=None, description="An adapter's base. Unset, the one that its config names."
    )
    model: str | None = Field(default=None, description="A server's model. Unset, its only one.")
    engine: str | None = Field(default=None, description="transformers or vllm. Unset, the study's.")
    receipt: str | None = Field(default=None, description="A manifest file that the weights must match.")
    for_gate: bool = Field(
        default=False, description="Only gate this arm, and keep it out of the calibration."
    )
    remove: bool = Field(
        default=False, description="Take the arm out of the study instead. Nothing is deleted."
    )


@dg.asset(
    **stored_as(tables.AUTHENTICATED_COMPOSITES, "inputs"),
    description="The models to compare, each pinned to the digest of its files. Add the parent and a checkpoint "
    "with the job `add_arm`, and then draw screens. Materialize it to hash them all again.",
    check_specs=check_specs(
        "authenticated_composites",
        weights_unchanged="Each arm's files are the pinned ones. Restore them, or remove the arm.",
        digests_distinct="No two arms have the same weights.",
    ),
)
def authenticated_composites(
    context: dg.AssetExecutionContext, config: ArmInput, study: dg.ResourceParam[Study]
) -> Events:
    with messages_shown(context, ArmInput.model_fields):
        asked_about = _change_arms(study, config)
        # Hashing takes long, so a run about one arm looks only at it and at those known to have changed.
        problems = arms.verify_arms(study, sorted({*asked_about, *changed_weights(study)}))
        yield summaries.of_arms(study, problems).as_result()

        # Another arm's fault keeps the check red, and does not fail this run.
        for name in problems.keys() - asked_about:
            log.warning("%s", problems[name])
        faults = [problems[name] for name in asked_about if name in problems]
        if faults:
            raise RetcalError("\n".join(faults))


def _change_arms(study: Study, config: ArmInput) -> list[str]:
    """Pin or remove an arm, or else return those that are to be verified."""
    if config.remove:
        if config.name is None:
            raise RetcalError("Give the `name` of the arm to remove.")
        arms.remove_arm(study, config.name)
        return []
    if config.source is not None:
        name = check_name(config.name or "", "arm")
        composite = pin(
            config.source,
            home=study.home,
            receipt=None if config.receipt is None else Path(config.receipt),
            revision=config.revision,
            base=config.base,
            model=config.model,
            engine=config.engine,
        )
        arms.add_arm(study, name, composite, config.for_gate)
        return []
    if config.name is not None:
        arms.require_weights(study.catalog(), [config.name])
        return [config.name]
    log.info("No arm was named, so all are verified. To pin one, set `name` and `source` in the Launchpad.")
    return list(study.catalog().pinned)


class TaskLayout(dg.Config):
    scorer: str | None = Field(
        default=None, description="What scores a task file's replies: a built-in one, or module:function."
    )
    columns: list[str] = Field(
        default=[], description="What a task file's columns hold, as in answer=Result."
    )
    last_turn: bool = Field(default=False, description="A chat's last message is the expected answer.")


class ScreenInput(TaskLayout):
    count: int = Field(
        default=0, ge=0, le=10_000, description="Screens to draw from the suite. With none, all are verified."
    )
    seed: int | None = Field(default=None, ge=0, description="The first seed. Unset, the next unused one.")
    files: list[str] = Field(default=[], description="Task files to freeze instead, one screen each.")
    name: str | None = Field(
        default=None, description="The name of a single file's screen. Unset, it follows from the file's."
    )
    role: str | None = Field(default=None, pattern="^(calibration|gate)$", description=_ROLE)
    rescore: list[str] = Field(
        default=[], description="Screens to give the scorer instead. No model runs again."
    )
    remove: bool = Field(default=False, description="Take the named screen out instead. Nothing is deleted.")


@dg.asset(
    **stored_as(tables.FROZEN_SCREENS, "inputs"),
    description="The quizzes that every arm answers, frozen by their hash. Draw about four with the job "
    "`draw_screens`, and then fill the grid. Materialize it to verify them all.",
    check_specs=check_specs(
        "frozen_screens", "screens_intact", screens_intact="Hashes match; no prompt is shared."
    ),
)
def frozen_screens(
    context: dg.AssetExecutionContext, config: ScreenInput, study: dg.ResourceParam[Study]
) -> Result:
    with messages_shown(context, ScreenInput.model_fields):
        names = _change_screens(context, study, config)
        return summaries.of_screens(study, context.instance, names).as_result()


def _change_screens(context: dg.AssetExecutionContext, study: Study, config: ScreenInput) -> list[str]:
    """Return the screens that were drawn, frozen or given a scorer."""
    if config.files and config.count:
        raise RetcalError("Set either count, to draw screens, or files, to freeze them.")
    if config.remove:
        screens.remove_screen(study, config.name or "")
        return []
    if config.rescore:
        screens.choose_scorer(study, config.rescore, config.scorer or "")
        return config.rescore
    if config.files:
        layout = layout_for(study, config.columns, config.scorer, config.last_turn)
        return freeze_files(study, [Path(name) for name in config.files], config.name, config.role, layout)
    if context.job_name == "rescreen":
        tick = context.run.tags.get("dagster/run_key", context.run.run_id)
        return _draw(study, config, config.count or 1, origin=f"schedule {tick}")
    if config.count:
        return _draw(study, config, config.count, origin="screen new")
    return []


def _draw(study: Study, config: ScreenInput, count: int, origin: str) -> list[str]:
    suite = suite_for(study, study.config.parent)
    seeds = count if config.seed is None else range(config.seed, config.seed + count)
    names = screens.draw(study, suite, seeds, config.role or "calibration", origin)
    for note in [*suite.notes, pool_power(study.catalog(), suite)]:
        if note:
            log.info("%s", note)
    return names


class ImportInput(dg.Config):
    paths: list[str] = Field(
        default=[], description="Files or folders of results: tables, completions, or logs."
    )
    arm: str | None = Field(
        default=None, description="The arm that the results belong to, if they do not say."
    )
    screen: str | None = Field(default=None, description="The screen that they are on, if they do not say.")
    metrics: list[str] = Field(default=[], description="The lm-eval metrics or Inspect scorers to take.")
    filters: list[str] = Field(default=[], description="The lm-eval filters to take.")
    total: int | None = Field(default=None, ge=1, description="Tasks per screen, for totals that do not say.")
    score_range: str | None = Field(default=None, description="The worst score and the best, as in 1:10.")
    role: str | None = Field(default=None, pattern="^(calibration|gate)$", description=_ROLE)


@dg.multi_asset(
    specs=[
        dg.AssetSpec(
            "imported_results",
            **stored_as(tables.CELLS, "inputs"),
            description="Results made elsewhere, such as lm-eval or Inspect logs, which need no model here. Bring "
            "them in with the job `import_results`, and then gate on their screens.",
        ),
        dg.AssetSpec(
            "historical_readings",
            **stored_as(tables.HISTORICAL_READINGS, "inputs"),
            deps=PARENTS["historical_readings"],
            description="Gaps that you once measured on a single screen. Import a table of arm, screen and delta "
            "with the job `import_results`, and `stability_flags` says whether noise explains them.",
        ),
    ]
)
def imported_results(  # type: ignore[no-untyped-def]
    context: dg.AssetExecutionContext, config: ImportInput, study: dg.ResourceParam[Study]
):
    # One op, since an import is stored whole or not at all. Dagster rejects an annotation for several outputs.
    with messages_shown(context, ImportInput.model_fields):
        lines = _import(study, config) if config.paths else ["Nothing was imported."]
    yield summaries.of_imports(study.catalog(), lines).as_result()
    yield summaries.of_readings(study.catalog()).as_result()


def _import(study: Study, config: ImportInput) -> list[str]:
    """Return what was imported, in words."""
    scores = read_range(config.score_range)
    options = ImportOptions(
        config.arm, config.screen, tuple(config.metrics), tuple(config.filters), config.total, scores
    )
    imported = import_results(study, [Path(name) for name in config.paths], options, config.role)
    for warning in dict.fromkeys(imported.warnings):
        log.warning("%s", warning)
    return imported.summary()
