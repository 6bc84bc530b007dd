"""The replies behind a verdict: lost tasks, and those that misbehave."""

from retcal_assets.errors import RetcalError
from retcal_assets.evaluation.evidence.pairing import choose_screens, pair
from retcal_assets.evaluation.evidence.replies import Exchange
from retcal_assets.evaluation.plans.plan import party
from retcal_assets.evaluation.plans.policy import TOTAL
from retcal_assets.evaluation.verdicts.history import History
from retcal_assets.names import listing
from retcal_assets.scoring import health
from retcal_assets.store.catalog import Catalog
from retcal_assets.store.schema import Row


def worse_replies(
    catalog: Catalog, arm: str, against: str | None, skill: str | None, check: str | None
) -> Row:
    """From the arm's latest gate, or else from the calibration. Skills take turns, so that a few show them all."""
    catalog.require_arms([arm, *filter(None, [against])])
    control, parts = _latest_gate(catalog, arm, against) or (
        catalog.require_parent(against, "--against"),
        {TOTAL: []},
    )
    parts, check = ({check: parts[check]}, TOTAL) if check in parts else (parts, check)
    pairings = [
        pair(catalog, arm, control, choose_screens(catalog, control, [arm], n)[0]) for n in parts.values()
    ]
    exchanges = [each for pairing in pairings for each in pairing.exchanges]
    if arm == control or not exchanges:
        raise RetcalError(
            f"There are no replies of {arm} beside those of {control}. Gate it, or import completions."
        )
    skills, checks = (
        sorted({each.ours.skill for each in exchanges}),
        [*health.CHECKS, health.LENGTH, *dict.fromkeys([TOTAL, *parts])],
    )
    skill, check = (check, None) if check in skills and check not in checks and not skill else (skill, check)
    for name, known, kind in ((skill, skills, "skill"), (check, checks, "check")):
        if name is not None and name not in known:
            raise RetcalError(f"There is no {kind} {name!r} to show. Choose from {listing(known, 30)}.")

    def is_worse(exchange: Exchange) -> bool:
        if check not in (None, TOTAL):
            return exchange.change(check) < 0
        misbehaves = not check and any(exchange.change(name) < 0 for name in health.CHECKS)
        return misbehaves or exchange.lost

    turns = dict.fromkeys(skills, 0)

    def turn(exchange: Exchange) -> int:
        turns[exchange.ours.skill] += 1
        return turns[exchange.ours.skill]

    found = [each for each in exchanges if skill in (None, each.ours.skill) and is_worse(each)]
    return {
        "arm": arm,
        "against": control,
        "screens": [screen.screen for pairing in pairings for screen, _, _ in pairing.cells],
        "tasks": len(exchanges),
        "replies": [each.to_json() for each in sorted(found, key=turn)],
    }


def _latest_gate(catalog: Catalog, arm: str, against: str | None) -> tuple[str, dict[str, list[str]]] | None:
    """Its control, and the screens of each benchmark."""
    history = History(catalog)
    for attempt in reversed(history.attempts):
        result, stored = history.results.get(attempt.attempt_id), attempt.screens * attempt.retrospective
        if result and attempt.arm.name == arm and attempt.arm.same_as(party(catalog, arm, stored)):
            used = catalog.screens.keys() & result["screens"]
            parts = {
                p.part: names for p in attempt.parts() if (names := sorted(used.intersection(p.screens)))
            }
            for control in attempt.controls:
                if against in (None, control.name) and control.name in catalog.grid and parts:
                    return control.name, parts
    return None
