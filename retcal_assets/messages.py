"""Progress and warnings, on standard error."""

import logging
import re
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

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
        self._warned: set[str] = set()
        self.last_message_at = time.monotonic()

    def emit(self, record: logging.LogRecord) -> None:
        message = printable(record.getMessage())
        if record.levelno >= logging.WARNING:
            if message in self._warned:
                return
            self._warned.add(message)
            message = f"warning: {message}"
        self.last_message_at = time.monotonic()
        print(message, file=sys.stderr, flush=True)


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
                logger.info("Still working, after %.0f s.", time.monotonic() - started)

    threading.Thread(target=beat, daemon=True).start()
    try:
        yield
    finally:
        done.set()
