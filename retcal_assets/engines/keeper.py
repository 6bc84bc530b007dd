"""The small process between a caller and its engine, which sees to it that the engine ends.

It starts the engine and waits until either the engine exits or standard input closes, which happens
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
from contextlib import suppress
from multiprocessing import resource_tracker
from typing import NoReturn

_PR_SET_PDEATHSIG = 1
_PR_SET_CHILD_SUBREAPER = 36
_GRACE_SECONDS = 4


def main(channel: int) -> NoReturn:
    # Orphans of the engine become this process's children, so it can wait for them.
    _prctl(_PR_SET_CHILD_SUBREAPER, 1)
    scratch = tempfile.mkdtemp(prefix="retcal-engine-")
    # Python's tracker unlinks the shared memory that its clients leave, as vLLM's workers do when killed.
    # Started here, it serves the engine and its children alone, and outlives their process group.
    tracker = resource_tracker.getfd()
    assert tracker is not None
    engine = _start_engine(channel, tracker, scratch)
    os.close(channel)
    status = _wait_for_an_end(engine)
    for number, seconds in ((signal.SIGTERM, _GRACE_SECONDS), (signal.SIGKILL, math.inf)):
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(engine, number)
        _reap(engine, seconds)
    os.close(tracker)
    _reap(os.getpgrp(), _GRACE_SECONDS)
    shutil.rmtree(scratch, ignore_errors=True)
    os._exit(status if status >= 0 else 128 - status)


def end_with_keeper() -> None:
    """For the engine's process to call, in case the keeper itself is killed."""
    _prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)


def _start_engine(channel: int, tracker: int, scratch: str) -> int:
    """A new program in a group of its own. On a Mac, Metal crashes in a process that was only forked.

    It inherits the channel and the device's locks, as this process did.
    """
    os.set_inheritable(tracker, True)
    command = [sys.executable, "-P", "-u", "-m", "retcal_assets.engines.worker"]
    command += [str(channel), str(tracker), scratch]
    no_input = (os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDONLY, 0)
    return os.posix_spawn(sys.executable, command, os.environ, file_actions=[no_input], setpgroup=0)


def _wait_for_an_end(engine: int) -> int:
    """The engine's exit code, or minus the signal that ended it or is about to."""
    woken, waker = os.pipe()
    os.set_blocking(waker, False)
    signal.set_wakeup_fd(waker)
    for number in (signal.SIGCHLD, signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, lambda *_: None)
    while True:
        ended, status = os.waitpid(engine, os.WNOHANG)
        if ended:
            return os.waitstatus_to_exitcode(status)
        if 0 in select.select([0, woken], [], [])[0]:
            return 0
        received = os.read(woken, 1)[0]
        if received != signal.SIGCHLD:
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
