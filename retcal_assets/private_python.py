"""The private parts of Python's standard library that retcal uses. `test_private_parts.py` fails if one moves."""

import atexit


def run_exit_handlers() -> None:
    """As at a normal exit. The public way, `sys.exit`, also waits for threads and frees every object."""
    atexit._run_exitfuncs()


def use_resource_tracker(descriptor: int) -> None:
    """Report shared memory to a tracker that is already running.

    multiprocessing does just this in the processes that it starts, and offers it to no others.
    """
    from multiprocessing import resource_tracker

    resource_tracker._resource_tracker._fd = descriptor  # type: ignore[attr-defined]
