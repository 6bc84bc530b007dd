"""Scoring a stated answer that must be the expected one, apart from case, markup and a leading article."""

import re

from retcal_assets.scoring import lenient

_OPTION = re.compile(r"\(([A-Z])\)")


def score(reply: str, expected: str) -> tuple[str | None, float]:
    spellings = [expected, f"the {expected}", expected.removeprefix("The ").removeprefix("the ")]
    option = _OPTION.fullmatch(expected)
    if option:
        spellings.append(option[1])
    results = [lenient.score(reply, spelling) for spelling in dict.fromkeys(spellings)]
    return max(results, key=lambda result: result[1])
