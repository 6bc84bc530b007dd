"""Scoring the options that a reply chooses, by their letters or their text."""

import re
from collections.abc import Sequence
from string import ascii_uppercase

from retcal_assets.scoring import hedges, lenient, wording
from retcal_assets.scoring.equivalence import equivalent, in_ascii_width, layers

_LONGEST = 4000
# "The correct option is B" and "The answers are B and C" state an answer too.
_ANSWER_NOUN = re.compile(
    r"\b(?:(?:correct|right|best) (?:option|choice|answer)s?|answers)(?P<verb> are\b)?"
    r"|正确的?选项|(?P<chosen>故选|应选|\A我?选择?(?=[A-Z])"
    r"|\bI (?:choose|pick|select)(?= (?:option )?[(*]{0,3}(?-i:[A-Z])\b))",
    re.IGNORECASE,
)
_OPTION_NOUN = re.compile(
    r"(?:\b(?i:options?|choices?|opci[oó]n|opção|opzione|вариант) |选项 ?)(?=[(*]{0,3}[A-Z](?![A-Za-z]))"
)
_CALLED_RIGHT = re.compile(
    r"(?:\A|(?<=[.\n]))\s?\W{0,3}([A-Z])\W{0,3}"
    rf"(?: is (?:the )?(?:correct|right|answer)|{wording.IS_RIGHT})(?:[.\u3002]|\Z|,? ?{wording.BECAUSE})"
)
_LETTER = re.compile(r"[*_(\[$ ]{0,6}([A-Z])(?![A-Za-z0-9])[*_)\]$]{0,6}")
_JOINT = re.compile(rf" ?(?:[,;+\u3001] ?{wording.AND}?|{wording.AND})| (?=\W{{0,3}}[A-Z](?![A-Za-z0-9]))")
_AFTER_CHOICE = re.compile(
    rf"\Z|(?<=[)\]])|[.,:;!\u3002]| [-\u2013\u2014(]| ?{wording.BECAUSE}| (?:as|while|whereas|which|and not)\b"
    rf"|{wording.CLOSING_VERB}|项"
)
_LABEL = re.compile(r"(?:^|\s)[*(]{0,3}([A-Z])[.):]", re.MULTILINE)
_WORD = re.compile(r"[^\W\d_]{2,}")


def score(reply: str, expected: str, options: Sequence[str] = ()) -> tuple[str | None, float]:
    """`expected` is a letter, or the letters of options that are right together, such as `AC`."""
    wanted = "".join(sorted(expected.strip("()").upper()))
    # Where the options are not known, any letter may be one.
    by_letter = dict(zip(ascii_uppercase, options, strict=False)) or dict.fromkeys(ascii_uppercase, "")
    chosen = _chosen(_in_common_words(reply), by_letter)
    if not chosen:
        return None, 0
    return chosen, chosen == wanted


def is_answer(expected: str) -> bool:
    return bool(re.fullmatch(r"\(?[A-Za-z]\)?", expected)) or are_several(expected)


def are_several(expected: str) -> bool:
    return bool(re.fullmatch("[A-Z]{2,}", expected)) and list(expected) == sorted(set(expected))


def _in_common_words(reply: str) -> str:
    def common(noun: re.Match[str]) -> str:
        if noun["chosen"]:
            return " answer:"
        return "answer is" if noun["verb"] else "answer"

    text = _ANSWER_NOUN.sub(common, in_ascii_width(reply))
    text = re.sub(r"answer ?[是为]", "answer:", text)
    return _OPTION_NOUN.sub("", text).strip()


def _chosen(reply: str, options: dict[str, str]) -> str:
    """The letters, in alphabetical order. A reply that lists the options, or wavers between them, has none."""
    readings = [reading[:_LONGEST] for reading in _readings(reply)]
    if not readings:
        return ""
    # A letter outranks a text, since an option's text may itself be a letter.
    whole = _as_letters(readings[0], options) or _leading(readings[0], options)
    if whole:
        return whole
    for reading in readings:
        letters = _as_letters(reading, options) or _by_text(reading, options)
        if letters:
            return letters
    return ""


def _readings(reply: str) -> list[str]:
    if lenient.has_marker(reply):
        return lenient.readings(reply)
    called_right = set(_CALLED_RIGHT.findall(reply))
    if len(called_right) == 1:
        return list(called_right)
    opening, _, rest = reply.partition("\n")
    if not rest.strip():
        return lenient.readings(reply)
    # An explanation may go through the options, but a reply that only goes on with the next has chosen none.
    goes_on = _LABEL.match(rest.strip()) or len(rest.strip()) == 1
    next_line = rest.strip().partition("\n")[0]
    if goes_on or hedges.retracts(next_line, opening):
        return []
    return [opening]


def _as_letters(reading: str, options: dict[str, str]) -> str:
    """`b`, `(B)` or `AC`. Letters out of order are more likely a word, such as `BAD`."""
    bare = layers(reading)[-1]
    if len(bare) == 1:
        return bare.upper() if bare.upper() in options else ""
    in_order = list(bare) == sorted(set(bare))
    return bare if in_order and set(bare) <= options.keys() and not _by_text(bare, options) else ""


def _leading(stated: str, options: dict[str, str]) -> str:
    """The letters that open the text, each perhaps with its option's text, if the rest leaves them standing."""
    letters: list[str] = []
    chosen = ""
    rest = ""
    position = 0
    while True:
        letter = _LETTER.match(stated, position)
        if letter is None or letter[1] not in options or letter[1] in letters:
            break
        letters.append(letter[1])
        position = _past_own_text(stated, letter.end(), options[letter[1]])
        if _AFTER_CHOICE.match(stated, position):
            chosen = "".join(sorted(letters))
            rest = stated[position:]
        joint = _JOINT.match(stated, position)
        if joint is None:
            break
        position = joint.end()
    if not chosen or _lists_others(rest, chosen, options) or hedges.retracts(rest, " ".join(chosen)):
        return ""
    return chosen


def _past_own_text(stated: str, position: int, text: str) -> int:
    """Where the option's own text ends, if it follows its letter."""
    start = len(stated) - len(stated[position:].lstrip(".:-*\u3001 "))
    text = in_ascii_width(text).removesuffix(".")
    end = start + len(text)
    if text and stated[start:end].casefold() == text.casefold() and not stated[end : end + 1].isalnum():
        return end
    return position


def _lists_others(rest: str, chosen: str, options: dict[str, str]) -> bool:
    """Whether it goes on with other options, and says nothing of them."""
    others = [letter for letter in options if letter not in chosen]
    if not any(letter in others for letter in re.findall(r"(?<![A-Za-z])[A-Z](?![A-Za-z])", rest)):
        return False
    if re.match(rf"\W*(?:{wording.AND} )?{wording.NOT}", rest):
        return False
    labelled = [letter for letter in _LABEL.findall(rest) if letter in others]
    for text in filter(None, options.values()):
        rest = rest.replace(text, " ")
    words = [word for word in _WORD.findall(rest) if not re.fullmatch(f"{wording.AND}|{wording.OR}", word)]
    if not words:
        return True
    # Where the options' texts are not known, only the labels show a list.
    return bool(labelled) and not any(options.values())


def _by_text(reading: str, options: dict[str, str]) -> str:
    for letter, text in options.items():
        if equivalent(reading, text):
            return letter
    parts = re.split(rf", (?:{wording.AND} )?| {wording.AND} |[;\u3001]", reading)
    if not 1 < len(parts) <= len(options):
        return ""
    letters = [_by_text(part, options) for part in parts]
    return "".join(sorted(set(letters))) if all(letters) else ""
