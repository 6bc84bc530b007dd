"""Engines that stay loaded, one to a device, from one look or arm to the next."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from retcal_assets.engines.locks import Device, claim_device
from retcal_assets.engines.process import EngineHandle, start_engine
from retcal_assets.engines.protocol import EngineSpec


class Session:
    """A device that is held, and the engine on it."""

    def __init__(self, device: Device, claim: ExitStack) -> None:
        self.device, self._claim, self._process = device, claim, ExitStack()
        self.arm: object = None
        self._loaded: tuple[EngineSpec, EngineHandle] | None = None

    def load(self, arm: object, spec: EngineSpec, log: Path, on_load: Callable[[], None]) -> EngineHandle:
        """The engine as it is, or with other weights, or a new one."""
        old, engine = self._loaded or (None, None)
        if engine and (self.arm, old) == (arm, spec):
            engine.load_seconds = 0
            return engine
        on_load()
        if not (old and engine and old.engine == spec.engine and engine.swap(spec)):
            self._process.close()
            start = start_engine(spec, self.device, stall_seconds=spec.stall_seconds, log=log)
            engine = self._process.enter_context(start)
        self.arm, self._loaded = arm, (spec, engine)
        return engine

    def close(self) -> None:
        with self._claim:
            self._process.close()


class _OneIsIdle(Exception):
    pass


class Sessions:
    """They last as long as the outermost `kept` block."""

    def __init__(self) -> None:
        self._idle: list[Session] = []
        self._lock, self._depth = threading.Lock(), 0

    @property
    def are_kept(self) -> bool:
        return self._depth > 0

    @contextmanager
    def kept(self) -> Iterator[None]:
        with self._lock:
            self._depth += 1
        try:
            yield
        finally:
            with self._lock:
                self._depth -= 1
            if not self.are_kept:
                self.release()

    def release(self) -> None:
        """End the idle engines, and let go of their devices."""
        while session := self._take(None):
            session.close()

    def holds(self, arm: object) -> bool:
        return any(session.arm == arm for session in self._idle)

    @contextmanager
    def use(self, arm: object, devices: Sequence[str], on_wait: Callable[[str], None]) -> Iterator[Session]:
        """An idle session, at best one that has this arm, or else a new one. After any error it is ended."""
        with self.kept():
            while not (session := self._take(arm)):
                # To wait for a device while holding an idle one could leave two commands waiting for each other.
                with suppress(_OneIsIdle), ExitStack() as claim:
                    device = claim.enter_context(claim_device(devices, on_wait, self._give_way))
                    session = Session(device, claim.pop_all())
                    break
            assert session
            try:
                yield session
            except BaseException:
                session.close()
                raise
            with self._lock:
                self._idle.append(session)

    def _give_way(self) -> None:
        if self._idle:
            raise _OneIsIdle

    def _take(self, arm: object) -> Session | None:
        with self._lock:
            self._idle.sort(key=lambda session: session.arm == arm)
            return self._idle.pop() if self._idle else None
