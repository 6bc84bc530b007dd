"""The `retcal` command: arguments and rendering, no logic.

Commands import what they need when they run, which keeps `--help` and the reading commands quick.
"""

import os
import sys
import traceback
from collections.abc import Callable, Sequence
from functools import cache

from typer.main import get_command

from retcal_assets.cli import arms, checks, demo, doctor, gates, repairs, results, screens, studies
from retcal_assets.cli.app import ERROR, INTERRUPTED, Finished, app
from retcal_assets.errors import RetcalError
from retcal_assets.messages import log_to_stderr, printable

_COMMANDS: list[Callable[..., None]] = [
    checks.check,
    repairs.fix,
    checks.show,
    checks.diff,
    doctor.doctor,
    studies.init,
    demo.demo,
    studies.run,
    studies.import_,
    results.status,
    results.readout,
    results.compare,
    gates.gate,
    gates.plan,
    studies.regrade,
    studies.report,
    results.sql,
    studies.ui,
    studies.worker,
]
for command in _COMMANDS:
    app.command(command.__name__.rstrip("_"))(command)
app.add_typer(arms.app, name="arm")
app.add_typer(screens.app, name="screen")


@cache
def _parser() -> Callable[..., object]:
    """Calling `app` would build this anew each time."""
    return get_command(app)


def invoke(arguments: Sequence[str]) -> int:
    """Run a command and return its exit code. Only a gate's verdict gives 1 or 3."""
    log_to_stderr()
    try:
        try:
            _parser()(list(arguments), prog_name="retcal")
        finally:
            sys.stdout.flush()
    except Finished as finished:
        return finished.code
    except SystemExit as stop:
        return int(stop.code or 0) if stop.code in (None, 0, INTERRUPTED) else ERROR
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return ERROR
    except BaseException as error:
        return _report(error)
    return 0


def _report(error: BaseException) -> int:
    causes: list[BaseException] = []
    cause: BaseException | None = error
    while cause and cause not in causes:
        causes.append(cause)
        cause = cause.__cause__ or cause.__context__
    if any(
        type(cause).__name__ in ("KeyboardInterrupt", "DagsterExecutionInterruptedError") for cause in causes
    ):
        print(
            "Interrupted. The replies so far are kept, and the same command goes on from there.",
            file=sys.stderr,
        )
        return INTERRUPTED
    if isinstance(error, RetcalError | OSError):
        message = str(error)
    elif any("disk is full" in str(cause) or "disk I/O error" in str(cause) for cause in causes):
        message = (
            "Dagster cannot write its run history: the disk is full or failing. Stored results are intact."
        )
    else:
        print(printable("".join(traceback.format_exception(error)), "\n"), end="", file=sys.stderr)
        message = f"unexpected {type(error).__name__}. This is a fault in retcal, not a verdict."
    # Further lines are set off, so that text quoted in a message cannot pass for a line of retcal's own.
    print("error: " + "\n     | ".join(map(printable, message.split("\n"))), file=sys.stderr)
    return ERROR
