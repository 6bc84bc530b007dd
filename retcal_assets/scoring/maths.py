"""Scoring a mathematical answer through math-verify, which takes 0.5 for a half and 2√2 for √8."""

import re
from contextlib import suppress
from typing import Any

from retcal_assets.scoring import lenient, wording
from retcal_assets.scoring.figures import SCALE_WORD, SUPERSCRIPTS, find_figures, plain_marks, scale_of

_ANSWER_LINE = re.compile(
    rf"^[*# ]{{0,8}}(?:final |最终)?{wording.ANSWER}[* ]{{0,4}}{wording.COLON}[* \n]*+(\S.*)",
    re.MULTILINE | re.IGNORECASE,
)
_DELIMITED = re.compile(r"(?<!\\)\$|\\[(\[]|\\boxed")
_ROOT = re.compile(r"(?:√|(?<!\\)sqrt)\(?(\w+)\)?")
_COMMAND = re.compile(r"\\\w+\{[^{}]*\}")
_WORD = re.compile(r"(?<![\\\w{])(?!sqrt|cos|sin|tan|log|exp)[A-Za-z]{3,}|[\u0400-\u1cff\u3040-\ud7ff]")
_SCALE = re.compile(
    rf"(?<=[\d}}])(?P<close>\}}?\$?)(?:\\?[ ,]){{0,2}}"
    rf"(?:\\(?:text|mathrm)\{{ ?(?P<set>{SCALE_WORD})\b[^{{}}]{{0,40}}\}}"
    rf"|(?P<plain>{SCALE_WORD})\b)",
    re.IGNORECASE,
)
_E_NOTATION = re.compile(r"(?<![\w.])(\d{1,30}(?:\.\d{1,30})?)[eE]([-+]?\d{1,3})(?![\w.]\w|\w)")
# 2e-1 may as well be twice Euler's number, less one.
_MAYBE_EULER = re.compile(r"\d\d?e[-+]\d")
_JOINT = re.compile(r",? (?:and|or) |,? ?\\text\{ ?(?:and|or) ?\} ?|[和或\u3001]")
_PLAIN_NUMBER = r"-?\d{1,30}(?:[./]\d{1,30})?"
_CLOSING_LIST = re.compile(
    rf"(?<![\w.,/])(?:{_PLAIN_NUMBER}, ){{0,20}}{_PLAIN_NUMBER},? (?:and|or) {_PLAIN_NUMBER}(?=\W{{0,4}}\Z)"
)
_RAISED_POWER = re.compile(r" ?[x*\u00d7\u00b7] ?10(⁻?[⁰¹²³⁴-⁹]{1,3})")
# math-verify would take these for variables, which they may be if the expected answer has any.
_SI_UNIT = re.compile(r"(?<=[\d}]) (?:[ACJKNTVWΩ]|Hz|Pa|eV)\Z")
_VARIABLE = re.compile(r"(?<![\\A-Za-z])(?!e[-+]?\d)[A-Za-z]")
_DECIMALS = 6
_DIGITS = 15
_MOST_EXTRA_DIGITS = 10_000
_FLOAT_NOISE = 1e-13


def score(reply: str, expected: str) -> tuple[str | None, float]:
    plain_answer, plain_score = lenient.score(reply, expected)
    if plain_score:
        return plain_answer, plain_score
    reply = _with_powers(_with_plain_signs(reply))
    expected = _with_plain_signs(expected)
    stated = _stated(reply)
    if _has_several_amounts(expected) or _has_several_amounts(stated):
        return stated or plain_answer, _amounts(stated or reply) == _amounts(expected)
    if not _VARIABLE.search(expected):
        stated = _SI_UNIT.sub("", stated)
    found = _formula(stated) if stated else []
    found = found or _parsed(_spelled_out(reply))
    if not found:
        return None, 0
    without_leading_zeros = re.sub(r"^0+(?=\d+$)", "", expected)
    wanted = _formula(_with_powers(without_leading_zeros))
    return str(found[-1]), _equal(wanted, found)


def _stated(reply: str) -> str:
    """The answer on the last labelled line, or a list that ends the reply. Empty if a box outranks them."""
    lines = list(_ANSWER_LINE.finditer(reply))
    if lines and lines[-1].start() > reply.rfind("\\boxed"):
        claim, _ = lenient.split_remark(lines[-1][1])
        claim = claim.strip("*.\u3002 ")
        return claim.rpartition("=")[2].strip() if _has_several_amounts(claim) else claim
    closing = _CLOSING_LIST.search(reply[-1000:])
    return closing[0] if closing and "\\boxed" not in reply else ""


def _has_several_amounts(text: str) -> bool:
    """As "2 hours 30 minutes" has. It is no formula, and math-verify would read one number of it."""
    if _DELIMITED.search(text):
        return False
    return any(_is_prose(part) and len(_amounts(part)) > 1 for part in _JOINT.split(text))


def _amounts(text: str) -> list[Any]:
    return [figure.value for figure in find_figures(plain_marks(text))]


def _is_prose(text: str) -> bool:
    return bool(_WORD.search(_COMMAND.sub("", text)) and re.search(r"\d", text))


