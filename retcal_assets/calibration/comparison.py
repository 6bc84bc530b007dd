"""One arm against another: the difference, where it lies, and how much of it is format alone."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from statistics import fmean
from typing import Any

from retcal_assets.config import GradingRule
from retcal_assets.errors import RetcalError
from retcal_assets.evaluation.evidence.pairing import Pairing, choose_screens, missing_notices, pair
from retcal_assets.evaluation.verdicts.history import History
from retcal_assets.names import counted, listing
from retcal_assets.stats.compare import compare
from retcal_assets.store.catalog import Catalog
from retcal_assets.store.schema import Row

_COUNTS = {"unparsed": "unparsed answers", "cap_contacts": "cap contacts", "empty_replies": "empty replies"}


def compare_arms(catalog: Catalog, arm: str, against: str | None, named: Sequence[str] = ()) -> Row:
    catalog.require_arms([arm])
    gated = _last_gate(catalog, arm, against)
    # An arm that was only checked may have had another parent than the study's.
    only_gated = gated and (catalog.gated_only(arm) or catalog.config.parent not in catalog.grid)
    control = catalog.require_parent(against or (gated[0] if gated and only_gated else None), "--against")
    if arm == control:
        raise RetcalError(f"{arm} would be compared with itself. Name another arm with --against.")
    screens, notices = choose_screens(catalog, control, [arm], named)
    pairing = pair(catalog, arm, control, screens)
    if not pairing.cells and not named and (gated := _last_gate(catalog, arm, control)):
        first, *_ = used = catalog.require_screens(gated[1])
        others = [screen.screen for screen in used if screen.kind != first.kind]
        notice = f"Other benchmarks of its gate are left out: {listing(others)}. Choose one with --screen."
        notices = [notice] if others else []
        pairing = pair(catalog, arm, control, [screen for screen in used if screen.kind == first.kind])
    if not pairing.cells:
        has = "; ".join(f"{name} has {listing(catalog.grid[name])}" for name in (arm, control))
        raise RetcalError(
            next(iter(pairing.refusals), None)
            or f"{arm} and {control} have no graded {'named' if named else 'calibration'} screen in common ({has}). "
            + (
                catalog.settings_notice()
                or "Run or import the missing cells, or choose screens with --screen."
            )
        )
    result = {"arm": arm, "against": control, **describe(pairing, catalog.config.grading.rule)}
    result["empty_replies"] = empty_counts(pairing)
    return {
        **result,
        "summary": summarize(result),
        "warnings": [*notices, *missing_notices(pairing.missing), *pairing.warnings()],
    }


def _last_gate(catalog: Catalog, arm: str, control: str | None) -> tuple[str, list[str]] | None:
    """The control and the screens of the arm's latest verdict."""
    history = History(catalog)
    for attempt in (each for each in reversed(history.attempts) if each.arm.name == arm):
        for name, against in history.results.get(attempt.attempt_id, {}).get("against", {}).items():
            screens = [screen for screen in against["screens"] if screen in catalog.screens]
            if control in (None, name) and name in catalog.grid and screens:
                return name, screens
    return None


def describe(pairing: Pairing, rule: GradingRule) -> Row:
    """The statistics of a pairing, and what informs without deciding."""
    screens = pairing.screens(rule)
    gradings = [(ours.grading, theirs.grading) for _, ours, theirs in pairing.cells]

    def both(field: str) -> Row | None:
        counts = [[getattr(grading, field, None) for grading in side] for side in zip(*gradings, strict=True)]
        if any(None in side for side in counts):
            return None
        return {"arm": sum(n or 0 for n in counts[0]), "against": sum(n or 0 for n in counts[1])}

    strict = fmean(screen.delta for screen in pairing.screens("strict"))
    lenient = None
    if all(grading and grading.lenient for sides in gradings for grading in sides):
        lenient = fmean(screen.delta for screen in pairing.screens("lenient"))
    return {
        **asdict(compare(screens)),
        "exact_test": all(each.whole for screen in screens for each in (screen.skills or {}).values()),
        "screen_size": round(fmean(screen.size for screen in screens)),
        "arm_correct": [screen.arm_correct for screen in screens],
        "against_correct": [screen.control_correct for screen in screens],
        "unparsed": both("unparsed"),
        "cap_contacts": both("cap_contacts"),
        "grading": rule,
        "strict_delta": strict,
        "lenient_delta": lenient,
        "format_delta": None if lenient is None else strict - lenient,
    }


def empty_counts(pairing: Pairing) -> Row | None:
    ours, theirs = pairing.empty_replies()
    return {"arm": len(ours), "against": len(theirs)} if pairing.replies else None


def summarize(result: Row) -> str:
    count = len(result["screens"])
    gap = (
        f"{result['arm']} scores {result['pooled_delta']:+.2f} of {result['screen_size']} tasks per screen "
        f"against {result['against']} over {counted(count, 'screen')}"
    )
    if result["low"] is None:
        return f"{gap}. There is no interval: {result['unavailable']['low']}."
    finding = (
        "within noise" if result["within_noise"] else f"a real {'loss' if result['high'] < 0 else 'gain'}"
    )
    alerts = f" It lost significantly on {listing(result['skill_alerts'])}." if result["skill_alerts"] else ""
    return f"{gap} (95% interval {result['low']:+.2f} to {result['high']:+.2f}): {finding}.{alerts}"


def side_notes(result: Mapping[str, Any]) -> list[str]:
    """Sentences on flips, format and cap contacts, for those that are known."""
    notes = []
    if result["lost"] is not None:
        test = "exact McNemar" if result.get("exact_test", True) else "on the scores,"
        notes.append(
            f"Tasks lost: {result['lost']}, gained: {result['gained']} ({test} p = {result['p_value']:.3g})."
        )
    if result["format_delta"] == 0:
        notes.append("Lenient grading gives the same delta.")
    elif result["format_delta"] is not None:
        notes.append(
            f"The delta is {result['strict_delta']:+.2f} under strict grading and {result['lenient_delta']:+.2f} "
            f"under lenient grading. The difference, {result['format_delta']:+.2f}, is format alone."
        )
    counts = [
        f"{label} went from {result[key]['against']} to {result[key]['arm']}"
        for key, label in _COUNTS.items()
        if result.get(key) and any(result[key].values())
    ]
    return [*notes, f"For information, {' and '.join(counts)}."] if counts else notes
