"""What a skill is given (difficulty, vocabulary, randomness) and what it gives back."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

from retcal_assets.suites.rng import Rng

LEVELS = (1, 2, 3, 4)

_CLUSTERS = ("bl", "dr", "fr", "gl", "kr", "pl", "sn", "thr", "vr", "zw")
_ENDINGS = ("alb", "emp", "isk", "olt", "urf", "eeb", "oon")
_ROMAN_TENS = ("", "X", "XX", "XXX")
_ROMAN_UNITS = ("", "I", "II", "III", "IV", "V", "VI", "VII", "VIII", "IX")
_COLOURS = (
    "beige black blue brown coral crimson cyan gold green indigo "
    "khaki maroon navy orange pink purple red silver white yellow"
)
VOCABULARIES: dict[str, tuple[str, ...]] = {
    "nonsense": tuple(cluster + ending for cluster, ending in product(_CLUSTERS, _ENDINGS)),
    "syllables": tuple(consonant + vowel for consonant, vowel in product("bdfklmrtvz", "aeiou")),
    "letters": tuple("BCDEFGHJKLMNPQRSTUVWXYZ"),
    "digits": tuple(str(number) for number in range(30, 100)),
    "numerals": tuple(_ROMAN_TENS[number // 10] + _ROMAN_UNITS[number % 10] for number in range(1, 31)),
    "colours": tuple(_COLOURS.split()),
}


@dataclass(frozen=True)
class Slot:
    rng: Rng
    level: int
    vocabulary: str
    turn: int
    """From 0 to 7, each once in eight tasks. A skill with few possible answers balances them by it."""

    def words(self, count: int) -> list[str]:
        """Distinct words in random order."""
        return self.rng.sample(VOCABULARIES[self.vocabulary], count)


class Puzzle(NamedTuple):
    text: str
    form: str
    """How to write the answer, as the end of the sentence "... and then gives only"."""
    answer: str


def bullets(lines: Iterable[str]) -> str:
    return "\n".join(f"* {line}" for line in lines)


def numbered(lines: Iterable[str]) -> str:
    return "\n".join(f"({number}) {line}" for number, line in enumerate(lines, 1))
