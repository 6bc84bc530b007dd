"""A gate's checks as intervals on one scale, each against its limit."""

import math
from dataclasses import dataclass

from retcal_assets.evaluation.verdicts.checks import label
from retcal_assets.stats.health import LEAST_RISE
from retcal_assets.store.schema import Row

_MOST_PASSING = 30
_KINDS = ("total", "benchmark", "packaging", "weights", "health", "skill")


@dataclass(frozen=True)
class Bar:
    name: str
    kind: str
    verdict: str
    advisory: bool
    figures: str
    limit: str
    places: dict[str, float]
    """Of `low`, `high`, `points` and `limit`, where they are known, in percent from the left. Zero is at 50."""


def bars(result: Row) -> tuple[list[Bar], int]:
    """Also how many that pass are left out. Worse is always to the left, so health is drawn reversed."""
    ranked = sorted(
        result["checks"],
        key=lambda c: (_KINDS.index(c["kind"]) > 1, c["verdict"] == "pass", _KINDS.index(c["kind"])),
    )
    quiet = [check for check in ranked if check["verdict"] == "pass" and check["kind"] in ("skill", "health")]
    shown = ranked[: len(ranked) - len(quiet[_MOST_PASSING:])]
    values = [
        {key: check[key] for key in ("low", "high", "points")} | {"limit": _limit(result, check)[0]}
        for check in shown
    ]
    reach = math.ceil(max([1.0, *(abs(each or 0) for own in values for each in own.values())]))
    found = []
    for check, own in zip(shown, values, strict=True):
        scale = (-48 if check["kind"] == "health" else 48) / reach
        places = {key: round(50 + scale * value, 1) for key, value in own.items() if value is not None}
        if "low" in places:
            places["low"], places["high"] = sorted((places["low"], places["high"]))
        figures = "" if check["points"] is None else f"{check['points']:+.1f}"
        figures += "" if check["low"] is None else f" ({check['low']:+.1f} to {check['high']:+.1f})"
        name = label(check)
        if len(result["against"]) > 1:
            name += f" against {check['against']}"
        found.append(
            Bar(
                name,
                check["kind"],
                check["verdict"],
                check["advisory"],
                figures,
                _limit(result, check)[1],
                places,
            )
        )
    return found, len(ranked) - len(shown)


def _limit(result: Row, check: Row) -> tuple[float | None, str]:
    if check["kind"] == "health":
        return LEAST_RISE, f"a rise of {LEAST_RISE}, or a tripling"
    if check["kind"] not in ("total", "benchmark"):
        return None, "a significant loss" if check["kind"] == "skill" else ""
    against = result["against"][check["against"]]
    against = against.get("benchmarks", {}).get(check["name"], against)
    if (tolerance := against.get("tolerance")) is not None:
        return -tolerance, f"tolerance {tolerance:g}" if tolerance else "must gain"
    points = 100 * against.get("band", result["band"]) / against["screen_size"]
    return -points, f"band {points:.1f}"
