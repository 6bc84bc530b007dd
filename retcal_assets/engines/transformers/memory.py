"""Giving freed memory back to the machine, which glibc would keep for this process."""

import ctypes
import platform
from functools import cache


@cache
def _glibc() -> ctypes.CDLL | None:
    return ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


def release_freed_memory() -> None:
    """Much of it is never used again: it is in pieces, or in the heap of a thread that loaded weights."""
    glibc = _glibc()
    if glibc:
        glibc.malloc_trim(0)
