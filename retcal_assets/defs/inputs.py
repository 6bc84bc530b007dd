"""The assets that a study starts from: weights, screens and imports."""

import logging
from collections import Counter
from pathlib import Path

import dagster as dg
from pydantic import Field

from retcal_assets.calibration.planning import pool_power
from retcal_assets.defs.metadata import (
    Result,
    check,
    checks,
    last_reported,
    preview,
    result,
    stored_as,
)
from retcal_assets.errors import RetcalError
from retcal_assets.evaluation.imports.fitting import import_results
from retcal_assets.evaluation.imports.runs import import_runs
from retcal_assets.evaluation.running import arms
from retcal_assets.evaluation.sources import add_sources
from retcal_assets.evaluation.tasks import screens
from retcal_assets.evaluation.tasks.pilot import suite_for
from retcal_assets.evaluation.tasks.task_sets import freeze_files, layout_for
from retcal_assets.importers.bundle import ImportOptions
from retcal_assets.importers.scores import read_range
from retcal_assets.models import pin
from retcal_assets.names import check_name
from retcal_assets.report.status import composite_rows
from retcal_assets.store import warehouse_tables as tables
from retcal_assets.store.study import Study

log = logging.getLogger(__name__)

_ROLE = "calibration, the default, or gate. A gate screen stays out of the calibration."


class ArmInput(dg.Config):
    name: str | None = Field(
        default=None, description="What to call the arm. Unset, every pinned arm is verified."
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
    sources: list[str] = Field(
        default=[],
        description="Or a parent and its candidates, to pin for a gate under their folders' names.",
    )
    checkpoints: bool = Field(
        default=False, description="The candidates are a training run's folder, or checkpoints in one."
    )
    remove: bool = Field(
        default=False, description="Take the arm out of the study instead. Nothing is deleted."
    )


@dg.asset(
    **stored_as(tables.AUTHENTICATED_COMPOSITES, "inputs"),
    description="The models to compare, each pinned to the digest of its files. Add the parent and a checkpoint "
    "with the job `add_arm`, and then draw screens. Materialize it to hash them all again.",
    check_specs=checks(
        "authenticated_composites",
        "weights_unchanged",
        weights_unchanged="Each arm's files are the pinned ones. Restore them, or remove the arm.",
        digests_distinct="No two arms have the same weights.",
    ),
)
def authenticated_composites(
    context: dg.AssetExecutionContext, config: ArmInput, study: dg.ResourceParam[Study]
) -> Result:
    names = add_sources(study, config.sources, config.checkpoints)
    if config.name is not None and config.remove:
        arms.remove_arm(study, config.name)
    elif config.source is not None:
        name, receipt = (
            check_name(config.name or "", "arm"),
            None if config.receipt is None else Path(config.receipt),
        )
        chosen = config.model_dump(include={"revision", "base", "model", "engine"})
        composite = pin(config.source, home=study.home, receipt=receipt, **chosen)
        arms.add_arm(study, name, composite, config.for_gate)
    elif config.name is not None:
        arms.require_weights(study.catalog(), [config.name])
    pinned = study.catalog().pinned
    # Hashing takes long, so a run about one arm looks only at it and at those known to have changed.
    suspects = {*_failing(context, "weights_unchanged"), config.name if config.source is None else None}
    everything = config.name is None and not names
    problems = arms.verify_arms(study, [name for name in pinned if everything or name in suspects])
    uses = Counter(arm.tree_sha256 for arm in pinned.values() if not arm.files.floor and not arm.files.engine)
    twins = [
        f"{a.arm} shares the digest {a.tree_sha256[:12]}" for a in pinned.values() if uses[a.tree_sha256] > 1
    ]
    for problem in problems.values():
        log.warning("%s", problem)
    version, metadata = pinned_arms(study)
    return result(
        version,
        metadata | {"names": names},
        check("weights_unchanged", problems.values(), failing=problems),
        check("digests_distinct", twins, warn=True),
    )


def pinned_arms(study: Study) -> tuple[object, dict[str, object]]:
    """The asset's version and metadata."""
    rows = composite_rows(study.catalog())
    shown = preview(rows, ["arm", "tree_sha256", "source", "revision"])
    return {name: arm.tree_sha256 for name, arm in study.catalog().pinned.items()}, {
        "dagster/row_count": len(rows),
        "arms": shown,
    }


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
    check_specs=checks(
        "frozen_screens", "screens_intact", screens_intact="Hashes match; no prompt is shared."
    ),
)
def frozen_screens(
    context: dg.AssetExecutionContext, config: ScreenInput, study: dg.ResourceParam[Study]
) -> Result:
    names: list[str] = []
    if config.files and config.count:
        raise RetcalError("Set either count, to draw screens, or files, to freeze them.")
    if config.remove:
        screens.remove_screen(study, config.name or "")
    elif config.rescore:
        screens.choose_scorer(study, names := config.rescore, config.scorer or "")
    elif config.files:
        layout = layout_for(study, config.columns, config.scorer, config.last_turn)
        names = freeze_files(study, list(map(Path, config.files)), config.name, config.role, layout)
    elif count := config.count or int(context.job_name == "rescreen"):
        suite, tick = suite_for(study, study.config.parent), context.run.tags.get("dagster/run_key")
        seeds = count if config.seed is None else range(config.seed, config.seed + count)
        origin = f"schedule {tick or context.run.run_id}" if context.job_name == "rescreen" else "screen new"
        names = screens.draw(study, suite, seeds, config.role or "calibration", origin)
        for note in filter(None, [*suite.notes, pool_power(study.catalog(), suite)]):
            log.info("%s", note)
    frozen = {name: screen for name, screen in study.catalog().screens.items() if screen.frozen}
    suspects = {*names, *_failing(context, "screens_intact")}
    problems = screens.verify_screens(
        study.catalog(), [name for name in frozen if not names or name in suspects]
    )
    for problem in problems.values():
        log.warning("%s", problem)
    shown = preview(list(map(vars, frozen.values())), ["screen", "role", "suite", "size", "screen_sha256"])
    return result(
        {name: screen.screen_sha256 for name, screen in frozen.items() if screen.role == "calibration"},
        {
            "dagster/row_count": sum(s.size for s in frozen.values()),
            "names": names,
            "screens": shown,
        },
        check("screens_intact", set(problems.values()), failing=problems),
    )


