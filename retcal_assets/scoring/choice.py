"""Scoring the option that a reply chooses, by its letter or its text."""

import re
from collections.abc import Sequence
from string import ascii_uppercase

from retcal_assets.scoring import lenient
from retcal_assets.scoring.equivalence import equivalent

_NAMED = re.compile(r"\b(?i:(?:correct|right|best) (?:option|choice))\b|\b(?i:option|choice) (?=\(?[A-Z]\b)")
_LEADING = re.compile(r"[*_( ]*([A-Z])(?:[.):]|[*_]*$)")
_LABEL = re.compile(r"(?:^|\s)[*(]*([A-Z])[.):]", re.MULTILINE)


def score(reply: str, expected: str, options: Sequence[str] = ()) -> tuple[str | None, float]:
    """`expected` is a letter. A reply that lists several options chooses none."""
    letters = ascii_uppercase[: len(options) or None]
    # "The correct option is B" and "The answer is option B" both state an answer.
    reply = _NAMED.sub(lambda found: "answer" * (not found[0].endswith(" ")), reply).strip()
    if not (readings := lenient.readings(reply)):
        opening = reply.partition("\n")[0]
        readings = [opening] * (len(set(_LABEL.findall(reply))) <= 1)
    # A letter outranks a text, since an option's text may itself be a letter.
    chosen = [letter for reading in readings for letter in letters if equivalent(reading, letter)]
    if readings and (leading := _LEADING.match(readings[0])) and leading[1] in letters:
        rest = readings[0][leading.end() :]
        own = options[letters.index(leading[1])] if options else ""
        chosen += [leading[1]] * (not re.search(rf"\b[{letters}]\b", rest) or equivalent(rest, own))
    chosen += [
        letters[n] for reading in readings for n, text in enumerate(options) if equivalent(reading, text)
    ]
    return (chosen[0], chosen[0] == expected.strip("()").upper()) if chosen else (None, 0)
