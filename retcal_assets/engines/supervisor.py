"""The supervisor: a small process between a caller and its engine, which sees to it that the engine ends.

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
_STDIN = 0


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
    _end_group(engine, signal.SIGTERM, _GRACE_SECONDS)
    _end_group(engine, signal.SIGKILL, math.inf)
    # The tracker, which is in this process's group, cleans up and exits once its last client has gone.
    os.close(tracker)
    _reap(os.getpgrp(), _GRACE_SECONDS)
    shutil.rmtree(scratch, ignore_errors=True)
    # As a shell does, this reports a signal as 128 plus its number.
    os._exit(status if status >= 0 else 128 - status)


def end_with_supervisor() -> None:
    """For the engine's process to call, in case the supervisor itself is killed."""
    _prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)


def _start_engine(channel: int, tracker: int, scratch: str) -> int:
    """A new program in a group of its own. On a Mac, Metal crashes in a process that was only forked.

    It inherits the channel and the device's locks, as this process did.
    """
    os.set_inheritable(tracker, True)
    command = [sys.executable, "-P", "-u", "-m", "retcal_assets.engines.worker"]
    command += [str(channel), str(tracker), scratch]
    no_input = (os.POSIX_SPAWN_OPEN, _STDIN, os.devnull, os.O_RDONLY, 0)
    # In a shell's background job, Dagster ignores SIGTERM. The engine would inherit that, and have to be killed.
    return os.posix_spawn(
        sys.executable, command, os.environ, file_actions=[no_input], setpgroup=0, setsigdef=[signal.SIGTERM]
    )


def _wait_for_an_end(engine: int) -> int:
    """The engine's exit code, or minus the signal that ended it or is about to."""
    # Python writes the number of each signal that has a handler to this pipe, so one `select` sees all ends.
    signals, signals_writer = os.pipe()
    os.set_blocking(signals_writer, False)
    signal.set_wakeup_fd(signals_writer)
    for number in (signal.SIGCHLD, signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, lambda *_: None)
    while True:
        ended, status = os.waitpid(engine, os.WNOHANG)
        if ended:
            return os.waitstatus_to_exitcode(status)
        readable, _, _ = select.select([_STDIN, signals], [], [])
        if _STDIN in readable:  # The caller writes nothing, so it has closed its end.
            return 0
        received = os.read(signals, 1)[0]
        if received != signal.SIGCHLD:
            return -received


def _end_group(group: int, signal_number: int, seconds: float) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(group, signal_number)
    _reap(group, seconds)


def _reap(group: int, seconds: float) -> None:
    """Wait until this process has no children in `group`, or the time is up."""
    deadline = time.monotonic() + seconds
    with suppress(ChildProcessError):
        while time.monotonic() < deadline:
            os.waitpid(-group, os.WNOHANG)
            time.sleep(0.005)


def _prctl(option: int, value: int) -> None:
    if sys.platform == "linux":
        unused = ctypes.c_ulong(0)
        ctypes.CDLL(None).prctl(option, ctypes.c_ulong(value), unused, unused, unused)


if __name__ == "__main__":
    main(int(sys.argv[1]))
