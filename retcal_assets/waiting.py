"""What someone who waits for a check is told: what is settled, what is in doubt, and how long the rest may take."""

import logging
import time
from collections.abc import Sequence

from retcal_assets.messages import IN_THE_DISPLAY, display

log = logging.getLogger(__name__)

_QUIET_SECONDS = 45
_SECONDS_BETWEEN_LINES = 15
_SHORTEST_ESTIMATE = 10


class Wait:
    """A terminal shows it as it changes. A log gets a line at most every so often."""

    def __init__(self) -> None:
        self._doing = ""
        self._findings: Sequence[str] = ()
        self._said: set[str] = set()
        self._replies = 0
        self._replies_at_the_end = 0
        self._seconds_a_reply: float | None = None
        self._started: float | None = None
        self._logged = time.monotonic()

    def begin(self, doing: str, replies_left: int, findings: Sequence[str] = ()) -> None:
        """The next step. `replies_left` is a forecast for the whole check, of all its models."""
        now = time.monotonic()
        self._started = self._started or now
        # Replies are written side by side, so only whole steps show the pace.
        if self._replies:
            self._seconds_a_reply = (now - self._started) / self._replies
        self._replies_at_the_end = self._replies + replies_left
        self._doing = doing
        self._findings = findings
        self._show(_SECONDS_BETWEEN_LINES)

    def advance(self, replies: int) -> None:
        self._replies += replies
        self._show(_QUIET_SECONDS)

    def say_once(self, message: str) -> None:
        if message not in self._said:
            self._said.add(message)
            log.info("%s", message)

    def end(self) -> None:
        display([])

    def _show(self, quiet_seconds: float) -> None:
        replies = "reply" if self._replies == 1 else "replies"
        lines = [f"{self._doing}: {self._replies:,} {replies} so far{self._time_left()}.", *self._findings]
        display(lines)
        if time.monotonic() - self._logged >= quiet_seconds:
            self._logged = time.monotonic()
            log.info("%s", " ".join(lines), extra={IN_THE_DISPLAY: True})

    def _time_left(self) -> str:
        left = self._replies_at_the_end - self._replies
        pace = self._seconds_a_reply or self._first_pace()
        # A few replies take longer than their share, since they fill no batch.
        if not pace or left * pace < _SHORTEST_ESTIMATE:
            return ""
        return f", and about {duration(left * pace)} left in all"

    def _first_pace(self) -> float | None:
        """A long first step, as on a task file, gives an estimate before it ends."""
        if self._started is None or self._replies < 100:
            return None
        return (time.monotonic() - self._started) / self._replies


def duration(seconds: float) -> str:
    return f"{seconds:.0f} s" if seconds < 120 else f"{seconds / 60:.0f} min"