def _failing(context: dg.AssetExecutionContext, name: str) -> list[str]:
    return (last_reported(context.instance, context.asset_key.path[0], name, "failing") or "").splitlines()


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
    arm_each: bool = Field(default=False, description="Each path is one arm, under the name of its folder.")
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
            deps=["imported_results"],
            description="Gaps that you once measured on a single screen. Import a table of arm, screen and delta "
            "with the job `import_results`, and `stability_flags` says whether noise explains them.",
        ),
    ]
)
def imported_results(config: ImportInput, study: dg.ResourceParam[Study]):  # type: ignore[no-untyped-def]
    # One op, since an import is stored whole or not at all. Dagster rejects an annotation for several outputs.
    summary, names = ["Nothing was imported."], list[str]()
    if config.paths:
        chosen = tuple(config.metrics), tuple(config.filters)
        options = ImportOptions(
            config.arm, config.screen, *chosen, config.total, read_range(config.score_range)
        )
        if config.arm_each:
            names, imported = import_runs(study, config.paths, options)
        else:
            imported = import_results(study, list(map(Path, config.paths)), options, config.role)
        summary = imported.summary()
        for warning in dict.fromkeys(imported.warnings):
            log.warning("%s", warning)
    catalog = study.catalog()
    cells = [cell.cell for _, cell in catalog.cells() if not cell.ran_here]
    made = result(cells, {"dagster/row_count": len(cells), "imported": summary, "names": names})
    yield made._replace(asset_key=dg.AssetKey("imported_results"))
    made = result(catalog.reading_rows(), {"dagster/row_count": len(catalog.readings)})
    yield made._replace(asset_key=dg.AssetKey("historical_readings"))
