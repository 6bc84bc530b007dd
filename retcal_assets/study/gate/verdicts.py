"""Judging an attempt on the cells that exist."""

from collections.abc import Collection, Sequence
from dataclasses import asdict, replace
from fractions import Fraction

from retcal_assets.errors import RetcalError
from retcal_assets.names import listing
from retcal_assets.stats.judgement import Judgement, judge, worst
from retcal_assets.stats.noise import noise_from_pairs
from retcal_assets.stats.pairs import PairedScreen
from retcal_assets.stats.planning import error_rates
from retcal_assets.store.catalog import Catalog
from retcal_assets.store.schema import Row
from retcal_assets.study.cells import Work, unfinished
from retcal_assets.study.comparison import describe, empty_counts
from retcal_assets.study.differences import Place
from retcal_assets.study.gate.attempts import Attempt, require_unchanged
from retcal_assets.study.gate.doubts import doubts
from retcal_assets.study.pairing import Pairing, identical_notice, pair


def next_look(catalog: Catalog, attempts: Sequence[Attempt]) -> Work:
    """The cells that these attempts need before they can be judged again. None, once they can be settled."""
    work: dict[str, set[str]] = {}
    for attempt in attempts:
        for control in attempt.controls:
            _, judgement = decide(catalog, attempt, control.name)
            if judgement.more:
                screens = attempt.screens[: judgement.used + judgement.more]
                for arm in (attempt.arm.name, control.name):
                    work.setdefault(arm, set()).update(unfinished(catalog, arm, screens))
    return {arm: sorted(screens) for arm, screens in sorted(work.items()) if screens}


def decide(catalog: Catalog, attempt: Attempt, control: str) -> tuple[Pairing, Judgement]:
    """The verdict against one control, and the cells that it rests on."""
    require_unchanged(catalog, attempt)
    arm, names = attempt.arm.name, attempt.screens
    if not attempt.retrospective:
        lacking = {*unfinished(catalog, arm, names), *unfinished(catalog, control, names)}
        names = names[: min(map(names.index, lacking), default=len(names))]
    pairing = pair(catalog, arm, control, [catalog.screens[name] for name in names])
    if pairing.refusals:
        raise RetcalError(pairing.refusals[0])
    judgement = _judge(attempt, pairing)
    if not attempt.retrospective:
        return replace(pairing, cells=pairing.cells[: judgement.used]), judgement
    reason = identical_notice(arm, control) if pairing.suspiciously_identical else None
    if not reason and (found := [doubt for doubt in doubts(pairing) if doubt.favours == judgement.verdict]):
        without = _judge(attempt, pairing, set().union(*(doubt.tasks for doubt in found)))
        if without.verdict != judgement.verdict:
            reason = (
                f"{'; and '.join(doubt.cause for doubt in found)}. The verdict would be {judgement.verdict} "
                f"with those tasks and {without.verdict} without them. Run the evaluation again."
            )
    return pairing, replace(
        judgement, verdict="undecided", reason=reason, tasks_needed=None
    ) if reason else judgement


def _judge(attempt: Attempt, pairing: Pairing, without: Collection[Place] = ()) -> Judgement:
    screens, rule = pairing.screens(attempt.grading, without), attempt.rule
    if screens:
        # The band is a share of a screen, so it shrinks where repeated or doubtful tasks are left out.
        kept = Fraction(sum(screen.size for screen in screens), attempt.size * len(screens))
        rule = replace(rule, band=rule.band * kept)
    return judge(rule, screens, stored=attempt.retrospective)


def verdict_now(catalog: Catalog, attempt: Attempt) -> str | None:
    """What today's rules and grades make of an attempt. None if it lacks cells."""
    judgements = [decide(catalog, attempt, control.name)[1] for control in attempt.controls]
    return None if any(one.more for one in judgements) else worst(one.verdict for one in judgements)


def settle(catalog: Catalog, attempt: Attempt) -> Row:
    """The result to record."""
    against, warnings, authenticated = {}, list[str](), True
    for control in attempt.controls:
        pairing, judgement = decide(catalog, attempt, control.name)
        if judgement.more:
            raise RetcalError(f"The gate of {attempt.arm.name} still lacks cells. Ask again to resume it.")
        against[control.name] = {
            **describe(pairing, attempt.grading),
            "empty_replies": empty_counts(pairing),
            # A rule that may stop early needs a wider interval than a plain comparison.
            **{key: getattr(judgement, key) for key in ("low", "high", "interval_method")},
            **{key: getattr(judgement, key) for key in ("verdict", "reason", "tasks_needed")},
            "within_noise": None if judgement.low is None else judgement.low <= 0 <= (judgement.high or 0),
            "error_rates": _error_rates(judgement, pairing.screens(attempt.grading), attempt.retrospective),
        }
        warnings += pairing.warnings()
        if pairing.may_repeat_unseen:
            warnings.append(
                "The screens have the same task ids and no prompts, and are taken to hold different tasks. If "
                "they repeat the same ones, this verdict counts each too often: import a prompt column too."
            )
        if pairing.authenticated and control.marks == attempt.arm.marks:
            warnings.append(
                f"{attempt.arm.name} has the same weights, dtype and quantization as {control.name}, so the two "
                "share their cells and cannot differ."
            )
        authenticated &= pairing.authenticated
    if lost := catalog.lake.accepted_losses():
        warnings.append(f"The study lost batch {listing(lost)}, so its record of attempts may be incomplete.")
    used = {name for result in against.values() for name in result["screens"]}
    return {
        "verdict": worst(result["verdict"] for result in against.values()),
        "screens": [name for name in attempt.screens if name in used or attempt.retrospective],
        "authenticated": authenticated,
        "against": against,
        "warnings": list(dict.fromkeys(warnings)),
    }


def _error_rates(judgement: Judgement, screens: Sequence[PairedScreen], stored: bool) -> Row | None:
    if judgement.interval_method == "student_t":
        # The verdict rests on the spread between screens, so its rates must too.
        screens = [replace(screen, skills=None) for screen in screens]
    noise = noise_from_pairs([screens])
    return asdict(error_rates(judgement.rule, noise, len(screens) if stored else None)) if noise else None


def voided(result: Row, cause: str) -> Row:
    """A pass as it stands once its screens are known not to count."""
    reason = f"This pass is void: {cause}. Gate on screens that the arm has not seen, as --redraw draws them."
    void = {"verdict": "undecided", "reason": reason}
    against = {name: outcome | void for name, outcome in result["against"].items()}
    return result | {"verdict": "undecided", "void": cause, "against": against}
