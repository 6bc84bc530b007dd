"""The scorer `similar`: how far a reply in its own words says what the reference does.

A short answer is given or not. A longer one gets a graded score, from models that the caller brings.
"""

import math
import re
from collections.abc import Sequence
from itertools import pairwise
from typing import Literal, NamedTuple, Protocol

from retcal_assets.scoring.prose import language_odds, words
from retcal_assets.scoring.short_answers import asserted, gives_answer, is_only_words, terms

_MOST_WORDS_OF_A_SHORT_ANSWER = 7
_MOST_WORDS_OF_A_SHORT_SENTENCE = 4
_MOST_PIECES = 24
_SENTENCE_END = re.compile(
    r"(?<=[^\W\d][.!?])\s+|(?<=\d[.!?])\s+(?=[^\W\d_a-z])|(?<=[\u3002\uff01\uff1f])|\s*\n\s*"
)
_LIST_MARK = re.compile(r"^[ \t]*(?:\d{1,2}[.)]|[-*\u2022#]+)[ \t]+", re.MULTILINE)
_UNSPACED = re.compile(r"[\u0e00-\u0e7f\u3040-\u9fff]")
_NEGATION = re.compile(
    r"\b(?:nicht|kein\w*|nie|pas|jamais|no|nunca|não|non|niet|geen|inte|ikke|не|нет|değil|tidak|không)\b|[不没未]|ない|ません",
    re.IGNORECASE,
)
# The cosine of sentences on unrelated matters, and of close paraphrases.
_UNRELATED, _SAME = 0.3, 0.9
_ON_ONE_MATTER = 0.55
_LEFT_AFTER_AN_ERROR = 0.2
_IMPLIED = 0.5
_MOST_OF_A_QUESTION = 200


class Reader(Protocol):
    def closeness(self, ours: Sequence[str], theirs: Sequence[str]) -> list[list[float]]:
        """The cosine of each of `ours` with each of `theirs`."""

    def chance(self, relation: Literal["entailment", "contradiction"], premise: str, claim: str) -> float:
        """That one English text stands so to the other."""


class _Match(NamedTuple):
    sentence: str
    closest: str
    cosine: float


def is_short(expected: str) -> bool:
    """A name, a date or a phrase, as opposed to a sentence."""
    length = len(words(expected)) + len(_UNSPACED.findall(expected)) // 2
    is_sentence = expected.rstrip().endswith((".", "!", "?", "\u3002"))
    return length <= (_MOST_WORDS_OF_A_SHORT_SENTENCE if is_sentence else _MOST_WORDS_OF_A_SHORT_ANSWER)


def score(reply: str, expected: str, question: str, reader: Reader) -> tuple[str | None, float]:
    if not reply.strip():
        return None, 0
    shown = reply.strip()[:200]
    if is_short(expected):
        return shown, gives_answer(reply, expected, question) or _implies(reply, expected, question, reader)
    ours, theirs = _pieces(reply), _pieces(expected)
    if ours == theirs:
        return shown, 1
    if not ours:
        return shown, 0

    # Whether it says all that the reference does counts for twice as much as whether it says nothing else.
    covered, supported = _matches(theirs, ours, reader), _matches(ours, theirs, reader)
    recall, precision = _mean_closeness(covered), _mean_closeness(supported)
    closeness = 5 * precision * recall / (4 * precision + recall) if precision and recall else 0

    error = 1.0 if _changes_a_number(reply, expected, question) else _contradiction(covered, expected, reader)
    return shown, round(closeness * (1 - (1 - _LEFT_AFTER_AN_ERROR) * error), 3)


def _implies(reply: str, expected: str, question: str, reader: Reader) -> bool:
    """Whether it gives a short answer in other words, such as a synonym or an abbreviation."""
    claim = asserted(reply, expected)
    if not is_only_words(expected) or not words(claim) or not question or not _is_english(question):
        return False
    asked = question[-_MOST_OF_A_QUESTION:].rstrip("? \n")
    return reader.chance("entailment", f"{asked}? {claim}", f"{asked}? {expected}") > _IMPLIED


def _is_english(text: str) -> bool:
    """A text that is too short to tell counts if it is ASCII."""
    odds = language_odds(text, ["en"], or_any=True)
    return 4 * odds.get("en", 0) >= max(odds.values()) if odds else text.isascii()


def _pieces(text: str) -> list[str]:
    """Its sentences. Those of a long text are joined, which bounds the work."""
    sentences = [part.strip() for part in _SENTENCE_END.split(_LIST_MARK.sub("", text)) if words(part)]
    size = math.ceil(len(sentences) / _MOST_PIECES) or 1
    return [" ".join(sentences[start : start + size]) for start in range(0, len(sentences), size)]


def _matches(sentences: Sequence[str], others: Sequence[str], reader: Reader) -> list[_Match]:
    """A paraphrase may spread one sentence over two."""
    candidates = [*others, *map(" ".join, pairwise(others))]
    matches = []
    for sentence, cosines in zip(sentences, reader.closeness(sentences, candidates), strict=True):
        best = max(cosines)
        matches.append(_Match(sentence, candidates[cosines.index(best)], best))
    return matches


def _mean_closeness(matches: Sequence[_Match]) -> float:
    """By length, so that a greeting counts for little."""
    weighted = 0.0
    for match in matches:
        scaled = (match.cosine - _UNRELATED) / (_SAME - _UNRELATED)
        weighted += len(match.sentence) * min(1, max(0, scaled))
    return weighted / sum(len(match.sentence) for match in matches)


def _changes_a_number(reply: str, expected: str, question: str) -> bool:
    """Whether it lacks one of the reference's, and has another. An embedding hardly tells 14 days from 30."""
    ours, theirs = _numbers(reply), _numbers(expected)
    return bool(theirs - ours) and bool(ours - theirs - _numbers(question))


def _numbers(text: str) -> set[object]:
    # "One" is more often a pronoun.
    plain = re.sub(r"(?i)\b(?:one|first|second)\b", "", _LIST_MARK.sub("", text))
    return {term for term in terms(plain) if not isinstance(term, str)}


def _contradiction(matches: Sequence[_Match], expected: str, reader: Reader) -> float:
    """The surest one, among sentences on the same matter."""
    pairs = []
    for match in matches:
        if match.cosine >= _ON_ONE_MATTER and match.sentence != match.closest:
            pairs.append((match.closest, match.sentence))
    if not pairs:
        return 0
    if _is_english(expected):
        return max(reader.chance("contradiction", *pair) for pair in pairs)
    return any(bool(_NEGATION.search(ours)) != bool(_NEGATION.search(theirs)) for ours, theirs in pairs)
