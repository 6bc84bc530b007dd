"""Running one arm on its pending screens: authenticate, load once, and store each cell as it finishes."""

import json
import logging
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from dataclasses import asdict, fields, replace
from itertools import chain, islice

from retcal_assets import engines
from retcal_assets.engines import placement
from retcal_assets.engines.protocol import LLAMA_CPP, EngineSpec, Generation
from retcal_assets.engines.sight import require_sight
from retcal_assets.engines.template import read_template
from retcal_assets.errors import RetcalError
from retcal_assets.evaluation.running.arms import authenticate_arm, require_weights
from retcal_assets.evaluation.running.changed_weights import noting_changes
from retcal_assets.evaluation.running.progress import Progress
from retcal_assets.evaluation.running.reuse import Replies, add_cell, new_cell
from retcal_assets.evaluation.tasks.screens import frozen_tasks
from retcal_assets.hashing import canonical_json, digest
from retcal_assets.models import Authenticated
from retcal_assets.models.generation import own_sampling, read_generation
from retcal_assets.names import listing
from retcal_assets.store.catalog import Catalog
from retcal_assets.store.machine import ENGINES, size_of
from retcal_assets.store.schema import Row
from retcal_assets.store.study import Study
from retcal_assets.suites.portions import SAMPLING, is_portion, probe_of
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
        prompts = {}
        for screen in screens:
            if catalog.lacks(name, screen):
                prompts[screen] = [task.prompt for task in frozen_tasks(catalog, screen)]
        # An engine samples at one temperature, and a screen's tasks all have the same.
        for temperature in dict.fromkeys(own[0].temperature for own in prompts.values()):
            alike = {screen: own for screen, own in prompts.items() if own[0].temperature == temperature}
            _generate(study, name, alike, wanted, devices)


def engine_spec(study: Study, name: str, weights: Authenticated) -> EngineSpec:
    settings = study.config.engine
    catalog = study.catalog()
    arm = catalog.pinned[name]
    engine = catalog.setup.engine_of(arm)
    dtype, quantization = catalog.setup.precision(name)
    # The settings that have the same name in study.toml and in the spec.
    shared = settings.model_dump(include={field.name for field in fields(EngineSpec)} - {"dtype"})
    if arm.files.floor == "order":
        shared["batch_size"] = _ODD_BATCH - 1 if settings.batch_size == _ODD_BATCH else _ODD_BATCH
    return EngineSpec(
        engine=engine,
        model=weights.model,
        adapter=weights.adapter,
        dtype=dtype,
        quantization=quantization or arm.files.load_in,
        options=settings.vllm if engine == "vllm" else {},
        server=arm.files.server,
        watch=weights.watch,
        **shared,
    )


@contextmanager
def loaded(
    study: Study,
    name: str,
    devices: Sequence[str] = (),
    on_claim: Callable[[], None] = lambda: None,
    temperature: float | None = None,
) -> Iterator[tuple[engines.EngineHandle, Authenticated, Row]]:
    """The arm's engine, its files, and what a cell records of both."""
    catalog = study.catalog()
    arm = catalog.pinned[name]
    identity = catalog.setup.identity(arm)
    engine_log = study.scratch / "logs" / f"engine-{arm.tree_sha256[:12]}.log"
    with _session(study, name, devices or study.devices) as session:
        on_claim()
        weights = authenticate_arm(study, name)
        spec = engine_spec(study, name, weights)
        if temperature is not None:
            spec = replace(spec, temperature=temperature)
        device = session.device.name
        load = _load_of(study, name)
        try:
            if load:
                placement.require_fit(load, device, study.engines.room)
            say = study.wait.say_once if study.wait else log.info
            engine = session.load(identity, spec, engine_log, lambda: say(f"{name}: {_doing(spec, device)}."))
            yield engine, weights, _provenance(catalog, name, spec, device)
        except RetcalError as error:
            raise RetcalError(f"{name}: {error}") from error


def _session(study: Study, name: str, named: Sequence[str]) -> AbstractContextManager[engines.Session]:
    """A session on a device that suits the model. A server needs none."""
    catalog = study.catalog()
    arm = catalog.pinned[name]
    if arm.files.server:
        return closing(engines.Session(engines.Device("cpu"), ExitStack()))
    load = _load_of(study, name)
    if load:
        devices = placement.choose_devices(load, named, placement.expected_room(named, study.engines.room))
    else:
        devices = list(named or engines.default_devices())
    return study.engines.use(catalog.setup.identity(arm), devices, log.info)


def _load_of(study: Study, name: str) -> placement.Load | None:
    """None where the weights need not fit one kind of memory: llama.cpp spills over, as vLLM can be told to."""
    catalog = study.catalog()
    arm = catalog.pinned[name]
    engine = catalog.setup.engine_of(arm)
    if engine not in ENGINES or (engine == "vllm" and study.config.engine.vllm.get("cpu_offload_gb")):
        return None
    dtype, quantization = catalog.setup.precision(name)
    return placement.Load(size_of(arm.files, study.home), engine, dtype, quantization or arm.files.load_in)


def _doing(spec: EngineSpec, device: str) -> str:
    if spec.server:
        return f"asking {spec.server.url} for {spec.server.model}"
    if spec.engine == LLAMA_CPP:
        return f"loading on {device} with {spec.engine}"
    doing = f"loading on {device} with {spec.engine}, {spec.quantization or spec.dtype}"
    if spec.engine in ENGINES and not read_template(spec.folders):
        doing += ". It has no chat template, so it is asked in completion form"
    return doing


