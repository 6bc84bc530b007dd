"""Scoring the number that a reply in plain words arrives at."""

import json
import re
from collections.abc import Container
from fractions import Fraction

from retcal_assets.scoring import lenient, wording
from retcal_assets.scoring.figures import Figure, as_figure, find_figures, plain_marks
from retcal_assets.scoring.prose import is_data

SPELLED = (  # noqa: SIM905
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen "
    "seventeen eighteen nineteen twenty"
).split()
_WORDS = re.compile(rf"(?<![\w-])(?a:{'|'.join(SPELLED)})(?![\w-])", re.IGNORECASE)
_LIST_MARK = re.compile(r"^[ *#]{0,6}(?:Step )?\d{1,2}[.):][ *]{1,3}(?=\S)", re.MULTILINE)
_STATED = re.compile(
    r"\\boxed\{|#### (?=[-$\d])"
    r"|\b(?:answer|output)(?: of [\w ]{1,30}?)?(?: is| w\w+ be|:)"
    rf"|{wording.ANSWER}[*_ ]{{0,4}}(?:{wording.COLON}|{wording.IS})"
    r"|\A(?=\W{0,3}-?\d[\d,]*\W{0,3}(?:\n|\Z))",
    re.IGNORECASE,
)
_OR = re.compile(rf"\W{{0,4}}{wording.OR}\W{{0,4}}", re.IGNORECASE)
_AND = re.compile(rf"[,;\u3001] ?|,? ?{wording.AND} ?", re.IGNORECASE)
# 2\pi, 2^3 and the range 2-3 are not 2. A power of "circ" is degrees.
_GOES_ON = re.compile(r" ?(?:\\sqrt|\\pi\b|[√π]|\^\{?-?\d)|[-\u2013]\d[\d.]{0,30}[ .*}$]{0,6}\Z")
# In "18 apples (9 + 9)." the sum only shows the working.
_CLOSING_WORKING = re.compile(
    r"(?<=\w) \([\d.,$ ]{1,30}(?:[-+*/x\u00d7\u00f7][\d.,$ ]{1,30}){1,8}\)[.*]{0,3}\Z"
)
_DECORATION = " .*`}$\u3002"


def score(reply: str, expected: str) -> tuple[str | None, float]:
    """The first number after the last "the answer is" or the like, and else the last number.

    Those that the task has `given` are passed over, since replies repeat them.
    """
    if expected.startswith("{"):
        task = json.loads(expected, parse_float=Fraction)
        wanted = task["value"]
        given = set(task.get("given", ()))
    else:
        # 2,5 may be meant as two numbers, which a reply then gives as "2, 5".
        if "," in expected and lenient.score(reply, expected)[1]:
            return expected, 1
        wanted = as_number(expected)
        given = set()
    text = plain_marks(_LIST_MARK.sub("", reply.strip()))
    found = None if is_data(text) else _arrived_at(text, given)
    if found is None:
        return None, 0
    if wanted is not None and found.with_decimal_comma == wanted and wording.may_use_decimal_comma(text):
        found = found._replace(value=wanted)
    return str(found), found.value == wanted


def as_number(answer: str) -> Fraction | None:
    figure = as_figure(answer)
    return figure.value if figure else None


def _arrived_at(text: str, given: Container[object]) -> Figure | None:
    line = _stated_line(text)
    on_line = _numbers(line, ())
    if on_line and ("=" in line or as_figure(line.strip(_DECORATION))):
        return on_line[-1]
    if _offers_several(line, on_line):
        return None
    stated = _numbers(line, given)
    if stated:
        return None if _GOES_ON.match(line, stated[0].end) else stated[0]
    anywhere = _numbers(_CLOSING_WORKING.sub("", text), given) or _numbers(text, given) or _numbers(text, ())
    return anywhere[-1] if anywhere else None


def _stated_line(text: str) -> str:
    markers = list(_STATED.finditer(text))
    if not markers:
        return ""
    return text[markers[-1].end() :].lstrip(" :\uff1a*`\n").partition("\n")[0]


def _offers_several(line: str, figures: list[Figure]) -> bool:
    """As "9 or 11" and "9 and 11" do, of which neither number is the answer."""
    if len(figures) < 2 or figures[0].value == figures[1].value:
        return False
    between = line[figures[0].end : figures[1].start]
    ends_there = not line[figures[-1].end :].strip(_DECORATION)
    return bool(_OR.fullmatch(between) or (ends_there and _AND.fullmatch(between)))


def _numbers(text: str, given: Container[object]) -> list[Figure]:
    """Those in digits or, without any, those in words."""
    written = [figure for figure in find_figures(text) if figure.value not in given]
    if written:
        return written
    spelled = [
        Figure(Fraction(SPELLED.index(word[0].lower())), *word.span()) for word in _WORDS.finditer(text)
    ]
    return [figure for figure in spelled if figure.value not in given]
