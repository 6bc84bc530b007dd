"""The engine's side of the connection: load, then answer requests until the caller leaves."""

import gc
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from multiprocessing.connection import Connection
from pathlib import Path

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
    def advance(count: int) -> None:
        channel.send(("advance", count))

    _, (spec, device) = channel.recv()
    advance(0)

    @contextmanager
    def reporting_errors() -> Iterator[None]:
        try:
            yield
        except RetcalError as error:
            channel.send(("refused", _with_real_paths(str(error), spec, scratch)))
        except Exception as error:
            traceback.print_exc()
            cause = _with_real_paths(" ".join(str(error).split()), spec, scratch)[:_LONGEST_CAUSE]
            channel.send(("failed", f"{type(error).__name__}: {cause}"))

    with reporting_errors():
        engine = _load(spec, device, scratch)
        channel.send(("done", engine.versions()))
        while True:
            try:
                request, prompts = channel.recv()
            except EOFError:
                return
            with reporting_errors():
                if not hasattr(engine, request):
                    raise RetcalError(f"The engine {spec.engine} gives no log probabilities.")
                arguments = {"versions": (), "check": (prompts,)}.get(request, (prompts, advance))
                channel.send(("done", getattr(engine, request)(*arguments)))


def _load(spec: EngineSpec, device: str, scratch: Path) -> Engine:
    if spec.engine in _BUILT_IN and not spec.server:
        from retcal_assets.engines.staging import stage

        spec = stage(spec, scratch)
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