def _provenance(catalog: Catalog, name: str, spec: EngineSpec, device: str) -> Row:
    provenance: Row = {"setup": catalog.setup.record(), "batch_size": spec.batch_size}
    if spec.server:
        return provenance | {"server": spec.server.said}
    return provenance | {
        "tree_sha256": catalog.pinned[name].tree_sha256,
        "dtype": None if spec.engine == LLAMA_CPP else spec.dtype,
        "quantization": spec.quantization,
        "device": device,
        "max_model_len": spec.max_model_len,
        "engine_options": spec.options,
    }


def _generate(
    study: Study, name: str, prompts: dict[str, list[Prompt]], wanted: Wanted, devices: Sequence[str]
) -> None:
    catalog = study.catalog()
    arm = catalog.pinned[name]
    all_prompts = list(chain.from_iterable(prompts.values()))
    progress = Progress(name, study.config.engine.repeats * len(all_prompts), wanted, study.wait)
    temperature = all_prompts[0].temperature
    with loaded(study, name, devices, lambda: progress.advance(0), temperature) as (
        engine,
        weights,
        provenance,
    ):
        spec = engine_spec(study, name, weights)
        require_sight(spec, all_prompts)
        engine.check(all_prompts)
        for screen in prompts:
            if probe_of(catalog.screens[screen].suite) == SAMPLING:
                prompts[screen] = _under_own_settings(prompts[screen], spec)
        progress.start()
        load_seconds = engine.load_seconds or None
        for screens in _asked_together(catalog, list(prompts)):
            started = time.monotonic()
            rows = _answer(study, name, engine, {screen: prompts[screen] for screen in screens}, progress)
            seconds_a_row = (time.monotonic() - started) / sum(map(len, rows.values()))
            with noting_changes(study, arm):
                weights.check_unchanged()
            versions = engine.versions
            if arm.files.server:
                versions = engine.versions_now()
                _require_same_model(catalog, name, versions)
            with study.writing() as (_, batch):
                for screen, own in rows.items():
                    replies = Replies(
                        rows=own, provenance=canonical_json(provenance | {"versions": versions})
                    )
                    cell = new_cell(catalog, name, screen, replies)
                    timed = cell._replace(
                        load_seconds=load_seconds, generate_seconds=seconds_a_row * len(own)
                    )
                    add_cell(batch, timed, replies)
                    load_seconds = None
            progress.report(f"screen {listing(screens)} stored")


def _under_own_settings(prompts: Sequence[Prompt], spec: EngineSpec) -> list[Prompt]:
    own = own_sampling(read_generation(spec.folders))
    changed = []
    for prompt in prompts:
        limit = prompt.max_new_tokens or spec.max_new_tokens
        changed.append(replace(prompt, sampling=own, max_new_tokens=min(limit, own.max_new_tokens or limit)))
    return changed


def _asked_together(catalog: Catalog, screens: Sequence[str]) -> list[list[str]]:
    """An engine answers several small screens at once much sooner than in turn."""
    small = [screen for screen in screens if is_portion(catalog.screens[screen].suite)]
    groups = [[screen] for screen in screens if screen not in small]
    return [*groups, small] if small else groups


def _answer(
    study: Study,
    name: str,
    engine: engines.EngineHandle,
    prompts: dict[str, list[Prompt]],
    progress: Progress,
) -> dict[str, list[Row]]:
    """Each screen's completions."""
    settings = study.config.engine
    reordered = study.catalog().pinned[name].files.floor == "order"
    rows: dict[str, list[Row]] = {screen: [] for screen in prompts}
    for epoch in range(1, settings.repeats + 1):
        asked = [_seeded(prompt, settings.seed, epoch) for prompt in chain.from_iterable(prompts.values())]
        if reordered:
            generations = engine.generate(asked[::-1], progress.advance)[::-1]
        else:
            generations = engine.generate(asked, progress.advance)
        generations = list(map(_first_line, asked, generations))
        answered = iter(_completion_rows(asked, generations, epoch))
        for screen, own in prompts.items():
            rows[screen] += islice(answered, len(own))
    return rows


def _require_same_model(catalog: Catalog, name: str, versions: dict[str, str]) -> None:
    """What a server says with its replies must hold from one look to the next."""
    for cell in catalog.grid[name].values():
        if not cell.ran_here:
            continue
        earlier = json.loads(cell.provenance)["versions"]
        if earlier != versions:
            raise RetcalError(
                f"Its server changed its model, from {canonical_json(earlier)} to {canonical_json(versions)}."
            )


def _seeded(prompt: Prompt, seed: int, epoch: int) -> Prompt:
    """The same for every arm."""
    # A plain text may be asked many times over, for as many continuations.
    sha256 = digest([seed, epoch, prompt.hashed_messages(), *[prompt.task_id] * prompt.is_plain])
    return replace(prompt, seed=int(sha256[:15], 16))


def _first_line(prompt: Prompt, generation: Generation) -> Generation:
    """After its answer to a plain text, a model goes on to make up the next question."""
    line, end, _ = generation.text.lstrip("\n").partition("\n")
    return replace(generation, text=line, finish_reason="stop") if prompt.is_plain and end else generation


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
