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
Fact = tuple[str, list[list[object]]]


def make(slot: Slot) -> Request:
    question, rules = slot.rng.choice(_facts(slot.level))
    return Request(slot.rng.choice(_OPENINGS) + question + slot.rng.choice(_CLOSINGS), "rules", rules)


@cache
def _facts(level: int) -> list[Fact]:
    import pycountry

    countries: dict[str, Any] = {country.alpha_2: country for country in pycountry.countries}
    plain = {code: one for code, one in countries.items() if re.fullmatch(r"[A-Za-z ]+", _name(one))}
    if level == 1:
        return _places(countries, _FAMILIAR)
    if level == 2:
        return _places(countries, _LARGE)
    if level == 3:
        return _places(countries, sorted(plain.keys() - {*_FAMILIAR, *_LARGE}))
    return [
        (
            f"What is the ISO 3166 numeric code of {_name(one)}?",
            [["mentions", [one.numeric, str(int(one.numeric))]]],
        )
        for _, one in sorted(plain.items())
    ]


def _places(countries: dict[str, Any], codes: list[str]) -> list[Fact]:
    """Regions whose name no other region has, and that does not give the country away."""
    import pycountry

    regions: list[Any] = sorted(pycountry.subdivisions, key=lambda region: region.code)
    uses = Counter(region.name for region in regions)
    names = {
        code: [_name(country), *filter(None, _ALSO_CALLED.get(code, "").split("|"))]
        for code, country in countries.items()
    }
    return [
        (f"Which country is the {region.type.lower()} of {region.name} in?", [["mentions", names[code]]])
        for region in regions
        if (code := region.country_code) in codes
        and uses[region.name] == 1
        and re.fullmatch(r"[A-Z][a-z]{3,}( [A-Z][a-z]+)?", region.name)
        and re.fullmatch(
            r"State|Province|Prefecture|Region|County|Department|.* (county|department)", region.type
        )
        and not any(name in region.name for name in names[code])
    ]


def _name(country: Any) -> str:
    return str(getattr(country, "common_name", country.name))
