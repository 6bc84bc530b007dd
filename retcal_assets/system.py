"""Which operating systems retcal runs on."""

import signal
import sys

from retcal_assets.errors import RetcalError


def require_supported_system() -> None:
    """Device locks, and the ending of engines, rest on POSIX locks, signals and process groups."""
    if sys.platform == "win32" or not hasattr(signal, "SIGHUP"):
        raise RetcalError("retcal runs on Linux and macOS. On Windows, use it inside WSL: wsl --install")
