"""Importing pandera without hypothesis, for which it has no option. `test_private_parts.py` fails if this breaks."""

import sys


def import_without_hypothesis() -> None:
    """pandera imports hypothesis wherever that is installed, which would slow each command that writes."""
    if "hypothesis" in sys.modules:
        return
    # With None here, Python takes the module to be missing.
    sys.modules["hypothesis"] = None  # type: ignore[assignment]
    try:
        import pandera.strategies.base_strategies  # noqa: F401
    finally:
        del sys.modules["hypothesis"]
