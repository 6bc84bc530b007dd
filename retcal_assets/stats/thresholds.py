"""The constants that verdicts turn on, as exact fractions scaled to the screen's size."""

import math
from dataclasses import dataclass
from fractions import Fraction

from retcal_assets.errors import RetcalError

REFERENCE_SIZE = 104
"""The screen size for which the constants 5, 2 and 3.5 are stated."""


@dataclass(frozen=True)
class Thresholds:
    min_band: Fraction
    single_screen_sd: Fraction
    pooled_k2_sd: Fraction


def exact(value: float) -> Fraction:
    """The decimal that `value` is written as, so that 0.1 is one tenth."""
    if not math.isfinite(value):
        raise RetcalError(f"Expected a finite number, not {value}.")
    return Fraction(str(value))


def check_positive(value: float | Fraction, name: str) -> None:
    if not 0 < value < math.inf:
        raise RetcalError(f"{name} must be a finite number above zero, not {float(value):g}.")


def default_band(size: int) -> Fraction:
    return _scaled(5, size)


def thresholds(
    size: int,
    min_band: float | None = None,
    single_screen_sd: float | None = None,
    pooled_k2_sd: float | None = None,
) -> Thresholds:
    """Those given are taken as they are. The rest scale with `size`."""

    def choose(name: str, given: float | None, default: Fraction) -> Fraction:
        if given is None:
            return default
        check_positive(given, name)
        return exact(given)

    return Thresholds(
        choose("min_band", min_band, default_band(size)),
        choose("single_screen_sd", single_screen_sd, _scaled(2, size)),
        choose("pooled_k2_sd", pooled_k2_sd, _scaled(3.5, size)),
    )


def _scaled(constant: float, size: int) -> Fraction:
    check_positive(size, "A screen's size")
    return exact(constant) * size / REFERENCE_SIZE
