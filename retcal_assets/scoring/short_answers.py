"""Whether a reply in its own words gives a short answer, such as a name, a date or an amount."""

import re
import unicodedata
from difflib import SequenceMatcher
from fractions import Fraction
from itertools import pairwise

from retcal_assets.scoring.figures import find_figures, plain_marks
from retcal_assets.scoring.number import SPELLED

_FILLERS = frozenset(
    "a an the of in on at to for from by with and is are was were be it its as about around approximately "  # noqa: SIM905
    "roughly during s".split()
)
_ORDINALS = "zeroth first second third fourth fifth sixth seventh eighth ninth tenth".split()  # noqa: SIM905
_DIGITS = {word: str(value) for names in (SPELLED, _ORDINALS) for value, word in enumerate(names)}
_MONTHS = frozenset(
    "january february march april may june july august september october november december".split()  # noqa: SIM905
)
# Scripts without spaces are compared letter by letter.
_TERM = re.compile(r"[\u0e00-\u0e7f\u3040-\u9fff]|[^\W\d_\u0e00-\u0e7f\u3040-\u9fff]+|[0-9]{1,30}")
_ROUGHLY = re.compile(r"\b(?:about|around|approximately|roughly|nearly)\b", re.IGNORECASE)
_ORDINAL_ENDING = re.compile(r"(?<=\d)(?:st|nd|rd|th)\b")
_DENIAL = re.compile(
    r"\b(?:not|never|no|non|neither|nor|cannot|rather than|instead of)\b|n['\u2019]t\b", re.IGNORECASE
)
_CLAUSE_END = re.compile(r"[.!?;,:](?:\s|$)|\n|\bbut\b")
_CHOICE = re.compile(r"(?<!\S)(?:\S{1,40} ){1,2}or(?: \S{1,40}){1,2}", re.IGNORECASE)
_ALIKE = 0.85
_FEWEST_LETTERS_TO_MISSPELL = 6

Term = str | Fraction


def gives_answer(reply: str, expected: str, question: str) -> bool:
    asked = terms(question)
    wanted = _new_among(terms(expected), asked) or terms(expected)
    if not wanted:
        return expected.strip().casefold() == reply.strip().casefold()
    said = terms(asserted(reply, expected))
    if _ROUGHLY.search(expected):
        said = [_rounded_to(term, wanted) for term in said]

    found = [term for term in wanted if _holds(said, term)]
    if len(found) == len(wanted) or _letters(said) == _letters(wanted):
        return not _DENIAL.search(expected) or bool(_DENIAL.search(reply))
    if not found or _DENIAL.search(expected):
        return False
    new = _new_among(said, asked)
    return not _changes_a_figure(wanted, new) and _is_a_short_form(found, wanted, new)


def terms(text: str) -> list[Term]:
    """Its numbers, and the words that carry meaning, in order and without case or accents."""
    # Answers that were scraped from the web often have the first byte of a no-break space left over.
    plain = plain_marks(text.replace("\u00c2\u00a0", " ")).casefold()
    plain = _ORDINAL_ENDING.sub("", plain)
    plain = re.sub(r"[a-z]+", lambda word: _DIGITS.get(word[0], word[0]), plain)
    found: list[Term] = []
    position = 0
    for figure in find_figures(plain):
        found += [*_words(plain[position : figure.start]), figure.value]
        position = figure.end
    return [*found, *_words(plain[position:])]


def _words(text: str) -> list[Term]:
    unaccented = re.sub(r"[\u0300-\u036f]", "", unicodedata.normalize("NFKD", text))
    words = _TERM.findall(unicodedata.normalize("NFC", unaccented))
    meaningful = [word for word in words if word not in _FILLERS]
    # The digits of a name, as in B12, are a number too.
    return [Fraction(word) if word.isdecimal() else word for word in meaningful]


