"""The `retcal` process. CI reads 0, 1 and 3 as verdicts, and a native library can end a process with any of them.

So a child does the work and reports its exit code. If it ends without a report, that is an error.
"""

import gc
import io
import os
import signal
import sys
import threading
from collections.abc import Callable
from typing import NoReturn

from retcal_assets.errors import RetcalError
from retcal_assets.private_python import run_exit_handlers
from retcal_assets.system import require_supported_system

_ERROR = 2
_NO_REPORT = b"?"
# A new program, since a Mac's system libraries crash in a process that was only forked.
_CHILD = "import sys; sys.path[:] = {path!r}; from retcal_assets.__main__ import child; child({report}, {lifeline})"


def main() -> NoReturn:
    _guarded(_supervise)


def child(report: int, lifeline: int) -> NoReturn:
    _guarded(lambda: _work(report, lifeline))


def _guarded(run: Callable[[], NoReturn]) -> NoReturn:
    try:
        run()
    except RetcalError as error:
        _fail(str(error))
    except BaseException as error:
        _fail(f"retcal cannot run: {error!r}. This is no verdict.")


def _supervise() -> NoReturn:
    require_supported_system()
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # If the caller ignores it, no child can be waited for.
    report_reader, report = os.pipe()
    # The child reads the end of this pipe once this process is gone, however it went.
    lifeline, _held_until_this_process_ends = os.pipe()
    worker = _start_child(report, lifeline)
    stops = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
    for number in stops:
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, lambda received, _: os.kill(worker, received))
    _, wait_status = os.waitpid(worker, 0)
    status = os.waitstatus_to_exitcode(wait_status)  # Minus the signal, if one ended it.
    # This queues behind the child's report, if there is one, so the read never blocks.
    os.write(report, _NO_REPORT)
    code = os.read(report_reader, 1)
    if code != _NO_REPORT:
        os._exit(code[0])
    if -status in stops:
        os._exit(128 - status)
    end = signal.strsignal(-status) if status < 0 else f"status {status}"
    _fail(
        f"retcal crashed ({end}), perhaps for lack of memory. This is no verdict. Stored results are intact."
    )


def _start_child(report: int, lifeline: int) -> int:
    for descriptor in (report, lifeline):
        os.set_inheritable(descriptor, True)
    program = _CHILD.format(path=sys.path, report=report, lifeline=lifeline)
    return os.posix_spawn(sys.executable, [sys.executable, "-P", "-c", program, *sys.argv[1:]], os.environ)


def _work(report: int, lifeline: int) -> NoReturn:
    def end_with_parent() -> None:
        os.read(lifeline, 1)
        os._exit(_ERROR)

    # Signals come by way of the parent, and would otherwise come from the terminal as well.
    os.setsid()
    for descriptor in (report, lifeline):
        os.set_inheritable(descriptor, False)
    threading.Thread(target=end_with_parent, daemon=True).start()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    # Most objects are the libraries' own, and searching those for garbage takes a quarter of a short command.
    gc.set_threshold(3_000_000)
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")  # Its idle threads would spin.

    from retcal_assets.cli import invoke

    code = invoke(sys.argv[1:])
    os.write(report, bytes([code]))
    # Taking the libraries apart, object by object, would add a tenth to a short command.
    run_exit_handlers()
    os._exit(code)


def _fail(message: str) -> NoReturn:
    try:
        os.write(2, f"error: {message}\n".encode())
    finally:
        os._exit(_ERROR)


if __name__ == "__main__":
    main()
