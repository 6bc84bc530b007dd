"""What scorers and health checks ask of running text: its words, its language, and whether it is text at all."""

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import Any

_WORD = re.compile(r"[^\W_]+(?:['\u2019-][^\W_]+)*")
_DATA = re.compile(r'\s*(?:```\w*\s*)?\[?\s*\{\s*"[^"\n]{1,80}"\s*:')
_NOT_LANGUAGE = re.compile(r"```.*?(?:```|\Z)|`[^`\n]*`|<[^<>\s]{1,40}>|\S*[_=\\/{}@]\S*|ANSWER:", re.DOTALL)
_SAMPLE = 600
_FEWEST_LETTERS = 16
_SHORTLIST = 2


def words(text: str) -> list[str]:
    return _WORD.findall(text)


def is_data(reply: str) -> bool:
    """Whether it opens as a JSON object, which is no answer to someone who asked in plain words."""
    return bool(_DATA.match(reply))


def language_odds(text: str, among: Iterable[str], or_any: bool = False) -> dict[str, float]:
    """Each language's chance by its ISO 639-1 code, the likeliest first. Empty if there is too little to tell."""
    # Names belong to no language, and a word that loops would outweigh the rest.
    found = dict.fromkeys(words(_NOT_LANGUAGE.sub(" ", text[:_SAMPLE])))
    sample = " ".join(word for word in found if not word.istitle() and not any(map(str.isdigit, word)))
    # A character of Chinese, Japanese or Korean says about as much as three letters.
    letters = sum(3 if letter >= "\u3040" else 1 for letter in sample.replace(" ", ""))
    if letters < _FEWEST_LETTERS:
        return {}
    languages = set(among)
    if or_any:
        # The full models of all languages take ten seconds to load, so small ones make a shortlist.
        languages.update(list(_odds(sample, ()))[:_SHORTLIST])
    return _odds(sample, tuple(sorted(languages)))


@lru_cache(maxsize=1024)
def _odds(sample: str, among: tuple[str, ...]) -> dict[str, float]:
    found = _detector(among).compute_language_confidence_values(sample)
    return {guess.language.iso_code_639_1.name.lower(): guess.value for guess in found if guess.value}


@lru_cache(maxsize=256)
def _detector(among: tuple[str, ...]) -> Any:
    from lingua import IsoCode639_1, LanguageDetectorBuilder

    if among:
        return LanguageDetectorBuilder.from_iso_codes_639_1(*map(IsoCode639_1.from_str, among)).build()
    return LanguageDetectorBuilder.from_all_spoken_languages().with_low_accuracy_mode().build()
