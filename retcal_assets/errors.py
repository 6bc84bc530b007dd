"""The one error that retcal raises on purpose."""


class RetcalError(Exception):
    """Something the user can put right. The message names the cause and, for a file, the line."""
