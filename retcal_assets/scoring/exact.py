"""Scoring a stated answer that must be the expected one, apart from case, markup and a leading article."""

import re

from retcal_assets.scoring import lenient

_OPTION = re.compile(r"\(([A-Z])\)")


def score(reply: str, expected: str) -> tuple[str | None, float]:
    spellings = [expected, f"the {expected}", expected.removeprefix("The ").removeprefix("the ")]
    if option := _OPTION.fullmatch(expected):
        spellings.append(option[1])
    return max(
        (lenient.score(reply, spelling) for spelling in dict.fromkeys(spellings)), key=lambda found: found[1]
    )
