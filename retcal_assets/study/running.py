"""Running one arm on its pending screens: authenticate, load once, and store each cell as it finishes."""

import logging
import os
import time
from collections.abc import Sequence
from dataclasses import asdict

from retcal_assets import engines
from retcal_assets.engines.protocol import EngineSpec, Generation
from retcal_assets.errors import RetcalError
from retcal_assets.hashing import canonical_json
from retcal_assets.names import listing
from retcal_assets.store import lake_tables as tables
from retcal_assets.store.lake import Changes
from retcal_assets.store.schema import Row
from retcal_assets.study.arms import authenticate_arm, require_weights, warn_of_stray_settings
from retcal_assets.study.catalog import Catalog
from retcal_assets.study.folder import Study
from retcal_assets.study.freezing import frozen_tasks
from retcal_assets.study.marking import completions_hash, needs_grading
from retcal_assets.study.progress import Progress
from retcal_assets.study.records import Cell
from retcal_assets.tasks import Prompt

log = logging.getLogger(__name__)

WORKER_DEVICE = "RETCAL_WORKER_DEVICE"
"""Set in a cluster worker, which serves that one device."""

Work = dict[str, list[str]]
"""For each arm, the screens that it has yet to be run or graded on."""


def pending_work(catalog: Catalog, arms: Sequence[str] = (), screens: Sequence[str] = ()) -> Work:
    """What `run` has to do. By default, that is the pinned arms on every frozen calibration screen."""
    require_weights(catalog, arms)
    warn_of_stray_settings(catalog)
    if not arms and (passed_over := [arm for arm in catalog.pinned if catalog.gated_only(arm)]):
        log.info(
            "Pinned only to be gated, and so passed over unless named with --arm: %s.", listing(passed_over)
        )
    arms = arms or [arm for arm in catalog.pinned if not catalog.gated_only(arm)]
    names = [screen.screen for screen in catalog.require_screens(screens)] or _calibration_screens(catalog)
    for name in screens:
        frozen_tasks(catalog, name)
    wanted = {arm: unfinished(catalog, arm, names) for arm in sorted(set(arms))}
    return {arm: names for arm, names in wanted.items() if names}


def _calibration_screens(catalog: Catalog) -> list[str]:
    """The frozen ones, less those drawn from a suite that the study has since left."""
    frozen = [screen for screen in catalog.screens.values() if screen.frozen and screen.role == "calibration"]
    drawn = sorted((screen for screen in frozen if screen.seed is not None), key=lambda screen: screen.batch)
    outdated = [screen.screen for screen in drawn if screen.suite != drawn[-1].suite]
    if outdated:
        log.info(
            "Drawn from an earlier suite, and so passed over unless named with --screen: %s.",
            listing(outdated),
        )
    return [screen.screen for screen in frozen if screen.screen not in outdated]


def unfinished(catalog: Catalog, arm: str, screens: Sequence[str]) -> list[str]:
    return [name for name in screens if catalog.lacks(arm, name) or needs_grading(catalog.grid[arm][name])]


def run_arm(study: Study, name: str, screens: Sequence[str]) -> None:
    """Run the arm on those of `screens` that it has no cell on."""
    catalog = study.catalog()
    catalog.require_arms([name])
    if not any(catalog.lacks(name, screen) for screen in screens):
        return
    require_weights(catalog, [name])
    identity = catalog.setup.identity(catalog.pinned[name])
    with study.lock(f"arm-{identity[:16]}", f"Waiting for another command that is running {name}."):
        catalog = study.catalog()
        require_weights(catalog, [name])
        prompts = {
            screen: [task.prompt for task in frozen_tasks(catalog, screen)]
            for screen in screens
            if catalog.lacks(name, screen)
        }
        if prompts:
            _generate(study, catalog, name, prompts)


def _generate(study: Study, catalog: Catalog, name: str, prompts: dict[str, list[Prompt]]) -> None:
    settings, setup, arm = study.config.engine, catalog.setup, catalog.pinned[name]
    dtype, quantization = setup.precision(name)
    devices = [os.environ[WORKER_DEVICE]] if WORKER_DEVICE in os.environ else settings.devices
    engine_log = study.scratch / "logs" / f"engine-{arm.tree_sha256[:12]}.log"
    engine_log.parent.mkdir(exist_ok=True)
    with engines.claim_device(devices or [engines.default_device()], log.info) as device:
        weights = authenticate_arm(study, name)
        spec = EngineSpec(
            engine=setup.engine,
            model=weights.model,
            adapter=weights.adapter,
            dtype=dtype,
            max_new_tokens=settings.max_new_tokens,
            max_model_len=settings.max_model_len,
            thinking=settings.thinking,
            quantization=quantization,
            trust_remote_code=settings.trust_remote_code,
            batch_size=settings.batch_size,
            options=settings.vllm if setup.engine == "vllm" else {},
        )
        log.info("%s: loading on %s with %s, %s.", name, device.name, setup.engine, dtype)
        try:
            with engines.start_engine(
                spec, device, stall_seconds=settings.stall_seconds, log=engine_log
            ) as engine:
                engine.check([prompt for screen in prompts.values() for prompt in screen])
                provenance = {
                    "tree_sha256": arm.tree_sha256,
                    "dtype": dtype,
                    "setup": setup.record(),
                    "quantization": quantization,
                    "device": device.name,
                    "max_model_len": spec.max_model_len,
                    "batch_size": spec.batch_size,
                    "engine_options": spec.options,
                    "versions": engine.versions,
                }
                progress = Progress(name, sum(map(len, prompts.values())))
                for index, (screen, screen_prompts) in enumerate(prompts.items()):
                    started = time.monotonic()
                    rows = _completion_rows(screen_prompts, engine.generate(screen_prompts, progress.advance))
                    seconds = time.monotonic() - started
                    weights.check_unchanged()
                    screen_sha256 = catalog.screens[screen].screen_sha256
                    cell = Cell(
                        cell=setup.cell_key(arm, screen_sha256),
                        arm=name,
                        screen=screen,
                        size=len(rows),
                        answered=screen_sha256,
                        identity=setup.identity(arm),
                        detail="completions",
                        total_correct=None,
                        text_sha256=completions_hash(rows),
                        conditions=setup.conditions,
                        provenance=canonical_json(provenance),
                        load_seconds=None if index else engine.load_seconds,
                        generate_seconds=seconds,
                    )
                    _store(study, cell, rows)
                    progress.report(f"screen {screen} stored")
        except RetcalError as error:
            raise RetcalError(f"Arm {name}: {error}") from error


def _completion_rows(prompts: Sequence[Prompt], generations: Sequence[Generation]) -> list[Row]:
    if [prompt.task_id for prompt in prompts] != [generation.task_id for generation in generations]:
        raise RetcalError(
            f"the engine gave {len(generations)} answers that do not match its {len(prompts)} prompts."
        )
    return [
        {
            **asdict(generation),
            "completion": prompt.prefill + generation.text,
            "cap_contact": generation.finish_reason == "length",
        }
        for prompt, generation in zip(prompts, generations, strict=True)
    ]


def _store(study: Study, cell: Cell, rows: Sequence[Row]) -> None:
    changes = Changes()
    changes.add(tables.CELLS, [asdict(cell)])
    changes.add(tables.COMPLETIONS, [{**row, "cell": cell.cell} for row in rows])
    with study.writing():
        study.lake.commit(changes)
