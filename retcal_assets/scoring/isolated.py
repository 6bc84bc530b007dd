"""Grading in a process of its own, for scorers that can hang: the user's code, regular expressions and algebra."""

import inspect
import os
import socket
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from retcal_assets.errors import RetcalError
from retcal_assets.scoring import SCORERS, Grade, Scorer, grade_task, installed_scorers, is_custom
from retcal_assets.tasks import Task
from retcal_assets.user_code import is_import_path, load_function

Job = tuple[str, Task, bool]
"""A completion, its task, and whether the prompt opened a thinking block."""
_LOADING_SECONDS = 120


def may_hang(scorer: str | None) -> bool:
    return scorer in ("regex", "math") or is_custom(scorer)


def grade_isolated(jobs: Sequence[Job], home: Path, seconds: float) -> Iterator[Grade]:
    ours, theirs = socket.socketpair()
    with theirs:
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__, str(theirs.fileno())],
            stdin=subprocess.DEVNULL,
            stdout=2,  # Standard output is for results.
            env=os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))},
            pass_fds=[theirs.fileno()],
        )
    with process, Connection(ours.detach()) as channel:
        try:
            with suppress(ConnectionError):  # The reply says why.
                channel.send((jobs, home))
            _receive(channel, "A scorer", "while it was loaded", max(seconds, _LOADING_SECONDS))
            for _, task, _ in jobs:
                yield _receive(channel, f"The scorer {task.scorer}", f"on task {task.task_id}", seconds)
        finally:
            process.kill()


def _receive(channel: Connection, subject: str, when: str, seconds: float) -> Any:
    if not channel.poll(seconds):
        raise RetcalError(
            f"{subject} hung {when}: it took over {seconds:g} seconds, which grading.seconds can raise."
        )
    try:
        result = channel.recv()
    except (EOFError, OSError):
        raise RetcalError(f"{subject} ended its process {when}.") from None
    if isinstance(result, RetcalError):
        raise result
    return result


def _serve(channel: Connection) -> None:
    jobs, home = channel.recv()
    try:
        # Everything is loaded first, so that a slow import does not count against a task's time.
        names = {task.scorer for _, task, _ in jobs}
        functions = {name: _load(name, home) for name in names if is_custom(name)}
        if "math" in names:
            SCORERS["math"]("1", "2")
        channel.send(None)
        for text, task, thinking in jobs:
            custom = _as_scorer(functions[task.scorer], task) if task.scorer in functions else None
            channel.send(grade_task(text, task, thinking, custom))
    except RetcalError as error:
        channel.send(RetcalError(str(error)))


def _load(name: str, home: Path) -> Callable[..., Any]:
    if is_import_path(name):
        return load_function(name, home, "The scorer")
    plugin = installed_scorers().get(name)
    if plugin is None:
        raise RetcalError(
            f"These tasks are graded by the scorer {name!r}, which is not installed. Install its package again."
        )
    function: Callable[..., Any] = plugin.loaded
    if not callable(function):
        raise RetcalError(f"{plugin} must be a function score(reply, expected).")
    return function


def _as_scorer(function: Callable[..., Any], task: Task) -> Scorer:
    """After the reply and what is expected, the function may ask by name for more of the task."""
    offered = {"question": task.prompt.question, "skill": task.skill, "task_id": task.task_id}
    parameters = list(inspect.signature(function).parameters)[2:]
    wanted = {name: value for name, value in offered.items() if name in parameters}

    def score(reply: str, expected: str) -> tuple[str | None, float]:
        return reply.strip()[:200] or None, function(reply, expected, **wanted)

    return score


if __name__ == "__main__":
    _serve(Connection(int(sys.argv[1])))
