"""Whether a reply that was scored wrong points to a fault in the task file, and not in the model.

This is generous on purpose. It never gives a score: it only says that a person should look at the file.
"""

import html
import re
import unicodedata
from contextlib import suppress
from datetime import date, timedelta
from decimal import Decimal

from retcal_assets.scoring import lenient
from retcal_assets.scoring.equivalence import layers
from retcal_assets.scoring.printed import printed_list

_LONGEST = 2000
_SEPARATOR = re.compile(r"[|;\n\u3001\uff1b]|[,/](?!\d)|<OR>| or | OR ")
_REMARK = re.compile(r"\([^()]*\)|\[[^\[\]]*\]")
_TAG = re.compile(r"</?\w{1,10}>")
_LABEL = re.compile(r"\A(?:(?:the )?(?:final |correct )?answer(?: is)?:?|a:)\s*", re.IGNORECASE)
_FIGURE = re.compile(r"-?\d{1,30}(?:[.,'\u2019\u00a0\u202f]\d{1,30}| \d{3}(?!\d)){0,9}(?:[eE][-+]?\d{1,3})?")
_ISO_DATE = re.compile(r"(\d{4})-(\d\d)-(\d\d)")
_SPREADSHEET_EPOCH = date(1899, 12, 30)
_MONTHS = "jan feb mar apr may jun jul aug sep oct nov dec"
_DAY_AND_MONTH = re.compile(rf"(\d\d?)-({_MONTHS.replace(' ', '|')})", re.IGNORECASE)
_TRUTHS = ({"true", "yes", "1", "wahr", "vrai", "verdadero"}, {"false", "no", "0", "falsch", "faux", "falso"})


def points_to_file(reply: str, expected: str) -> bool:
    """Whether `reply`, without its thinking, looks right under another plausible reading of `expected`."""
    stated = _stated(reply)
    expected = expected.strip()[:_LONGEST]
    if not stated or not expected:
        return False
    readings = _readings(expected)
    if any(_same_text(answer, reading) for answer in stated for reading in readings):
        return True
    if any(_same_items(answer, expected) or _same_date(answer, expected) for answer in stated):
        return True
    if len(_FIGURE.findall(stated[0])) == len(_FIGURE.findall(expected)) > 1:
        return False  # Both are lists of numbers, and they differ.
    return any(_same_number(stated[0], reading) for reading in readings)


def _stated(reply: str) -> list[str]:
    """What the reply may give as its answer, the fullest first."""
    found = lenient.readings(reply) or reply.strip().splitlines()[-1:]
    return [layers(answer[-_LONGEST:])[-1] for answer in found]


def _readings(expected: str) -> list[str]:
    """The answer as it stands, then without what a file may have added, then each of its alternatives."""
    bare = _LABEL.sub("", _TAG.sub("", html.unescape(expected)))
    found = [expected, bare, _REMARK.sub("", bare)]
    found += _REMARK.findall(bare)
    if printed := printed_list(bare):
        found += printed.items
    else:
        found += _SEPARATOR.split(bare)
    # UTF-8 that was once opened as a Western code page.
    for encoding in ("cp1252", "latin-1", "mac-roman"):
        with suppress(UnicodeError):
            found.append(bare.encode(encoding).decode())
    return [reading.strip() for reading in dict.fromkeys(found) if reading.strip()]


def _same_text(answer: str, reading: str) -> bool:
    """Apart from accents, punctuation, spacing and letters that an encoding has damaged."""
    given, wanted = _letters(answer), _letters(reading)
    if not given or (given.isdigit() and wanted.isdigit()):
        return False
    if given == wanted or any({given, wanted} <= words for words in _TRUTHS):
        return True
    given, wanted = answer.casefold(), reading.casefold()
    if len(given) != len(wanted):
        return False
    differing = [(a, b) for a, b in zip(given, wanted, strict=True) if a != b]
    damaged = all(not a.isascii() and (b == "?" or not b.isascii()) for a, b in differing)
    kept = any(a == b and a.isascii() and a.isalpha() for a, b in zip(given, wanted, strict=True))
    return damaged and (kept or set(wanted) <= set("?\ufffd "))


def _letters(text: str) -> str:
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKD", text).casefold()))


def _same_items(answer: str, expected: str) -> bool:
    """A list with other brackets or separators. In a printed list of texts, the order may be chance."""
    given, wanted = _items(answer), _items(expected)
    printed = printed_list(expected)
    if printed and printed.quoted:
        given, wanted = sorted(given), sorted(wanted)
    return len(wanted) > 1 and given == wanted


def _items(text: str) -> list[str]:
    return [word for word in re.findall(r"-?\w+(?:\.\d+)?", text.casefold()) if word != "and"]


def _same_number(answer: str, reading: str) -> bool:
    """With another decimal mark, a unit, a lost zero or percent sign, or rounded as a spreadsheet does."""
    given = _FIGURE.findall(answer.replace("\u2212", "-"))
    wanted = _FIGURE.findall(reading.replace("\u2212", "-"))
    if not given or len(wanted) != 1 or len(reading.split()) > 6:
        return False
    values = _values(given[-1])
    if ("%" in answer) != ("%" in reading):
        values += [value.scaleb(-2 if "%" in answer else 2) for value in values]
    return any(_rounds_to(value, target) for value in values for target in _values(wanted[0]))


def _values(figure: str) -> list[Decimal]:
    """What it means with a decimal point, and with a decimal comma."""
    found = []
    for decimal_mark in ".,":
        whole, _, fraction = figure.partition(decimal_mark)
        groups = re.split(r"[.,'\u2019\u00a0\u202f ]", whole)
        if len(groups) == 1 or len(groups[-1]) == 3:
            with suppress(ArithmeticError):
                found.append(Decimal("".join(groups) + ("." + fraction if fraction else "")))
    return found


def _rounds_to(value: Decimal, target: Decimal) -> bool:
    if value == target:
        return True
    _, digits, exponent = target.as_tuple()
    if len(digits) >= 15:  # A spreadsheet keeps 15 digits, and a float has noise beyond them.
        return abs(value - target) <= abs(target).scaleb(-14) or _is_rounding(target, value)
    return exponent != 0 and _is_rounding(value, target)


def _is_rounding(value: Decimal, rounded: Decimal) -> bool:
    last_place = int(rounded.as_tuple().exponent)
    return last_place != 0 and 2 * abs(value - rounded) <= Decimal(1).scaleb(last_place)


def _same_date(answer: str, expected: str) -> bool:
    """A spreadsheet turns 3/4 into 4-Mar, and a date into a count of days or another order."""
    day: list[int] = []
    if made_up := _DAY_AND_MONTH.fullmatch(expected):
        day = [int(made_up[1]), _MONTHS.split().index(made_up[2].lower()) + 1]
    elif iso := _ISO_DATE.match(expected):
        day = [int(part) for part in iso.groups()]
    elif re.fullmatch(r"[1-6]\d{4}", expected):
        counted = _SPREADSHEET_EPOCH + timedelta(days=int(expected))
        day = [counted.year, counted.month, counted.day]
    given = [int(part) for part in re.findall(r"\d{1,4}", answer)]
    given += [number for number, month in enumerate(_MONTHS.split(), 1) if month in answer.lower()]
    return bool(day) and sorted(given) in (sorted(day), sorted(day[-2:]))
