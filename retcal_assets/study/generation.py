"""Running one arm on its pending screens: authenticate, load once, and store each cell as it finishes."""

import logging
import time
from collections.abc import Callable, Sequence
from dataclasses import asdict, replace

from retcal_assets import engines
from retcal_assets.arms import Authenticated
from retcal_assets.engines.protocol import EngineSpec, Generation
from retcal_assets.errors import RetcalError
from retcal_assets.hashing import canonical_json, digest
from retcal_assets.store import lake_tables as tables
from retcal_assets.store.records import Cell
from retcal_assets.store.schema import Row
from retcal_assets.study.arms import authenticate_arm, require_weights
from retcal_assets.study.folder import Study
from retcal_assets.study.grades import completions_hash
from retcal_assets.study.progress import Progress
from retcal_assets.study.screens import frozen_tasks
from retcal_assets.tasks import Prompt

log = logging.getLogger(__name__)

Wanted = Callable[[], bool]
"""Whether whoever asked for the work still waits for it."""


def run_arm(
    study: Study, name: str, screens: Sequence[str], wanted: Wanted, devices: Sequence[str] = ()
) -> None:
    """Run the arm on those of `screens` that it has no cell on."""
    catalog = study.catalog()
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
            _generate(study, name, prompts, wanted, devices or study.config.engine.devices)


def engine_spec(study: Study, name: str, weights: Authenticated) -> EngineSpec:
    settings, setup = study.config.engine, study.catalog().setup
    dtype, quantization = setup.precision(name)
    return EngineSpec(
        engine=setup.engine,
        model=weights.model,
        adapter=weights.adapter,
        dtype=dtype,
        quantization=quantization,
        **settings.model_dump(
            include={
                "max_new_tokens",
                "max_model_len",
                "thinking",
                "trust_remote_code",
                "batch_size",
                "temperature",
                "top_p",
            }
        ),
        options=settings.vllm if setup.engine == "vllm" else {},
    )


def _generate(
    study: Study, name: str, prompts: dict[str, list[Prompt]], wanted: Wanted, devices: Sequence[str]
) -> None:
    catalog = study.catalog()
    settings, setup, arm = study.config.engine, catalog.setup, catalog.pinned[name]
    dtype, quantization = setup.precision(name)
    progress = Progress(name, settings.repeats * sum(map(len, prompts.values())), wanted)
    engine_log = study.scratch / "logs" / f"engine-{arm.tree_sha256[:12]}.log"
    with engines.claim_device(devices, log.info) as device:
        progress.advance(0)
        weights = authenticate_arm(study, name)
        spec = engine_spec(study, name, weights)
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
                progress.start()
                for index, (screen, screen_prompts) in enumerate(prompts.items()):
                    started = time.monotonic()
                    rows = []
                    for epoch in range(1, settings.repeats + 1):
                        asked = [_seeded(prompt, settings.seed, epoch) for prompt in screen_prompts]
                        rows += _completion_rows(asked, engine.generate(asked, progress.advance), epoch)
                    seconds = time.monotonic() - started
                    weights.check_unchanged()
                    screen_sha256 = catalog.screens[screen].screen_sha256
                    cell = Cell(
                        cell=setup.cell_key(arm, screen_sha256),
                        arm=name,
                        screen=screen,
                        size=len(screen_prompts),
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
                    with study.writing() as (_, batch):
                        batch.add(tables.CELLS, [cell._asdict()])
                        batch.add(tables.COMPLETIONS, [{**row, "cell": cell.cell} for row in rows])
                    progress.report(f"screen {screen} stored")
        except RetcalError as error:
            raise RetcalError(f"Arm {name}: {error}") from error


def _seeded(prompt: Prompt, seed: int, epoch: int) -> Prompt:
    """The same for every arm."""
    return replace(prompt, seed=int(digest([seed, epoch, prompt.messages])[:15], 16))


def _completion_rows(prompts: Sequence[Prompt], generations: Sequence[Generation], epoch: int) -> list[Row]:
    return [
        {
            **asdict(generation),
            "epoch": epoch,
            "completion": prompt.prefill + generation.text,
            "cap_contact": generation.finish_reason == "length",
        }
        for prompt, generation in zip(prompts, generations, strict=True)
    ]
