"""Whether a reply that was scored wrong points to a fault in the task file, and not in the model.

This is generous on purpose. It never gives a score: it only says that a person should look at the file.
"""

import html
import re
import unicodedata
from contextlib import suppress
from datetime import date, timedelta
from decimal import Decimal
from itertools import product

from retcal_assets.scoring import lenient
from retcal_assets.scoring.equivalence import layers
from retcal_assets.scoring.printed import printed_list, printed_value

_LONGEST = 2000
_SEPARATOR = re.compile(r"[|;\n\u3001\uff1b]|[,/](?!\d)|(?<!\d)[,/]|<OR>| or | OR ")
_LIST_JOINT = re.compile(r",? and |[,;] ?")
_FORMULA = re.compile(r'\A="?([^"]+)"?\Z')
_REMARK = re.compile(r"\([^()]*\)|\[[^\[\]]*\]")
_TAG = re.compile(r"</?\w{1,10}>")
_LABEL = re.compile(r"\A(?:(?:the )?(?:final |correct )?answer(?: is)?:?|a:)\s*", re.IGNORECASE)
_FIGURE = re.compile(r"-?\d{1,30}(?:[.,'\u2019\u00a0\u202f]\d{1,30}| \d{3}(?!\d)){0,9}(?:[eE][-+]?\d{1,3})?")
_DASHES = str.maketrans("\u2212\u2013", "--")
_ACCOUNTANTS_MINUS = re.compile(r"\A\([$€£]?([\d.,]+)\)\Z")
_ISO_DATE = re.compile(r"(\d{4})-(\d\d)-(\d\d)")
_LOCAL_DATE = re.compile(r"(\d\d?)[./](\d\d?)[./](\d{4})")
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
    if any(_same_text(answer, reading) for answer, reading in product(stated, readings)):
        return True
    if any(_same_items(answer, expected) or _same_date(answer, expected) for answer in stated):
        return True
    if any(_lists(answer, expected) or _names(answer, expected) for answer in stated):
        return True
    answers = [answer for answer in stated if not _both_list_numbers(answer, expected)]
    return any(_same_number(answer, reading) for answer, reading in product(answers, readings))


def _both_list_numbers(answer: str, expected: str) -> bool:
    """Lists that were found to differ do not point to the file by sharing a number."""
    count = len(_FIGURE.findall(answer))
    is_list = count > 1 and len(answer.split()) <= 2 * count
    return is_list and count == len(_FIGURE.findall(expected))


def _stated(reply: str) -> list[str]:
    """What the reply may give as its answer, the fullest first."""
    lines = reply.strip().splitlines()
    # A reply of several lines that states no answer may end with it, or open with it.
    found = lenient.readings(reply) or lines[-1:] + lines[:1]
    return [layers(answer[-_LONGEST:])[-1] for answer in found]


def _readings(expected: str) -> list[str]:
    """The answer as it stands, then without what a file may have added, then each of its alternatives."""
    bare = _LABEL.sub("", _TAG.sub("", html.unescape(expected)))
    found = [expected, bare, _REMARK.sub("", bare)]
    found += _REMARK.findall(bare)
    found += _alternatives(bare)
    found += _FORMULA.findall(bare)
    # UTF-8 that was once opened as a Western code page.
    for encoding in ("cp1252", "latin-1", "mac-roman"):
        with suppress(UnicodeError):
            found.append(bare.encode(encoding).decode())
    return [reading.strip() for reading in dict.fromkeys(found) if reading.strip()]


def _alternatives(answer: str) -> list[str]:
    printed = printed_value(answer)
    if printed is not None:
        return _leaves(printed)
    return _SEPARATOR.split(answer)


def _leaves(value: object) -> list[str]:
    if isinstance(value, dict):
        value = list(value.values())
    if not isinstance(value, list):
        return [str(value)]
    leaves = []
    for item in value:
        leaves += _leaves(item)
    return leaves


def _lists(answer: str, expected: str) -> bool:
    """The file's list was read as accepted answers, but the question asks for the whole of it."""
    printed = printed_list(answer) or printed_list(f"[{answer}]")
    items = printed.items if printed else _LIST_JOINT.split(answer)
    if len(items) < 2 or _FIGURE.fullmatch(answer):
        return False
    first = _letters(items[0])
    return bool(first) and first == _letters(expected)


def _names(answer: str, expected: str) -> bool:
    """A sentence that holds one of several alternatives, as "It looks grey to me" does for `grey|gray`."""
    alternatives = [" ".join(_items(item)) for item in _alternatives(expected)]
    sentence = " ".join(_items(answer))
    named = [item for item in alternatives if len(item) > 2 and f" {item} " in f" {sentence} "]
    # A reply that has all of them is another order of one list.
    return len(alternatives) > 1 and len(set(named)) == 1 and not named[0].isdigit()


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
    keeps_a_letter = False
    for right, written in zip(given, wanted, strict=True):
        if right == written:
            keeps_a_letter |= right.isascii() and right.isalpha()
        elif right.isascii() or (written.isascii() and written != "?"):
            return (
                False  # An encoding damages only what is not ASCII, and leaves a question mark or the like.
            )
    return keeps_a_letter or set(wanted) <= set("?\ufffd ")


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
    given = _FIGURE.findall(answer.translate(_DASHES))
    wanted = _FIGURE.findall(_ACCOUNTANTS_MINUS.sub(r"-\1", reading.translate(_DASHES)))
    if not given or len(wanted) != 1 or len(reading.split()) > 6:
        return False
    # A sentence may go on to other numbers, as in "2.5 litres for 3 people".
    values = _values(given[-1])
    if len(answer.split()) > len(given) + 2 and not wanted[0].lstrip("-").isdigit():
        values += _values(given[0])
    if ("%" in answer) != ("%" in reading):
        power = -2 if "%" in answer else 2
        values += [value.scaleb(power) for value in values]
    return any(_rounds_to(value, target) for value, target in product(values, _values(wanted[0])))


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
    day = _date_parts(expected)
    given = [int(part) for part in re.findall(r"\d{1,4}", answer)]
    given += [number for number, month in enumerate(_MONTHS.split(), 1) if month in answer.lower()]
    return bool(day) and sorted(given) in (sorted(day), sorted(day[-2:]))


def _date_parts(expected: str) -> list[int]:
    """The year, if there is one, and then the month and the day in either order."""
    made_up = _DAY_AND_MONTH.fullmatch(expected)
    if made_up:
        return [int(made_up[1]), _MONTHS.split().index(made_up[2].lower()) + 1]
    iso = _ISO_DATE.match(expected)
    if iso:
        return [int(part) for part in iso.groups()]
    local = _LOCAL_DATE.match(expected)
    if local:
        return [int(local[3]), int(local[1]), int(local[2])]
    if re.fullmatch(r"[1-6]\d{4}", expected):
        counted = _SPREADSHEET_EPOCH + timedelta(days=int(expected))
        return [counted.year, counted.month, counted.day]
    return []
