"""Progress as log lines, which read the same in a terminal, a CI log and the Dagster UI."""

import logging
import time
from collections.abc import Callable

from retcal_assets.errors import RetcalError
from retcal_assets.waiting import Wait, duration

log = logging.getLogger(__name__)

_QUIET_SECONDS = 15
_TASKS_FOR_AN_ESTIMATE = 100


class Progress:
    """Of one arm. Where a `Wait` reports on the whole check, this only counts for it."""

    def __init__(self, label: str, total: int, wanted: Callable[[], bool], wait: Wait | None = None) -> None:
        self._wait = wait
        self._label = label
        self._total = total
        self._done = 0
        self._wanted = wanted
        self.start()

    def start(self) -> None:
        self._started = self._reported = time.monotonic()

    def advance(self, done: int) -> None:
        if not self._wanted():
            raise RetcalError("It was stopped.")
        self._done += done
        if self._wait:
            self._wait.advance(done)
        elif time.monotonic() - self._reported > _QUIET_SECONDS:
            self.report("generating")

    def report(self, event: str) -> None:
        if self._wait:
            return
        self._reported = time.monotonic()
        left = ""
        # Replies are written side by side, so the first to end say little of the rest.
        if min(self._total / 5, _TASKS_FOR_AN_ESTIMATE) <= self._done < self._total:
            seconds = (self._reported - self._started) * (self._total - self._done) / self._done
            left = f", about {duration(seconds)} left"
        log.info("%s: %s, %d of %d tasks%s.", self._label, event, self._done, self._total, left)
