"""Progress and warnings, on standard error."""

import logging
import re
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.live import Live

IN_THE_DISPLAY = "in_the_display"
"""Marks a log record that a terminal does without, since it shows the same live."""
ONCE = "once"
"""Marks a log record that a command need not repeat. Nor does it repeat a warning."""
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


def printable(text: str, keep: str = "") -> str:
    """Show control characters, line ends too, instead of letting a terminal obey them."""

    def escape(match: re.Match[str]) -> str:
        character = match[0]
        return character if character in keep else character.encode("unicode_escape").decode()

    return _CONTROL.sub(escape, text)


class _Handler(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self._said: set[str] = set()
        self._live: Live | None = None
        self.last_message_at = time.monotonic()

    def display(self, lines: Sequence[str]) -> None:
        self.last_message_at = time.monotonic()
        if not self._live and lines and sys.stderr.isatty():
            self._live = _start_live()
        if not self._live:
            return
        if lines:
            self._live.update("\n".join(map(printable, lines)))
        else:
            self._live.stop()
            self._live = None

    def emit(self, record: logging.LogRecord) -> None:
        if self._live and hasattr(record, IN_THE_DISPLAY):
            return
        message = printable(record.getMessage())
        is_warning = record.levelno >= logging.WARNING
        if is_warning or hasattr(record, ONCE):
            if message in self._said:
                return
            self._said.add(message)
        if is_warning:
            message = f"warning: {message}"
        self.last_message_at = time.monotonic()
        print(message, file=sys.stderr, flush=True)


def _start_live() -> "Live | None":
    """While it lasts, other messages are printed above it."""
    from rich.console import Console
    from rich.live import Live

    console = Console(stderr=True, color_system=None, markup=False, highlight=False, emoji=False)
    if not console.is_interactive:
        return None
    live = Live(console=console, transient=True, redirect_stdout=False, refresh_per_second=2)
    live.start()
    return live


def display(lines: Sequence[str]) -> None:
    """Show these in place of the last ones, if standard error is a terminal. None end the display."""
    for handler in logging.getLogger("retcal_assets").handlers:
        if isinstance(handler, _Handler):
            handler.display(lines)


def log_to_stderr() -> None:
    logger = logging.getLogger("retcal_assets")
    logger.handlers = [_Handler()]
    logger.setLevel(logging.INFO)
    logger.propagate = False


@contextmanager
def heartbeat(seconds: float = 20) -> Iterator[None]:
    """A download, a hash or a model's load can take minutes, and reports no progress of its own."""
    logger = logging.getLogger("retcal_assets")
    done = threading.Event()
    started = time.monotonic()

    def beat() -> None:
        while not done.wait(seconds / 4):
            last_message_at = max(getattr(handler, "last_message_at", started) for handler in logger.handlers)
            if time.monotonic() - last_message_at >= seconds:
                logger.info("Still working, %.0f s after the start.", time.monotonic() - started)

    threading.Thread(target=beat, daemon=True).start()
    try:
        yield
    finally:
        done.set()
