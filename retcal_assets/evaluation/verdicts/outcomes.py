"""The figures of a verdict against one control: the comparison, and how often the rule errs at its noise."""

from collections.abc import Collection, Mapping
from dataclasses import asdict, fields, replace
from math import prod
from statistics import fmean

from retcal_assets.calibration.comparison import describe, empty_counts
from retcal_assets.evaluation.decide import Decision
from retcal_assets.evaluation.evidence.method import sampling_of, subjects_of
from retcal_assets.evaluation.plans.plan import Attempt
from retcal_assets.stats.compare import Comparison
from retcal_assets.stats.intervals import Interval
from retcal_assets.stats.looks import SHARE_FALSE_FAIL
from retcal_assets.stats.noise import noise_from_pairs
from retcal_assets.stats.planning import ErrorRates, error_rates, tolerance_rates
from retcal_assets.stats.rules import is_large_share
from retcal_assets.stats.verdict import worst
from retcal_assets.store.schema import Row


def outcome_of(part: Attempt, decision: Decision) -> Row:
    pairing, judgement = decision.pairing, decision.judgement
    if judgement.more:
        return _unrun(part, judgement.total.reason)
    rates = _rates(part, decision)
    tolerance = judgement.rule.tolerance
    return {
        **describe(pairing, part.grading),
        "empty_replies": empty_counts(pairing),
        # A rule that may stop early needs a wider interval than a plain comparison.
        "low": judgement.low,
        "high": judgement.high,
        "interval_method": judgement.interval_method,
        "within_noise": None if judgement.low is None else judgement.low <= 0 <= (judgement.high or 0),
        "verdict": decision.verdict,
        "reason": decision.reason,
        "tasks_needed": decision.tasks_needed,
        "error_rates": rates and asdict(rates),
        "band": rates.loss if rates and tolerance is not None else float(part.rule.band),
        "tolerance": tolerance,
        "sampling": sampling_of(pairing),
        "subjects": subjects_of(part, pairing),
    }


def together(outcomes: Mapping[str, Row], advisory: Collection[str]) -> Row:
    """That of the benchmark which decides, with each one's beside it and the error rates of them all."""
    binding = {name: outcome for name, outcome in outcomes.items() if name not in advisory}
    verdict = worst(outcome["verdict"] for outcome in binding.values())
    name = min(
        (name for name, outcome in binding.items() if outcome["verdict"] == verdict),
        key=lambda name: binding[name]["pooled_delta"] / binding[name]["screen_size"],
    )
    rates = [outcome["error_rates"] for outcome in binding.values()]
    joint = None
    if None not in rates:
        # Any benchmark can stop a harmless arm, while a loss on one passes only if that one errs.
        joint = binding[name]["error_rates"] | {
            "false_fail": min(1.0, sum(rate["false_fail"] for rate in rates)),
            "undecided_no_loss": 1 - prod(1 - rate["undecided_no_loss"] for rate in rates),
            "missed_loss": max(rate["missed_loss"] for rate in rates),
        }
    reason = f"{name}: {binding[name]['reason']}"
    return binding[name] | {"reason": reason, "error_rates": joint, "benchmark": name, "benchmarks": outcomes}


def _rates(part: Attempt, decision: Decision) -> ErrorRates | None:
    judgement, rule = decision.judgement, decision.judgement.rule
    screens = decision.pairing.screens(part.grading)
    health = bool(decision.pairing.exchanges)
    if judgement.interval_method == "student_t":
        # The verdict rests on the spread between screens, so its rates must too.
        screens = [replace(screen, skills=None) for screen in screens]
    if rule.tolerance is not None and judgement.low is not None and judgement.high is not None:
        size = fmean(screen.size for screen in screens)
        interval = Interval(judgement.low, judgement.high, "")
        return tolerance_rates(rule, interval, size, len(screens), part.retrospective, health)
    noise = noise_from_pairs([screens])
    if not noise:
        return None
    rates = error_rates(rule, noise, len(screens) if part.retrospective else None, health)
    # Where the control scores little, a fifth of that is less than the band, and is another way to fail.
    if rule.guards_share and is_large_share(
        float(rule.band), fmean(each.control_correct for each in screens)
    ):
        return replace(rates, false_fail=rates.false_fail + SHARE_FALSE_FAIL / (rule.benchmarks or 1))
    return rates


def _unrun(part: Attempt, reason: str) -> Row:
    """The keys of an outcome, for an arm that gave no reply."""
    unknown = [field.name for field in fields(Comparison)]
    unknown += ["unparsed", "cap_contacts", "empty_replies", "strict_delta", "lenient_delta", "format_delta"]
    unknown += ["exact_test", "tasks_needed", "error_rates", "sampling"]
    empty = ("screens", "deltas", "skill_alerts", "arm_correct", "against_correct", "subjects")
    return {
        **dict.fromkeys(unknown),
        **{key: [] for key in empty},
        "skills": {},
        "unavailable": {"pooled_delta": reason},
        "screen_size": part.size,
        "grading": part.grading,
        "verdict": "undecided",
        "reason": reason,
    }