def _letters(found: list[Term]) -> str:
    """So that "note book" is "notebook"."""
    return "".join(term if isinstance(term, str) else f" {term} " for term in found)


def _rounded_to(term: Term, wanted: list[Term]) -> Term:
    """Where the answer says "about", a number that is near enough counts as its own. No year is near another."""
    for other in wanted:
        is_amount = isinstance(other, Fraction) and not 1000 <= other <= 2100
        if is_amount and isinstance(term, Fraction) and abs(term - Fraction(other)) <= Fraction(other) / 20:
            return other
    return term


def asserted(reply: str, expected: str) -> str:
    """Without the clauses that deny something and the choices that it offers, unless the answer has such too."""
    if not _CHOICE.search(expected):
        reply = _CHOICE.sub(" ", reply)
    if _DENIAL.search(expected) or not _DENIAL.search(reply):
        return reply
    return " ; ".join(map(_before_a_denial, _CLAUSE_END.split(reply)))


def _before_a_denial(clause: str) -> str:
    found = _DENIAL.search(clause)
    if not found:
        return clause
    # "It is Lima and not Quito" still names Lima, while "Lima is not it" does not.
    lead = clause[: found.start()]
    return lead if lead.endswith(" and ") or found[0] in ("rather than", "instead of") else ""


def is_only_words(expected: str) -> bool:
    """Other words may mean the same, while another number or month never does."""
    return not any(_is_number(term) or term in _MONTHS for term in terms(expected))


def _new_among(found: list[Term], asked: list[Term]) -> list[Term]:
    return [term for term in found if not _holds(asked, term)]


def _holds(said: list[Term], term: Term) -> bool:
    if term in said or not isinstance(term, str):
        return term in said
    words = [word for word in said if isinstance(word, str)]
    if any(word.removesuffix("s") == term.removesuffix("s") for word in words):
        return True
    if len(term) < _FEWEST_LETTERS_TO_MISSPELL:
        return False
    if any(
        word.startswith(term) and len(word) - len(term) <= 2 for word in words
    ):  # As "tropical" is of "tropic".
        return True
    # The start must agree, since a prefix such as "un" turns the meaning round.
    alike = [word for word in words if word[:2] == term[:2] and abs(len(word) - len(term)) <= 1]
    return any(SequenceMatcher(None, word, term).ratio() >= _ALIKE for word in alike)


def _changes_a_figure(wanted: list[Term], said: list[Term]) -> bool:
    """Whether it lacks one of the answer's numbers or months, and has another."""
    for is_of_kind in (_is_number, _MONTHS.__contains__):
        ours, theirs = set(filter(is_of_kind, said)), set(filter(is_of_kind, wanted))
        if ours - theirs and theirs - ours:
            return True
    return False


def _is_number(term: Term) -> bool:
    return isinstance(term, Fraction)


def _is_a_short_form(found: list[Term], wanted: list[Term], said: list[Term]) -> bool:
    """As a surname is of a name, or a year of a date."""
    numbers = [term for term in wanted if _is_number(term)]
    if numbers:
        return max(numbers) in found
    # An initial stands for a first name.
    initials = {term for term in said if isinstance(term, str) and len(term) == 1}
    if wanted[-1] in found and all(term in found or str(term)[0] in initials for term in wanted):
        return True
    if all(_holds(wanted, term) for term in said) or 2 * len(found) > len(wanted):
        return True
    return 3 * len(found) >= len(wanted) and not _has_another_neighbour(wanted, said)


def _has_another_neighbour(wanted: list[Term], said: list[Term]) -> bool:
    """Whether another word stands where one of the answer's does, as another first name would before a surname."""
    for ours, theirs in ((wanted, said), (wanted[::-1], said[::-1])):
        for lacking, kept in pairwise(ours):
            if _holds(theirs, lacking):
                continue
            if any(_holds([after], kept) and not _holds(wanted, word) for word, after in pairwise(theirs)):
                return True
    return False
