"""Probes: checks that need more than a suite's tasks. A file for each.

One that has tasks yet to be asked says so with the cause `NOT_RUN`.
"""

NAMES = ("memorisation", "never", "sampling", "context")
