"""A verdict's figures, as rows of a table and as sentences: its checks, its deltas and its error rates."""

from collections.abc import Sequence

from retcal_assets.checks.result import CheckResult
from retcal_assets.evaluation.evidence.comparison import PairFigures
from retcal_assets.evaluation.verdicts.record import Outcome
from retcal_assets.evaluation.verdicts.verdict import Verdict
from retcal_assets.stats.planning import ErrorRates
from retcal_assets.stats.rules import ANYTIME
from retcal_assets.stats.tally import SKILL_FALSE_PASS

CHECK_HEADER = ("check", "verdict", "points", "95% interval")
SKILL_HEADER = ("skill", "tasks", "lost", "gained", "p", "adjusted p")


def check_rows(verdict: Verdict, every: bool = False) -> list[list[str]]:
    """The total or the benchmarks, and every check that does not pass, but for those that had too few tasks."""
    rows = []
    for check in verdict.checks:
        says_little = check.verdict == "pass" or (
            bool(verdict.fit) and check.advisory and check.verdict != "fail"
        )
        if says_little and not every and not check.is_total:
            continue
        name = check.label
        if len(verdict.against) > 1:
            name += f" against {check.against}"
        status = f"{check.verdict} (advisory)" if check.advisory else check.verdict
        rows.append([name, status, in_points(check.as_shown().points), interval_of(check.as_shown())])
    return rows


def in_points(points: float | None) -> str:
    return "" if points is None else f"{points:+.1f}"


def interval_in_points(low: float | None, high: float | None) -> str:
    return "" if low is None or high is None else f"{low:+.1f} to {high:+.1f}"


def interval_of(check: CheckResult) -> str:
    interval = interval_in_points(check.low, check.high)
    return interval if check.confidence == 95 else f"{interval} at {check.confidence}%"


def skill_rows(figures: PairFigures, *, flipped_only: bool = False) -> list[list[str]]:
    """The skills, greatest net loss first."""
    rows = []
    for name, skill in sorted(figures.skills.items(), key=lambda item: item[1].gained - item[1].lost):
        if skill.lost or skill.gained or not flipped_only:
            counts = [str(skill.tasks), str(skill.lost), str(skill.gained)]
            rows.append([name, *counts, f"{skill.p_value:.3f}", f"{skill.p_adjusted:.3f}"])
    return rows


def control_lines(outcome: Outcome, plain: bool = False) -> list[str]:
    """`plain` leaves out the figures by screen."""
    if len(outcome.benchmarks) > 1:
        reasons = [f"{name}: {part.reason}" for name, part in outcome.benchmarks.items()]
        return [*reasons, rate_line(outcome)]
    if outcome.pooled_delta is None:
        return [outcome.reason]
    if plain:
        return [outcome.reason, rate_line(outcome)]
    interval = "no interval"
    if outcome.low is not None:
        interval = f"95% interval {outcome.low:+.2f} to {outcome.high:+.2f}"
    deltas = " ".join(f"{delta:+.5g}" for delta in outcome.deltas)
    return [
        outcome.reason,
        f"Deltas {deltas} of {outcome.screen_size} tasks; mean {outcome.pooled_delta:+.2f}, {interval}.",
        *side_notes(outcome),
        rate_line(outcome),
    ]


def side_notes(figures: PairFigures) -> list[str]:
    """Sentences on flips, format and cut replies, for those that are known."""
    notes = []
    if figures.lost is not None:
        # Format 1 knew only right and wrong, and did not record that its test was exact.
        test = "on the scores," if figures.exact_test is False else "exact McNemar"
        notes.append(
            f"Tasks lost: {figures.lost}, gained: {figures.gained} ({test} p = {figures.p_value:.3g})."
        )
    if figures.format_delta == 0:
        notes.append("Lenient grading gives the same delta.")
    elif figures.format_delta is not None:
        notes.append(
            f"The delta is {figures.strict_delta:+.2f} under strict grading and {figures.lenient_delta:+.2f} "
            f"under lenient grading. The difference, {figures.format_delta:+.2f}, is format alone."
        )
    changes = []
    for label, counts in (
        ("unparsed answers", figures.unparsed),
        ("replies cut off", figures.cap_contacts),
        ("empty replies", figures.empty_replies),
    ):
        if counts and (counts.arm or counts.against):
            changes.append(f"{label} went from {counts.against} to {counts.arm}")
    if changes:
        notes.append(f"For information, {' and '.join(changes)}.")
    return notes


