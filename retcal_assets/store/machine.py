"""What a command asks of this machine, and what `auto` means for the models of a study."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

from retcal_assets.config import DEVICE_PATTERN, EngineConfig
from retcal_assets.engines import devices, placement
from retcal_assets.engines.installed import installed_engines
from retcal_assets.engines.memory import ModelSize, measure
from retcal_assets.engines.vllm.limits import suits_vllm
from retcal_assets.errors import RetcalError
from retcal_assets.models import Composite, Tree, hub
from retcal_assets.store.setup import Automatic

ENGINES = ("transformers", "vllm")


@dataclass(frozen=True)
class Machine:
    """The choices of one command, which come before those of `study.toml`."""

    engine: str | None = None
    devices: tuple[str, ...] = ()
    load_in: str | None = None
    """A quantization that models get as they are loaded, as they did in training."""


def read_machine(engine: str | None, named: Sequence[str] | None, load_in: str | None = None) -> Machine:
    """From `--engine` and `--devices`. What cannot work is refused here, before anything is stored."""
    chosen: list[str] = []
    for text in named or ():
        # Both `cuda:0,cuda:1`, which is two devices, and `cuda:0,1`, which is one.
        names = re.split(r",\s*(?=[a-z])", text.strip().lower())
        chosen += [_device(name) for name in names]
    engines = ["auto", *ENGINES, *installed_engines()]
    if engine is not None and engine not in engines:
        raise RetcalError(
            f"--engine takes {', '.join(engines[:-1])} or {engines[-1]}, and not {engine!r}. "
            "A GGUF file always runs on llama.cpp, and a URL on its server."
        )
    if engine == "vllm" and not find_spec("vllm"):
        raise RetcalError("--engine vllm needs vLLM. In retcal's checkout: pip install '.[vllm]'")
    return Machine(None if engine == "auto" else engine, tuple(dict.fromkeys(chosen)), load_in)


def _device(text: str) -> str:
    name = "cuda:0" if text == "cuda" else text
    if not re.fullmatch(DEVICE_PATTERN, name):
        raise RetcalError(f"--devices: {text!r} is not a device such as cpu, mps, cuda:0 or cuda:0,1.")
    if name == "mps" and not devices.is_apple_silicon():
        raise RetcalError("--devices: mps is the GPU of a Mac with Apple silicon, and this machine is none.")
    if devices.is_cuda(name) and not devices.visible_devices() and not devices.torch_has_cuda():
        raise RetcalError(f"--devices: there is no {name}, since this machine shows no GPU.")
    devices.gpus_of(name)  # Raises on a card that is not there.
    return name


def choose_automatic(
    settings: EngineConfig, machine: Machine, models: Iterable[Composite], home: Path
) -> Automatic:
    """One engine and one dtype for all of the models, so that neither can explain a difference between them."""
    models = [model for model in models if is_folder(model)]
    named = machine.devices or settings.devices
    sizes = [size_of(model, home) for model in models]
    largest = max(sizes, key=lambda size: size.bytes_in("bfloat16"), default=ModelSize(0))
    room = placement.expected_room(named, {})
    engine = machine.engine or settings.name
    if engine == "auto":
        engine = placement.choose_engine(largest, named, room)
        if engine == "vllm" and not all_suit_vllm(models, home):
            engine = "transformers"
    return Automatic(engine, placement.choose_dtype(largest, engine, named, room))


def is_folder(model: Composite) -> bool:
    return not (model.server or model.gguf)


def all_suit_vllm(models: Iterable[Composite], home: Path) -> bool:
    for model in models:
        adapter = _folder(model.weights, home) if model.base else None
        if not suits_vllm(model.quantization, adapter):
            return False
    return True


def _folder(tree: Tree, home: Path) -> Path:
    return hub.cache_folder(tree) if tree.revision else home / tree.source


def size_of(model: Composite, home: Path) -> ModelSize:
    """Of the model or, for an adapter, of its base."""
    try:
        return measure(_folder(model.base or model.weights, home))
    except (RetcalError, OSError):
        return ModelSize(0)  # Files that are gone or damaged are named when the arm is run.
