"""Running one arm on its pending screens: authenticate, load once, and store each cell as it finishes."""

import json
import logging
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from dataclasses import asdict, fields, replace

from retcal_assets import engines
from retcal_assets.arms import Authenticated
from retcal_assets.engines.protocol import EngineSpec, Generation
from retcal_assets.errors import RetcalError
from retcal_assets.hashing import canonical_json, digest
from retcal_assets.store import lake_tables as tables
from retcal_assets.store.catalog import Catalog
from retcal_assets.store.records import Cell
from retcal_assets.store.schema import Row
from retcal_assets.study.arms import authenticate_arm, require_weights
from retcal_assets.study.folder import Study
from retcal_assets.study.grades import completions_hash
from retcal_assets.study.progress import Progress
from retcal_assets.study.screens import frozen_tasks
from retcal_assets.tasks import Prompt

log = logging.getLogger(__name__)

_ODD_BATCH = 7
"""Engines sort their prompts, so another order needs other batches too."""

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
            _generate(study, name, prompts, wanted, devices)


def engine_spec(study: Study, name: str, weights: Authenticated) -> EngineSpec:
    settings, setup, arm = study.config.engine, study.catalog().setup, study.catalog().pinned[name]
    (dtype, quantization), engine = setup.precision(name), setup.engine_of(arm)
    shared = settings.model_dump(include={field.name for field in fields(EngineSpec)} - {"dtype"})
    if arm.files.floor == "order":
        shared["batch_size"] = _ODD_BATCH - (settings.batch_size == _ODD_BATCH)
    return EngineSpec(
        engine=engine,
        model=weights.model,
        adapter=weights.adapter,
        dtype=dtype,
        quantization=quantization,
        options=settings.vllm if engine == "vllm" else {},
        server=arm.files.server,
        watch=weights.watch,
        **shared,
    )


@contextmanager
def loaded(
    study: Study, name: str, devices: Sequence[str] = (), on_claim: Callable[[], None] = lambda: None
) -> Iterator[tuple[engines.EngineHandle, Authenticated, Row]]:
    """The arm's engine, its files, and what a cell records of both. A server needs no device."""
    catalog, settings = study.catalog(), study.config.engine
    arm = catalog.pinned[name]
    server, engine_log = arm.files.server, study.scratch / "logs" / f"engine-{arm.tree_sha256[:12]}.log"
    identity, devices = catalog.setup.identity(arm), devices or settings.devices or engines.default_devices()
    held: AbstractContextManager[engines.Session] = (
        closing(engines.Session(engines.Device("cpu"), ExitStack()))
        if server
        else study.engines.use(identity, devices, log.info)
    )
    with held as session:
        on_claim()
        weights = authenticate_arm(study, name)
        spec = engine_spec(study, name, weights)
        provenance: Row = {"setup": catalog.setup.record(), "batch_size": spec.batch_size}
        if server:
            doing = f"asking {server.url} for {server.model}"
            provenance["server"] = server.said
        else:
            doing = f"loading on {session.device.name} with {spec.engine}" + f", {spec.dtype}" * (
                not arm.files.gguf
            )
            provenance |= {
                "tree_sha256": arm.tree_sha256,
                "dtype": None if arm.files.gguf else spec.dtype,
                "quantization": spec.quantization,
                "device": session.device.name,
                "max_model_len": spec.max_model_len,
                "engine_options": spec.options,
            }
        try:
            yield (
                session.load(identity, spec, engine_log, lambda: log.info("%s: %s.", name, doing)),
                weights,
                provenance,
            )
        except RetcalError as error:
            raise RetcalError(f"Arm {name}: {error}") from error


def _generate(
    study: Study, name: str, prompts: dict[str, list[Prompt]], wanted: Wanted, devices: Sequence[str]
) -> None:
    catalog = study.catalog()
    settings, setup, arm = study.config.engine, catalog.setup, catalog.pinned[name]
    progress = Progress(name, settings.repeats * sum(map(len, prompts.values())), wanted)
    order = -1 if arm.files.floor == "order" else 1
    with loaded(study, name, devices, lambda: progress.advance(0)) as (engine, weights, provenance):
        engine.check([prompt for screen in prompts.values() for prompt in screen])
        progress.start()
        for index, (screen, screen_prompts) in enumerate(prompts.items()):
            started, rows = time.monotonic(), []
            for epoch in range(1, settings.repeats + 1):
                asked = [_seeded(prompt, settings.seed, epoch) for prompt in screen_prompts]
                rows += _completion_rows(
                    asked, engine.generate(asked[::order], progress.advance)[::order], epoch
                )
            seconds = time.monotonic() - started
            weights.check_unchanged()
            versions = (
                _same_model(catalog, name, engine.versions_now()) if arm.files.server else engine.versions
            )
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
                conditions=setup.conditions_of(arm),
                provenance=canonical_json(provenance | {"versions": versions}),
                load_seconds=None if index else engine.load_seconds or None,
                generate_seconds=seconds,
            )
            with study.writing() as (_, batch):
                batch.add(tables.CELLS, [cell._asdict()])
                batch.add(tables.COMPLETIONS, [{**row, "cell": cell.cell} for row in rows])
            progress.report(f"screen {screen} stored")


def _same_model(catalog: Catalog, name: str, versions: dict[str, str]) -> dict[str, str]:
    """What a server says with its replies must hold from one look to the next."""
    for cell in catalog.grid[name].values():
        if cell.ran_here and (earlier := json.loads(cell.provenance)["versions"]) != versions:
            raise RetcalError(
                f"Its server changed its model, from {canonical_json(earlier)} to {canonical_json(versions)}."
            )
    return versions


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
