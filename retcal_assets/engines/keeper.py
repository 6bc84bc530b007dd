"""The small process between a caller and its engine, which sees to it that the engine ends.

It forks the engine and waits until either the engine exits or standard input closes, which happens
however the caller ends. Then it ends the engine's process group, and holds the device's lock until
all are gone. A thread inside the engine could not do this while native code hangs.
"""

import ctypes
import math
import os
import select
import shutil
import signal
import sys
import tempfile
import time
import traceback
from contextlib import suppress
from multiprocessing import resource_tracker
from multiprocessing.connection import Connection
from pathlib import Path
from typing import NoReturn

from retcal_assets.engines.worker import serve

_PR_SET_PDEATHSIG = 1
_PR_SET_CHILD_SUBREAPER = 36
_GRACE_SECONDS = 4
_WAKING_SIGNALS = (signal.SIGCHLD, signal.SIGTERM, signal.SIGINT, signal.SIGHUP)


def main(channel: int) -> NoReturn:
    # Orphans of the engine become this process's children, so it can wait for them.
    _prctl(_PR_SET_CHILD_SUBREAPER, 1)
    scratch = Path(tempfile.mkdtemp(prefix="retcal-engine-"))
    # Python's tracker unlinks the shared memory that its clients leave, as vLLM's workers do when killed.
    # Started here, it serves the engine and its children alone, and outlives their process group.
    tracker = resource_tracker.getfd()
    assert tracker is not None
    engine = os.fork()
    if engine == 0:
        _become_engine(channel, scratch)
    os.close(channel)
    with suppress(OSError):  # Both sides set the group, so that it exists whichever runs first.
        os.setpgid(engine, engine)
    status = _wait_for_an_end(engine)
    for number, seconds in ((signal.SIGTERM, _GRACE_SECONDS), (signal.SIGKILL, math.inf)):
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(engine, number)
        _reap(engine, seconds)
    os.close(tracker)
    _reap(os.getpgrp(), _GRACE_SECONDS)
    shutil.rmtree(scratch, ignore_errors=True)
    os._exit(status if status >= 0 else 128 - status)


def _become_engine(channel: int, scratch: Path) -> NoReturn:
    try:
        os.setpgid(0, 0)
        _prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        serve(Connection(channel), scratch)
    except SystemExit as stop:
        os._exit(stop.code if isinstance(stop.code, int) else 1)
    except BaseException:
        traceback.print_exc()
        os._exit(1)
    os._exit(0)


def _wait_for_an_end(engine: int) -> int:
    """The engine's exit code, or minus the signal that ended it or is about to."""
    woken, waker = os.pipe()
    os.set_blocking(waker, False)
    signal.set_wakeup_fd(waker)
    for number in _WAKING_SIGNALS:
        signal.signal(number, lambda *_: None)
    while True:
        ended, status = os.waitpid(engine, os.WNOHANG)
        if ended:
            return os.waitstatus_to_exitcode(status)
        if 0 in select.select([0, woken], [], [])[0]:
            return 0
        if (received := os.read(woken, 1)[0]) != signal.SIGCHLD:
            return -received


def _reap(group: int, seconds: float) -> None:
    """Wait until this process has no children in `group`, or the time is up."""
    deadline = time.monotonic() + seconds
    with suppress(ChildProcessError):
        while time.monotonic() < deadline:
            os.waitpid(-group, os.WNOHANG)
            time.sleep(0.005)


def _prctl(option: int, value: int) -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(option, *map(ctypes.c_ulong, (value, 0, 0, 0)))


if __name__ == "__main__":
    main(int(sys.argv[1]))
