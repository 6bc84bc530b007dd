"""Scoring a mathematical answer through math-verify, which takes 0.5 for a half and 2√2 for √8."""

import re
from typing import Any

from retcal_assets.scoring import lenient

_ANSWER_LINE = re.compile(r"^[*# ]*(?i:(?:final )?answer)[* ]*:[* \n]*(\S.*)", re.MULTILINE)
_DELIMITED = re.compile(r"\$|\\[(\[]|\\boxed")
_ROOT = re.compile(r"(?:√|(?<!\\)sqrt)\(?(\w+)\)?")


def score(reply: str, expected: str) -> tuple[str | None, float]:
    from math_verify import verify

    if (plain := lenient.score(reply, expected))[1]:
        return plain
    lines = list(_ANSWER_LINE.finditer(reply))
    stated = lines[-1] if lines and lines[-1].start() > reply.rfind("\\boxed") else None
    found = (stated and _formula(stated[1].strip("*. "))) or _parsed(reply)
    wanted = _formula(re.sub(r"^0+(?=\d+$)", "", expected))
    return (str(found[-1]), verify(wanted, found, allow_set_relation_comp=True)) if found else (None, 0)


def _formula(text: str) -> list[Any]:
    """An answer that stands alone needs no dollar signs to be LaTeX, but words around a number are no product."""
    is_prose = re.search(
        r"(?<![\\\w{])(?!sqrt|cos|sin|tan|log)[A-Za-z]{3,}", re.sub(r"\\\w+\{[^{}]*\}", "", text)
    )
    if _DELIMITED.search(text.replace("\\$", "")) or (is_prose and re.search(r"\d", text)):
        return _parsed(text)
    return _parsed("\\boxed{" + _ROOT.sub(r"\\sqrt{\1}", text).replace("π", "\\pi ") + "}")


def _parsed(text: str) -> list[Any]:
    from math_verify import ExprExtractionConfig, LatexExtractionConfig, parse

    return list(parse(text, [LatexExtractionConfig(boxed_match_priority=0), ExprExtractionConfig()]))
