"""When a check at every save may stop a training run."""

_FIRST_SAVES = 20


def fails_to_stop(saves: int) -> int:
    """The fails in a row, each on fresh screens, that this save needs.

    A harmless save fails one gate at most 2.5% of the time. So the first 20 saves together stop a harmless run at most
    1.25% of the time, and the next 800 as often again.
    """
    return 2 if saves <= _FIRST_SAVES else 3
