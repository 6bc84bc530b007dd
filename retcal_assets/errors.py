"""The errors that retcal raises on purpose."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass


class RetcalError(Exception):
    """Something the user can put right. The message names the cause and, for a file, the line."""


class ArmsFailed(RetcalError):
    """Some arms could not be read or run. `failures` has each one's cause."""

    def __init__(self, failures: Mapping[str, str]) -> None:
        super().__init__(failures)
        self.failures = dict(failures)

    def __str__(self) -> str:
        return "\n".join(self.failures.values())


@contextmanager
def blamed_on(arm: str) -> Iterator[None]:
    try:
        yield
    except RetcalError as error:
        raise ArmsFailed({arm: str(error)}) from error


@dataclass(frozen=True)
class ArmError:
    """Why an arm has no verdict."""

    arm: str
    message: str


def arm_errors(error: Exception | None, arms: Sequence[str]) -> list[ArmError]:
    """An error that is no arm's own keeps all of `arms` from a verdict."""
    if error is None:
        return []
    failures = error.failures if isinstance(error, ArmsFailed) else dict.fromkeys(arms, str(error))
    return [ArmError(arm, message) for arm, message in failures.items()]
