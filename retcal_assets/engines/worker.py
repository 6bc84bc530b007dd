"""The engine's side of the connection: load, then answer requests until the caller leaves."""

import gc
import os
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, NoReturn

from retcal_assets.engines.installed import engine_class_of, installed_engines
from retcal_assets.engines.protocol import LLAMA_CPP, SERVED, Engine, EngineSpec
from retcal_assets.engines.staging import stage
from retcal_assets.engines.supervisor import end_with_supervisor
from retcal_assets.errors import RetcalError
from retcal_assets.private_python import use_resource_tracker

_BUILT_IN = {
    "transformers": "retcal_assets.engines.transformers.engine:TransformersEngine",
    "vllm": "retcal_assets.engines.vllm.engine:VllmEngine",
    LLAMA_CPP: "retcal_assets.engines.llama_cpp.engine:LlamaEngine",
    SERVED: "retcal_assets.engines.served.engine:ServedEngine",
}
_LONGEST_CAUSE = 600


def main(channel: int, tracker: int, scratch: Path) -> NoReturn:
    """It ends without waiting for the threads that libraries leave."""
    end_with_supervisor()
    for descriptor in (channel, tracker):
        os.set_inheritable(descriptor, False)
    use_resource_tracker(tracker)
    try:
        _Worker(Connection(channel), scratch).serve()
    except SystemExit as stop:
        os._exit(stop.code if isinstance(stop.code, int) else 1)
    except BaseException:
        traceback.print_exc()
        os._exit(1)
    os._exit(0)


class _Worker:
    def __init__(self, channel: Connection, scratch: Path) -> None:
        self._channel = channel
        self._scratch = scratch
        self._arms = 0
        self._spec: EngineSpec
        self._engine: Any = None

    def serve(self) -> None:
        while True:
            try:
                request, given = self._channel.recv()
            except EOFError:
                return
            with self._reporting_errors():
                self._channel.send(("done", self._answer(request, given)))

    def _answer(self, request: str, given: Any) -> Any:
        match request:
            case "load":
                spec, device = given
                self._advance(0)
                self._engine = _load(self._stage(spec), device)
                return self._engine.versions()
            case "swap":
                return hasattr(self._engine, "swap") and self._engine.swap(self._stage(given))
            case "versions":
                return self._engine.versions()
            case "check":
                return self._engine.check(given)
        if not hasattr(self._engine, request):
            raise RetcalError(f"The engine {self._spec.engine} gives no log probabilities.")
        return getattr(self._engine, request)(given, self._advance)

    def _advance(self, done: int) -> None:
        self._channel.send(("advance", done))

    @property
    def _staged(self) -> Path:
        return self._scratch / str(self._arms)

    def _stage(self, spec: EngineSpec) -> EngineSpec:
        self._spec = spec
        self._arms += 1
        if spec.engine not in _BUILT_IN or spec.server:
            return spec
        return stage(spec, self._staged)

    @contextmanager
    def _reporting_errors(self) -> Iterator[None]:
        try:
            yield
        except RetcalError as error:
            self._channel.send(("refused", _with_real_paths(str(error), self._spec, self._staged)))
        except Exception as error:
            traceback.print_exc()
            cause = _with_real_paths(" ".join(str(error).split()), self._spec, self._staged)
            self._channel.send(("failed", f"{type(error).__name__}: {cause[:_LONGEST_CAUSE]}"))


def _load(spec: EngineSpec, device: str) -> Engine:
    # Importing torch and transformers makes a million lasting objects, which the collector would rescan.
    gc.disable()
    engine_class = _engine_class(spec.engine)
    gc.freeze()
    gc.enable()
    return engine_class(spec, device)


def _engine_class(name: str) -> type[Engine]:
    # A built-in engine starts without a search for plugins.
    if name not in _BUILT_IN and name in installed_engines():
        return engine_class_of(installed_engines()[name])
    module, _, attribute = _BUILT_IN.get(name, name).partition(":")
    if not module or not attribute:
        known = ", ".join(["transformers", "vllm", *installed_engines()])
        raise RetcalError(f"There is no engine {name!r}. Choose {known}, or give module:Class.")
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


if __name__ == "__main__":
    main(int(sys.argv[1]), int(sys.argv[2]), Path(sys.argv[3]))
