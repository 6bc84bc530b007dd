"""What a skill is given (difficulty, vocabulary, randomness) and what it gives back."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from retcal_assets.suites.rng import Rng

LEVELS = (1, 2, 3, 4)

_SYLLABLES = tuple(consonant + vowel for consonant in "bdfklmrtvz" for vowel in "aeiou")
_UNITS = ("", "I", "II", "III", "IV", "V", "VI", "VII", "VIII", "IX")
VOCABULARIES: dict[str, tuple[str, ...]] = {
    "nonsense": tuple(
        start + end
        for start in ("bl", "dr", "fr", "gl", "kr", "pl", "sn", "thr", "vr", "zw")
        for end in ("alb", "emp", "isk", "olt", "urf", "eeb", "oon")
    ),
    "syllables": _SYLLABLES,
    "letters": tuple("BCDEFGHJKLMNPQRSTUVWXYZ"),
    "digits": tuple(str(number) for number in range(30, 100)),
    "numerals": tuple("X" * (number // 10) + _UNITS[number % 10] for number in range(1, 31)),
    "colours": (
        *("beige", "black", "blue", "brown", "coral", "crimson", "cyan", "gold", "green", "indigo"),
        *("khaki", "maroon", "navy", "orange", "pink", "purple", "red", "silver", "white", "yellow"),
    ),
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
