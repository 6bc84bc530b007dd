"""Finding the numbers in a text, however they are written: `12kg`, `1 234,5`, `1e3`, `3/4`, `3 million`."""
# ruff: noqa: RUF001

import re
from decimal import Decimal
from fractions import Fraction
from typing import NamedTuple

_MARKS = str.maketrans(
    {"\u2212": "-", "\uff0d": "-", "\uff0e": ".", "\u066b": ".", "\u066c": ",", "\u2019": "'"}
    | dict.fromkeys("\u00a0\u2009\u202f", " ")
)
_LATEX_MARKS = {"{,}": ",", ",\\!": ",", "\\,": " ", "\\$": "$", "\\%": "%"}
_WIDE_COMMA = re.compile(r"(?<=\d)\uff0c(?=\d{3}(?!\d))")
SUPERSCRIPTS = str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹⁻", "0123456789-")

# Each word's power of ten. "Billion" is left to English, since other languages mean a thousand times as much.
_SCALE_WORDS = {
    2: "hundred",
    3: "thousand|tausend|тысяч[аи]?",
    5: "lakhs?",
    6: "millions?|millionen|millones|millón|milhão|milhões|milion[ei]|miljoen|миллион(?:а|ов)?|млн",
    7: "crores?",
    9: "billions?|milliards?|milliarden?|miliard[oi]|миллиард(?:а|ов)?|млрд",
    12: "trillions?",
}
_SCALE_SIGNS = {
    "千": 3,
    "천": 3,
    "万": 4,
    "萬": 4,
    "만": 4,
    "百万": 6,
    "千万": 7,
    "亿": 8,
    "億": 8,
    "억": 8,
    "k": 3,
}
SCALE_WORD = "|".join(_SCALE_WORDS.values())
# Before these, 千 is the "kilo" of a unit.
_SCALE_SIGN = r"百万|千万|[万萬만亿億억천]|千(?![米克瓦卡焦帕字])"

# A digit after one of these is part of a name, as in H2O. Scripts without spaces put words next to numbers.
_SPACED_LETTER = r"A-Za-z_\u00c0-\u00d6\u00d8-\u00f6\u00f8-\u052f"
_CURRENCY = r"[$€£¥₹₩₽]|\b(?:Rs\.?|Rp|RM|USD|EUR|GBP|CHF|INR|JPY|CNY|RMB)"
_FIGURE = re.compile(
    rf"""
    (?P<minus>(?<![{_SPACED_LETTER}\d)])-)?
    (?:{_CURRENCY}|(?<![{_SPACED_LETTER}\d])(?<![{_SPACED_LETTER}\d.]\.)(?<![A-Za-z]\^)(?<![A-Za-z]\^\{{)|(?<=\dx))
    (?:
        (?:(?P<whole>\d{{1,30}})\ ?(?=\\))?\\[dt]?frac\{{(?P<top>\d{{1,30}})\}}\{{(?P<bottom>\d{{1,30}})\}}
        |(?<!/)(?:(?P<units>\d{{1,30}})\ )?(?P<over>\d{{1,30}})/(?P<under>\d{{1,30}})(?![\d/]|[.,]\d)
        |(?P<digits>
            (?P<english>\d{{1,3}}(?:(?:,\d{{3}}){{1,20}}|(?:,\d\d){{1,5}},\d{{3}})(?!\d)(?:\.\d{{1,30}})?)
            |\d{{1,3}}(?:[ ']\d{{3}}){{1,20}}(?!\d)(?:[.,]\d{{1,30}})?
            |(?P<dotted>\d{{1,3}}(?:(?:\.\d{{3}}){{1,20}},\d{{1,30}}|(?:\.\d{{3}}){{2,20}}(?!\d)))
            |(?<!\d,)\d{{1,30}},\d{{1,30}}+(?![.,]?\d)
            |\d{{1,200}}+(?!\d)(?:\.\d{{1,200}})?
            |\.\d{{1,200}}
        )
        (?:
            [eE](?P<exponent>[-+]?\d{{1,3}})(?![\dA-Za-z])
            |\ ?(?:[x*\u00d7\u00b7]|\\times|\\cdot)\ ?10(?P<power>\^[{{(]?[-+]?\d{{1,3}}[}})]?|⁻?[⁰¹²³⁴-⁹]{{1,3}})
        )?
        (?:\ ?(?P<word>(?i:{SCALE_WORD}))\b|(?P<sign>{_SCALE_SIGN}|k\b))?
    )""",
    re.VERBOSE,
)
_EITHER_WAY = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")
_AROUND_A_NUMBER = "$€£¥₹₩₽%+ "


