"""The engine's side of the connection: load, then answer requests until the caller leaves."""

import gc
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from itertools import count
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from retcal_assets.engines.protocol import LLAMA_CPP, SERVED, Engine, EngineSpec
from retcal_assets.errors import RetcalError

_BUILT_IN = {
    "transformers": "retcal_assets.engines.transformers_engine:TransformersEngine",
    "vllm": "retcal_assets.engines.vllm_engine:VllmEngine",
    LLAMA_CPP: "retcal_assets.engines.llama_engine:LlamaEngine",
    SERVED: "retcal_assets.engines.served:ServedEngine",
}
_LONGEST_CAUSE = 600


def serve(channel: Connection, scratch: Path) -> None:
    def advance(done: int) -> None:
        channel.send(("advance", done))

    _, (spec, device) = channel.recv()
    advance(0)
    stages = (scratch / str(number) for number in count())
    staged = next(stages)

    @contextmanager
    def reporting_errors() -> Iterator[None]:
        try:
            yield
        except RetcalError as error:
            channel.send(("refused", _with_real_paths(str(error), spec, staged)))
        except Exception as error:
            traceback.print_exc()
            cause = _with_real_paths(" ".join(str(error).split()), spec, staged)[:_LONGEST_CAUSE]
            channel.send(("failed", f"{type(error).__name__}: {cause}"))

    with reporting_errors():
        engine: Any = _load(_staged(spec, staged), device)
        channel.send(("done", engine.versions()))
        while True:
            try:
                request, given = channel.recv()
            except EOFError:
                return
            with reporting_errors():
                if request == "swap":
                    spec, staged = given, next(stages)
                    channel.send(("done", hasattr(engine, "swap") and engine.swap(_staged(spec, staged))))
                elif hasattr(engine, request):
                    arguments = {"versions": (), "check": (given,)}.get(request, (given, advance))
                    channel.send(("done", getattr(engine, request)(*arguments)))
                else:
                    raise RetcalError(f"The engine {spec.engine} gives no log probabilities.")


def _staged(spec: EngineSpec, folder: Path) -> EngineSpec:
    if spec.engine not in _BUILT_IN or spec.server:
        return spec
    from retcal_assets.engines.staging import stage

    return stage(spec, folder)


def _load(spec: EngineSpec, device: str) -> Engine:
    # Importing torch and transformers makes a million lasting objects, which the collector would rescan.
    gc.disable()
    engine_class = _engine_class(spec.engine)
    gc.freeze()
    gc.enable()
    return engine_class(spec, device)


def _engine_class(name: str) -> type[Engine]:
    module, _, attribute = _BUILT_IN.get(name, name).partition(":")
    if not module or not attribute:
        raise RetcalError(f"There is no engine {name!r}. Choose transformers, vllm, or give module:Class.")
    try:
        found: type[Engine] | None = getattr(import_module(module), attribute, None)
    except ModuleNotFoundError as error:
        advice = (
            " Install the extra, in retcal's checkout: pip install '.[vllm]'" if error.name == "vllm" else ""
        )
        raise RetcalError(f"The engine {name} needs {error.name}, which is not installed.{advice}") from error
    if found is None:
        raise RetcalError(f"There is no engine {name!r}: {module} has no {attribute}.")
    return found


def _with_real_paths(message: str, spec: EngineSpec, scratch: Path) -> str:
    folder = spec.model.parent if spec.engine == LLAMA_CPP else spec.model
    message = message.replace(str(scratch / "model"), str(folder))
    return message.replace(str(scratch / "adapter"), str(spec.adapter))