def _with_plain_signs(text: str) -> str:
    """math-verify reads one number of `9 & 11`, and no raised digits. In LaTeX, `&` parts a matrix."""
    if "\\" not in text:
        text = text.replace(" & ", " and ")
    return _RAISED_POWER.sub(lambda power: rf" \times 10^{{{power[1].translate(SUPERSCRIPTS)}}}", text)


def _with_powers(text: str) -> str:
    """With "3 million" as a product, since math-verify takes the word for a unit and drops it."""

    def power(scale: re.Match[str]) -> str:
        return rf" \times 10^{{{scale_of(scale['set'] or scale['plain'])}}}{scale['close']}"

    return _SCALE.sub(power, text)


def _spelled_out(reply: str) -> str:
    """Outside of LaTeX, math-verify would read `1.5e3` as 1.5, and `3 \\times 10^{6}` as one of its numbers."""
    if _DELIMITED.search(reply):
        return _with_times_ten(reply)
    text = plain_marks(reply)
    figures = find_figures(text)
    if figures and re.search(r"[^-\d.,/ $]", text[figures[-1].start : figures[-1].end]):
        return _boxed(str(figures[-1].value))
    return reply


def _formula(text: str) -> list[Any]:
    """The ways to read an answer that stands alone. It needs no dollar signs to be LaTeX."""
    if "\\boxed" in text:
        return _parsed(_spelled_out(text))
    parts = [part for part in _JOINT.split(text) if part.strip()]
    if len(parts) == 1 and _DELIMITED.search(text):
        return _parsed(_spelled_out(text))
    latex = ", ".join(map(_as_latex, parts))
    found = _parsed(_boxed(_with_times_ten(latex)))
    if _MAYBE_EULER.search(latex):
        with_euler = _MAYBE_EULER.sub(lambda number: number[0].replace("e", " e "), latex)
        found = _parsed(_boxed(with_euler)) + found
    return found


def _boxed(latex: str) -> str:
    return "\\boxed{" + latex + "}"


def _with_times_ten(text: str) -> str:
    """`1.5e3` in LaTeX."""
    return _E_NOTATION.sub(r"\1 \\times 10^{\2}", text)


def _as_latex(part: str) -> str:
    """Words around a number are no product of letters."""
    part = re.sub(r"(?<!\\)\$|\\[()\[\]]", "", part)
    if not _is_prose(part):
        return _ROOT.sub(r"\\sqrt{\1}", part).replace("π", "\\pi ")
    amounts = _amounts(part)
    if len(amounts) == 1 and not re.search(r"[√π%]|\\(?!times|\$)|sqrt|percent", part):
        text = plain_marks(part)
        (figure,) = find_figures(text)
        # A decimal stays one, since it may be rounded.
        written = text[figure.start : figure.end]
        return written if re.fullmatch(r"-?\d*\.\d+", written) else str(figure.value)
    bare = _WORD.sub("", part.replace("percent", "%"))
    return _ROOT.sub(r"\\sqrt{\1}", bare).replace("π", "\\pi ")


def _parsed(text: str) -> list[Any]:
    from math_verify import ExprExtractionConfig, LatexExtractionConfig, parse

    return list(parse(text, [LatexExtractionConfig(boxed_match_priority=0), ExprExtractionConfig()]))


def _equal(wanted: list[Any], found: list[Any]) -> bool:
    """math-verify compares a fixed number of decimals, so small values get as many more as they need."""
    from math_verify import verify

    extra = max(map(_leading_zeros, [*wanted, *found]))
    precision = {"float_rounding": _DECIMALS + extra, "numeric_precision": _DIGITS + extra}
    if verify(wanted, found, allow_set_relation_comp=True, **precision):
        return True
    return bool(wanted) and _differ_by_float_noise(wanted[0], found[0])


def _leading_zeros(expression: Any) -> int:
    """How many zeros beyond the first follow the decimal point, in the smallest number that it holds."""
    import sympy

    if isinstance(expression, sympy.MatrixBase):
        return max(map(_leading_zeros, expression), default=0)
    if not isinstance(expression, sympy.Basic):
        return 0
    if not expression.is_number:
        return max(map(_leading_zeros, expression.args), default=0)
    size = _approximate(expression)
    if size is None or size == 0 or abs(size) >= 0.01:
        return 0
    zeros = int(-sympy.log(abs(size)).evalf() / sympy.log(10).evalf())
    return min(zeros - 1, _MOST_EXTRA_DIGITS)


def _differ_by_float_noise(wanted: Any, found: Any) -> bool:
    """6.02 times a power of ten is not exact in binary."""
    import sympy

    pair = (wanted, found)
    if not all(isinstance(value, sympy.Expr) and value.is_number for value in pair):
        return False
    if not any(value.has(sympy.Float) and not value.is_Atom for value in pair):
        return False
    first, second = _approximate(wanted), _approximate(found)
    if first is None or second is None:
        return False
    return bool(abs(first - second) <= _FLOAT_NOISE * abs(first))


def _approximate(number: Any) -> Any:
    """None for what has no finite value, or takes too long to work out, as a tower of powers does."""
    from math_verify.errors import TimeoutException
    from math_verify.utils import timeout

    with suppress(Exception, TimeoutException):
        value = timeout(1)(number.evalf)(_DIGITS + 5)
        if abs(value).is_Float:
            return value
    return None
