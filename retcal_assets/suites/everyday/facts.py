"""Facts about the world, from the ISO lists of Debian's iso-codes (LGPL 2.1), which pycountry ships."""

import re
from collections import Counter
from functools import cache
from typing import Any

from retcal_assets.suites.everyday.slot import Request, Slot

LEVELS = 4
_FAMILIAR = ["US", "CA", "AU", "JP", "IN", "BR", "MX"]
_LARGE = ["AR", "CL", "CO", "ES", "FR", "GB", "ID", "IT", "KE", "NG", "NZ", "PE", "PH", "SE", "TH", "ZA"]
# fmt: off
_ALSO_CALLED = {
    "US": "USA|U.S|US|America|American", "GB": "UK|U.K|Britain|British|England|Scotland|Wales|Northern Ireland",
    "CA": "Canadian", "AU": "Australian", "JP": "Japanese", "IN": "Indian", "BR": "Brazilian|Brasil",
    "MX": "Mexican|México", "AR": "Argentine", "CL": "Chilean", "CO": "Colombian", "FR": "French",
    "ID": "Indonesian", "IT": "Italian", "KE": "Kenyan", "NG": "Nigerian", "PE": "Peruvian", "PH": "Philippine",
    "SE": "Swedish", "TH": "Thai", "ZA": "South African",
}
# fmt: on
_OPENINGS = ["", "Quick question: ", "I forget. ", "Help me with a quiz. ", "For my crossword: ", "Hi! "]
_CLOSINGS = ["", " Thanks.", " Keep it short.", " One sentence is enough.", " Just the answer, please."]
_PLAIN_NAME = re.compile(r"[A-Z][a-z]{3,}( [A-Z][a-z]+)?")
_PLAIN_TYPE = re.compile(r"State|Province|Prefecture|Region|County|Department|.* (county|department)")
Fact = tuple[str, list[list[object]]]
"""A question, and the rules that its answer must meet."""


def make(slot: Slot) -> Request:
    question, rules = slot.rng.choice(_facts(slot.level))
    return Request(slot.rng.choice(_OPENINGS) + question + slot.rng.choice(_CLOSINGS), "rules", rules)


@cache
def _facts(level: int) -> list[Fact]:
    import pycountry

    countries: dict[str, Any] = {country.alpha_2: country for country in pycountry.countries}
    plainly_named = sorted(code for code in countries if re.fullmatch(r"[A-Za-z ]+", _name(countries[code])))
    if level == 1:
        return _places(countries, _FAMILIAR)
    if level == 2:
        return _places(countries, _LARGE)
    if level == 3:
        return _places(countries, [code for code in plainly_named if code not in _FAMILIAR + _LARGE])
    return [_numeric_code(countries[code]) for code in plainly_named]


def _numeric_code(country: Any) -> Fact:
    spellings = [country.numeric, str(int(country.numeric))]
    return f"What is the ISO 3166 numeric code of {_name(country)}?", [["mentions", spellings]]


def _places(countries: dict[str, Any], codes: list[str]) -> list[Fact]:
    """Regions whose name no other region has, and that does not give the country away."""
    import pycountry

    regions: list[Any] = sorted(pycountry.subdivisions, key=lambda region: region.code)
    uses = Counter(region.name for region in regions)
    facts: list[Fact] = []
    for region in regions:
        code = region.country_code
        if code not in codes or uses[region.name] > 1:
            continue
        if not _PLAIN_NAME.fullmatch(region.name) or not _PLAIN_TYPE.fullmatch(region.type):
            continue
        names = [_name(countries[code])]
        if code in _ALSO_CALLED:
            names += _ALSO_CALLED[code].split("|")
        if not any(name in region.name for name in names):
            question = f"Which country is the {region.type.lower()} of {region.name} in?"
            facts.append((question, [["mentions", names]]))
    return facts


def _name(country: Any) -> str:
    return str(getattr(country, "common_name", country.name))
