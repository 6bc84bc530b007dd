"""The outcome against one control: its figures, and how often the rule errs at this pair's noise."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from math import prod
from statistics import fmean

from retcal_assets.checks.evidence import Evidence, Gap
from retcal_assets.checks.result import CheckResult, status_of
from retcal_assets.evaluation.evidence.comparison import PairFigures, describe, empty_counts
from retcal_assets.evaluation.evidence.method import sampling_of, subjects_of
from retcal_assets.evaluation.evidence.pairing import Pairing
from retcal_assets.evaluation.plans.plan import Plan
from retcal_assets.evaluation.verdicts.record import Outcome
from retcal_assets.stats.intervals import Interval
from retcal_assets.stats.judgement import Judgement
from retcal_assets.stats.looks import SHARE_FALSE_FAIL
from retcal_assets.stats.noise import noise_from_pairs
from retcal_assets.stats.planning import ErrorRates, error_rates, tolerance_rates
from retcal_assets.stats.rules import is_large_share
from retcal_assets.stats.verdict import Cause, worst

_MOST_GAPS_TOLD = 3
_OF_ANY_MEASURE = {"screens", "screen_size", "grading", "low", "high", "interval_method", "within_noise"}


def outcome_of(part: Plan, pairing: Pairing, evidence: Evidence, checks: Sequence[CheckResult]) -> Outcome:
    """On one suite or benchmark."""
    judgement = evidence.judgement
    if not judgement.is_final or not judgement.used:
        return _without_replies(part, judgement.total.reason)
    low, high, tolerance = judgement.low, judgement.high, judgement.rule.margin
    figures = describe(pairing, part.grading).model_copy(
        update={
            "empty_replies": empty_counts(pairing),
            # A rule that may stop early needs a wider interval than a plain comparison.
            "low": low,
            "high": high,
            "interval_method": judgement.interval_method,
            "within_noise": None if low is None or high is None else low <= 0 <= high,
        }
    )
    if part.measure != "score":
        deltas = [] if judgement.measured is None else [judgement.measured]
        figures = PairFigures(
            **figures.model_dump(include=_OF_ANY_MEASURE), pooled_delta=judgement.measured, deltas=deltas
        )
    gaps = _binding_gaps(evidence)
    added = [check for check in checks if check.blocks and (check.added_by or check.cause is Cause.SHIFTED)]
    reasons = [f"{check.name}: {check.reason}" for check in added]
    reasons += [_gap_reason(gap) for gap in gaps[:_MOST_GAPS_TOLD]] or [judgement.reason]
    rates = _rates(part, pairing, judgement)
    return Outcome(
        **dict(figures),
        # Beside broken files, lost skills only report. This benchmark fails by them all the same.
        verdict=status_of(checks) if gaps else worst([status_of(checks), judgement.verdict]),
        reason=" ".join(reasons),
        tasks_needed=None if gaps or added else judgement.tasks_needed,
        error_rates=rates,
        band=rates.loss if rates and tolerance is not None else float(part.rule.band),
        tolerance=tolerance,
        sampling=sampling_of(pairing),
        subjects=subjects_of(part, pairing),
        follow_ups=[screen.screen for screen in pairing.follow_ups(part.grading)],
        follow_up_tasks=part.follow_up_size * sum(judgement.follow_ups.values()) or None,
    )


def over_benchmarks(outcomes: Mapping[str, Outcome], advisory: Collection[str]) -> Outcome:
    """That of the benchmark which decides, with each one's beside it and the error rates of them all."""
    binding = {name: outcome for name, outcome in outcomes.items() if name not in advisory}
    verdict = worst(outcome.verdict for outcome in binding.values())
    deciding = [name for name, outcome in binding.items() if outcome.verdict == verdict]
    name = min(deciding, key=lambda name: (binding[name].pooled_delta is None, binding[name].share))
    return binding[name].model_copy(
        update={
            "reason": f"{name}: {binding[name].reason}",
            "error_rates": _joint_rates(binding[name], binding.values()),
            "benchmark": name,
            "benchmarks": dict(outcomes),
        }
    )


def with_file_checks(outcome: Outcome, checks: Sequence[CheckResult]) -> Outcome:
    for check in checks:
        if check.blocks and worst([check.verdict, outcome.verdict]) == check.verdict:
            reason = f"{check.reason} {outcome.reason}"
            outcome = outcome.model_copy(
                update={"verdict": check.verdict, "reason": reason, "tasks_needed": None}
            )
    return outcome


def _binding_gaps(evidence: Evidence) -> list[Gap]:
    if evidence.judgement.verdict == "fail":
        return [gap for gap in evidence.gaps if gap.undoes_a_fail]
    return [gap for gap in evidence.gaps if gap.skill not in evidence.advisory]


def _gap_reason(gap: Gap) -> str:
    return f"{gap.skill}: {gap.reason}" if gap.skill else gap.reason


def _joint_rates(deciding: Outcome, outcomes: Collection[Outcome]) -> ErrorRates | None:
    """Any benchmark can stop a harmless arm, while a loss on one passes only if that one errs."""
    rates = [outcome.error_rates for outcome in outcomes if outcome.error_rates]
    scored = [outcome for outcome in outcomes if outcome.pooled_delta is not None]
    if not deciding.error_rates or len(rates) < len(scored):
        return None
    # Fresh tasks have bounds, which say nothing of how often the rule is undecided.
    if any(rate.undecided_no_loss is None for rate in rates):
        return replace(
            deciding.error_rates,
            false_fail=min(1.0, sum(rate.false_fail for rate in rates)),
            missed_loss=max(rate.missed_loss for rate in rates),
            undecided_no_loss=None,
            undecided_at_loss=None,
        )
    return replace(
        deciding.error_rates,
        false_fail=min(1.0, sum(rate.false_fail for rate in rates)),
        undecided_no_loss=1 - prod(1 - (rate.undecided_no_loss or 0) for rate in rates),
        missed_loss=max(rate.missed_loss for rate in rates),
    )


def _rates(part: Plan, pairing: Pairing, judgement: Judgement) -> ErrorRates | None:
    rule = judgement.rule
    screens = pairing.screens(part.grading)
    health = bool(pairing.exchanges)
    if judgement.interval_method == "student_t":
        # The verdict rests on the spread between screens, so its rates must too.
        screens = [replace(screen, skills=None) for screen in screens]
    if rule.margin is not None and judgement.low is not None and judgement.high is not None:
        size = fmean(screen.size for screen in screens)
        interval = Interval(judgement.low, judgement.high, "")
        return tolerance_rates(rule, interval, size, len(screens), part.retrospective, health)
    noise = noise_from_pairs([screens]) if part.measure == "score" else None
    if not noise:
        return None
    rates = error_rates(rule, noise, len(screens) if part.retrospective else None, health)
    # Where the control scores little, a fifth of that is less than the band, and is another way to fail.
    level = fmean(screen.control_correct for screen in screens)
    if rule.guards_share and is_large_share(float(rule.band), level):
        return replace(rates, false_fail=rates.false_fail + SHARE_FALSE_FAIL / (rule.benchmarks or 1))
    return rates


def _without_replies(part: Plan, reason: str) -> Outcome:
    return Outcome(
        screen_size=part.size,
        grading=part.grading,
        verdict="undecided",
        reason=reason,
        tolerance=part.rule.margin,
        subjects=[],
        unavailable={"pooled_delta": reason},
    )