class Figure(NamedTuple):
    value: Fraction
    start: int
    end: int
    with_decimal_comma: Fraction | None = None
    """What `1,234` or `1.234` is to someone who writes a decimal comma."""

    def __str__(self) -> str:
        if self.value.denominator == 1:
            return str(self.value.numerator)
        return str(Decimal(self.value.numerator) / self.value.denominator)


def plain_marks(text: str) -> str:
    """With the signs within numbers in ASCII, as `find_figures` needs them."""
    for latex, mark in _LATEX_MARKS.items():
        text = text.replace(latex, mark)
    return _WIDE_COMMA.sub(",", text.translate(_MARKS))


def find_figures(text: str) -> list[Figure]:
    figures: list[Figure] = []
    last_sign = ""
    for match in _FIGURE.finditer(text):
        figure = _figure(match)
        if figure is None:
            continue
        # 1万2000 is one number.
        follows_sign = last_sign and figures[-1].end == figure.start
        if follows_sign and 0 <= figure.value < 10 ** _SCALE_SIGNS[last_sign]:
            first = figures.pop()
            rest = figure.value if first.value >= 0 else -figure.value
            figure = Figure(first.value + rest, first.start, figure.end)
        figures.append(figure)
        last_sign = match["sign"]
    return figures


def as_figure(answer: str) -> Figure | None:
    """An answer that is one number in digits, with any currency or percent sign. A fraction may be a date."""
    bare = plain_marks(answer).strip(_AROUND_A_NUMBER)
    match = _FIGURE.fullmatch(bare)
    if match is None or not match["digits"] or match["sign"] == "k":
        return None
    return _figure(match)


def scale_of(word: str) -> int:
    """The power of ten that a word such as "million" stands for."""
    return next(power for power, words in _SCALE_WORDS.items() if re.fullmatch(words, word, re.IGNORECASE))


def _figure(match: re.Match[str]) -> Figure | None:
    factor = Fraction(10) ** _power(match)
    if match["minus"]:
        factor = -factor
    digits = match["digits"]
    if digits is None:
        denominator = int(match["bottom"] or match["under"])
        if denominator == 0:
            return None
        whole = int(match["whole"] or match["units"] or 0)
        part = Fraction(int(match["top"] or match["over"]), denominator)
        return Figure(factor * (whole + part), *match.span())
    # No thousands follow a zero, so 0,125 has a decimal comma.
    has_decimal_comma = "," in digits and (not match["english"] or digits.startswith("0,"))
    value = _number(digits, "," if has_decimal_comma or match["dotted"] else ".")
    other = factor * _number(digits, ",") if _EITHER_WAY.fullmatch(digits) else None
    return Figure(factor * value, match.start(), match.end(), other)


def _number(digits: str, decimal_mark: str) -> Fraction:
    whole, _, decimals = digits.partition(decimal_mark)
    decimals = re.sub(r"\D", "", decimals)
    return Fraction(int(re.sub(r"\D", "", whole) + decimals), 10 ** len(decimals))


def _power(match: re.Match[str]) -> int:
    written = match["exponent"] or match["power"] or "0"
    power = int(written.translate(SUPERSCRIPTS).strip("^{}()"))
    if match["word"]:
        power += scale_of(match["word"])
    if match["sign"]:
        power += _SCALE_SIGNS[match["sign"]]
    return power
