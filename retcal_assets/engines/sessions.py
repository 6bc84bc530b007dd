"""Engines that stay loaded, one to a device, from one look or arm to the next."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from retcal_assets.engines.locks import Device, claim_device
from retcal_assets.engines.placement import free_room
from retcal_assets.engines.process import EngineHandle, needs_kernels, start_engine
from retcal_assets.engines.protocol import EngineSpec


class Session:
    """A device that is held, and the engine on it."""

    def __init__(self, device: Device, claim: ExitStack) -> None:
        self.device = device
        self.arm: object = None
        self._claim = claim
        self._process = ExitStack()
        self._spec: EngineSpec | None = None
        self._engine: EngineHandle | None = None

    def load(self, arm: object, spec: EngineSpec, log: Path, on_load: Callable[[], None]) -> EngineHandle:
        """The engine as it is, or with other weights, or a new one."""
        if self._engine and self.arm == arm and self._spec == spec:
            self._engine.load_seconds = 0
            return self._engine
        on_load()
        self._engine = self._swapped(spec) or self._started(spec, log)
        self._spec = spec
        self.arm = arm
        return self._engine

    def _swapped(self, spec: EngineSpec) -> EngineHandle | None:
        if not self._engine or not self._spec or not _can_share_a_process(self._spec, spec):
            return None
        return self._engine if self._engine.swap(spec) else None

    def _started(self, spec: EngineSpec, log: Path) -> EngineHandle:
        self._process.close()
        engine = start_engine(spec, self.device, stall_seconds=spec.stall_seconds, log=log)
        return self._process.enter_context(engine)

    def close(self) -> None:
        with self._claim:
            self._process.close()


def _can_share_a_process(old: EngineSpec, new: EngineSpec) -> bool:
    return old.engine == new.engine and needs_kernels(old) == needs_kernels(new)


class _OneIsIdle(Exception):
    """Breaks off the wait for a device."""


class Sessions:
    """They last as long as the outermost `kept` block."""

    def __init__(self) -> None:
        self.room: dict[str, float] = {}
        """What was free on each device when it was last claimed, and so had no engine on it."""
        self._idle: list[Session] = []
        self._lock = threading.Lock()
        self._depth = 0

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
        while session := self._take(None, ()):
            session.close()

    def holds(self, arm: object) -> bool:
        return any(session.arm == arm for session in self._idle)

    @contextmanager
    def use(self, arm: object, devices: Sequence[str], on_wait: Callable[[str], None]) -> Iterator[Session]:
        """An idle session, at best one that has this arm, or else a new one. After any error it is ended."""
        with self.kept():
            session = self._session_for(arm, devices, on_wait)
            try:
                yield session
            except BaseException:
                session.close()
                raise
            with self._lock:
                self._idle.append(session)

    def _session_for(self, arm: object, devices: Sequence[str], on_wait: Callable[[str], None]) -> Session:
        while True:
            session = self._take(arm, devices)
            if session is None:
                try:
                    return self._claim(devices, on_wait)
                except _OneIsIdle:
                    continue
            if session.arm == arm or session.device.name in devices:
                return session
            session.close()

    def _claim(self, devices: Sequence[str], on_wait: Callable[[str], None]) -> Session:
        with ExitStack() as claim:
            device = claim.enter_context(claim_device(devices, on_wait, self._give_way))
            self.room.update(free_room([device.name]))
            return Session(device, claim.pop_all())

    def _give_way(self) -> None:
        """To wait for a device while holding an idle one could leave two commands waiting for each other."""
        if self._idle:
            raise _OneIsIdle

    def _take(self, arm: object, devices: Sequence[str]) -> Session | None:
        """The idle session that suits best: one with this arm, or else one on these devices, or else any."""
        with self._lock:
            self._idle.sort(key=lambda session: (session.arm == arm, session.device.name in devices))
            return self._idle.pop() if self._idle else None
