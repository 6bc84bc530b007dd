"""Grading in a process of its own, for scorers that can hang: the user's code, regular expressions and algebra."""

import inspect
import os
import socket
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from retcal_assets.errors import RetcalError
from retcal_assets.scoring import SCORERS, Grade, grade_task, is_own
from retcal_assets.tasks import Task
from retcal_assets.user_code import load_function

Job = tuple[str, Task, bool]
"""A completion, its task, and whether the prompt opened a thinking block."""
_LOADING_SECONDS = 120


def may_hang(scorer: str | None) -> bool:
    return scorer in ("regex", "math") or is_own(scorer)


def grade_apart(jobs: Sequence[Job], home: Path, seconds: float) -> Iterator[Grade]:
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


def _receive(channel: Connection, who: str, when: str, seconds: float) -> Any:
    if not channel.poll(seconds):
        raise RetcalError(
            f"{who} hung {when}: it took over {seconds:g} seconds, which grading.seconds can raise."
        )
    try:
        result = channel.recv()
    except (EOFError, OSError):
        raise RetcalError(f"{who} ended its process {when}.") from None
    if isinstance(result, RetcalError):
        raise result
    return result


def _serve(channel: Connection) -> None:
    jobs, home = channel.recv()
    load = cache(lambda name: load_function(name, home, "The scorer"))
    try:
        for name in {task.scorer for _, task, _ in jobs if is_own(task.scorer)}:
            load(name)
        if any(task.scorer == "math" for _, task, _ in jobs):
            SCORERS["math"]("1", "2")
        channel.send(None)
        for text, task, thinking in jobs:
            own = _as_scorer(load(task.scorer), task) if is_own(task.scorer) else None
            channel.send(grade_task(text, task, thinking, own))
    except RetcalError as error:
        channel.send(RetcalError(str(error)))


def _as_scorer(function: Callable[..., Any], task: Task) -> Callable[[str, str], tuple[str | None, float]]:
    known = {"question": task.prompt.question, "skill": task.skill, "task_id": task.task_id}
    wanted = {
        name: value
        for name, value in known.items()
        if name in list(inspect.signature(function).parameters)[2:]
    }
    return lambda reply, expected: (reply.strip()[:200] or None, function(reply, expected, **wanted))


if __name__ == "__main__":
    _serve(Connection(int(sys.argv[1])))