def rate_line(outcome: Outcome) -> str:
    rates = outcome.error_rates
    if not rates:
        if not outcome.screens:
            return "No error rate applies, since no task was answered."
        if outcome.pooled_delta is None:
            return "No score was compared, so there is no error rate for one."
        return "Error rates are unknown: one screen's totals do not show the noise."
    if rates.undecided_no_loss is None or rates.undecided_at_loss is None:
        return _bounds(rates, {part.tolerance for part in outcome.parts})
    if outcome.benchmarks or outcome.tolerance is not None:
        return _rates_of_a_policy(rates, {part.tolerance for part in outcome.parts})
    if min(rates.undecided_no_loss, rates.undecided_at_loss) > 0.95:
        return "On tasks like these the rule is nearly always undecided on a model that lost nothing or twice the band."
    line = (
        f"On tasks like these the rule fails a model that lost nothing {percent(rates.false_fail)} of the time, "
        f"and passes a loss of {rates.loss:.3g} tasks {percent(rates.missed_loss)} of the time."
    )
    undecided = max(rates.undecided_no_loss, rates.undecided_at_loss)
    if undecided >= 0.005:
        line += f" It is undecided up to {percent(undecided)} of the time."
    return line


def _bounds(rates: ErrorRates, tolerances: set[float | None]) -> str:
    if len(tolerances) > 1:
        missed = "one that just misses the limit of a whole score"
    else:
        (tolerance,) = tolerances
        missed = f"a loss of {tolerance:g} points" if tolerance else "one that gained nothing"
    return (
        f"How often such a check is wrong: it fails an unharmed model at most {percent(rates.false_fail)} of the "
        f"time, and passes {missed} at most {percent(rates.missed_loss)} of the time. A loss in one skill "
        f"of fresh tasks, at that skill's limit, passes at most {percent(SKILL_FALSE_PASS)} of the time."
    )


def _rates_of_a_policy(rates: ErrorRates, tolerances: set[float | None]) -> str:
    limits = []
    if tolerances != {None}:
        limits.append("its tolerance")
    if None in tolerances:
        limits.append("twice its band")
    why = " (it shows no gain)" if 0 in tolerances else ""
    return (
        f"On tasks like these, the built-in checks together fail a model that lost nothing "
        f"{percent(rates.false_fail)} of the time and leave it undecided "
        f"{percent(rates.undecided_no_loss or 0)}{why}. "
        f"A score that falls by {' or '.join(limits)} passes {percent(rates.missed_loss)} of the time."
    )


def family_lines(verdicts: Sequence[Verdict]) -> list[str]:
    """The chance of a wrong verdict among all gates against the same controls."""
    latest = max(verdicts, key=lambda verdict: verdict.gates_against_controls, default=None)
    if not latest or latest.gates_against_controls < 2 or latest.chance_any_wrong is None:
        return []
    if latest.policy or latest.protocol == ANYTIME:
        return []
    return [
        f"There are {latest.gates_against_controls} gates so far against these controls. If each arm had "
        "lost either nothing or twice the band, the rule would get at least one of them wrong at most "
        f"{percent(latest.chance_any_wrong)} of the time. That rates the rule, not these verdicts: "
        "an arm near the band is close to a coin toss."
    ]


def percent(chance: float) -> str:
    """A simulation cannot show that a chance is zero."""
    return "under 0.1%" if chance < 0.001 else f"{chance:.1%}"
