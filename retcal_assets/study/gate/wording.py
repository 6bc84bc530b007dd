"""Gate results in words, for a terminal, a pull request and the report."""

from collections.abc import Mapping, Sequence
from typing import Any

from retcal_assets.names import listing
from retcal_assets.stats.judgement import worst
from retcal_assets.study.comparison import side_notes
from retcal_assets.study.gate.checks import label
from retcal_assets.study.gate.policy import describe

Result = Mapping[str, Any]
_QUOTED = 200
CHECK_HEADER = ("check", "verdict", "points", "95% interval")
SKILL_HEADER = ("skill", "tasks", "lost", "gained", "p", "Holm p")


def overall(results: Sequence[Result]) -> str:
    return worst(result["verdict"] for result in results)


def tally(results: Sequence[Result]) -> str:
    groups = {
        verdict: [r["arm"] for r in results if r["verdict"] == verdict]
        for verdict in ("fail", "undecided", "pass")
    }
    return " ".join(
        f"{verdict.capitalize()}: {listing(arms, 10)}." for verdict, arms in groups.items() if arms
    )


def standing(result: Result) -> str:
    """What must be said wherever a verdict is, since a later attempt is no first one."""
    earlier = result["earlier_verdicts"]
    if result["confirms"]:
        return " (the confirmation)"
    return f" (attempt {result['attempt']}, after {', '.join(earlier)})" if earlier else ""


def headline(result: Result) -> str:
    count = len(result["screens"])
    kind = "stored" if result["retrospective"] else "fresh"
    marks = ["retrospective"] * result["retrospective"] + ["unauthenticated"] * (not result["authenticated"])
    marks += ["void"] * bool(result["void"])
    screens = f"{count} {kind} screen{'s' * (count != 1)}"
    return ", ".join([rule_text(result), screens, f"attempt {result['attempt']}", *marks])


def rule_text(attempt: Result) -> str:
    return describe(attempt["policy"]) or attempt["protocol"] + (
        f", band {attempt['band']:.4g}" if len(attempt["benchmarks"]) < 2 else ", a band for each benchmark"
    )


def explanation_lines(result: Result) -> list[str]:
    """What broke and why, an example, and the next step. The example's replies are indented."""
    if not (told := result["explanation"]):
        return [against["reason"] for against in result["against"].values()]
    lines = list(told["lines"])
    if example := told["example"]:
        prompt = " ".join(example["prompt"].split())
        lines.append(f'For example, asked "{"..." * (len(prompt) > _QUOTED)}{prompt[-_QUOTED:]}"')
        for name, side in ((told["against"], "against"), (result["arm"], "arm")):
            reply = example[side]["reply"]
            lines.append(f' {name}: "{reply[:_QUOTED]}{"..." * (len(reply) > _QUOTED)}"')
    return [*lines, *floor_lines(result), f"Next: {told['next']}"]


def floor_lines(result: Result) -> list[str]:
    lines = []
    for floor in result["floors"]:
        against = result["against"][floor["against"]]
        parts = against.get("benchmarks", {"": against}).values()
        lost, gained = (
            sum(s[key] for part in parts for s in part["skills"].values()) for key in ("lost", "gained")
        )
        way = "in another batch order" if floor["way"] == "order" else f"on {floor['way']}"
        lines.append(
            f"Flips: {result['arm']} lost {lost} tasks and gained {gained}. The floor: {floor['against']} itself, "
            f"{way}, lost {floor['lost']} and gained {floor['gained']} of {floor['tasks']}."
        )
    return lines


def check_rows(result: Result, every: bool = False) -> list[list[str]]:
    """The total or the benchmarks, and every check that does not pass."""
    return [
        [
            label(check) + f" against {check['against']}" * (len(result["against"]) > 1),
            check["verdict"] + " (advisory)" * check["advisory"],
            "" if check["points"] is None else f"{check['points']:+.1f}",
            "" if check["low"] is None else f"{check['low']:+.1f} to {check['high']:+.1f}",
        ]
        for check in result["checks"]
        if every or check["kind"] in ("total", "benchmark") or check["verdict"] != "pass"
    ]


def control_lines(against: Result) -> list[str]:
    if not against["screens"]:
        return [against["reason"]]
    if len(benchmarks := against.get("benchmarks", {})) > 1:
        return [*(f"{name}: {each['reason']}" for name, each in benchmarks.items()), *rate_lines(against)]
    interval = "no interval"
    if against["low"] is not None:
        interval = f"95% interval {against['low']:+.2f} to {against['high']:+.2f}"
    return [
        against["reason"],
        f"Deltas {' '.join(f'{delta:+.5g}' for delta in against['deltas'])} of {against['screen_size']} tasks; "
        f"mean {against['pooled_delta']:+.2f}, {interval}.",
        *side_notes(against),
        *rate_lines(against),
    ]


def rate_lines(against: Result) -> list[str]:
    if not (rates := against["error_rates"]):
        return ["Error rates are unknown: one screen's totals do not show the noise."]
    if against.get("benchmarks") or against.get("tolerance") is not None:
        tolerances = {each["tolerance"] for each in against.get("benchmarks", {"": against}).values()}
        limits = ["its tolerance"] * (tolerances != {None}) + ["twice its band"] * (None in tolerances)
        return [
            f"At this pair's noise, all checks together fail a harmless arm {percent(rates['false_fail'])} of the "
            f"time and leave it undecided {percent(rates['undecided_no_loss'])}"
            + " (it shows no gain)" * (0 in tolerances)
            + f". A score that falls by {' or '.join(limits)} passes {percent(rates['missed_loss'])} of the time."
        ]
    undecided = max(rates["undecided_no_loss"], rates["undecided_at_loss"])
    if min(rates["undecided_no_loss"], rates["undecided_at_loss"]) > 0.95:
        return [
            "At this pair's noise the rule is nearly always undecided on an arm that lost nothing or twice the band.",
        ]
    return [
        f"At this pair's noise the rule fails a harmless arm {percent(rates['false_fail'])} of the time, and passes "
        f"a loss of {rates['loss']:.3g} tasks {percent(rates['missed_loss'])} of the time"
        + (f". It is undecided up to {percent(undecided)} of the time." if undecided >= 0.005 else "."),
    ]


def skill_rows(comparison: Result, *, flipped_only: bool = False) -> list[list[str]]:
    """The skills, greatest net loss first."""
    ranked = sorted(comparison["skills"].items(), key=lambda item: item[1]["gained"] - item[1]["lost"])
    return [
        [
            name,
            *(str(skill[key]) for key in ("tasks", "lost", "gained")),
            f"{skill['p_value']:.3f}",
            f"{skill['p_adjusted']:.3f}",
        ]
        for name, skill in ranked
        if skill["lost"] or skill["gained"] or not flipped_only
    ]


def attempt_lines(result: Result) -> list[str]:
    return [
        f"Also on record: attempt {other['attempt']}{', a confirmation,' * bool(other['confirms'])} as "
        f"{other['arm']} against {', '.join(other['against'])}, "
        f"{'a void pass' if other['void'] else other['verdict']} (on {_subject(other)}, "
        f"{rule_text(other)}, {other['grading']} grading, {other['started_at'][:10]})."
        for other in result["other_attempts"]
    ]


def _subject(attempt: Result) -> str:
    if attempt["retrospective"]:
        return f"screen {listing(attempt['screens'], 4)}"
    return f"fresh screens of {attempt['suite']}"


def family_lines(results: Sequence[Result]) -> list[str]:
    for result in sorted(results, key=lambda result: -result["gates_against_controls"])[:1]:
        if (
            result["gates_against_controls"] > 1
            and not describe(result["policy"])
            and result["chance_any_wrong"] is not None
        ):
            return [
                f"There are {result['gates_against_controls']} gates so far against these controls. If each arm had "
                "lost either nothing or twice the band, the rule would get at least one of them wrong at most "
                f"{percent(result['chance_any_wrong'])} of the time. That rates the rule, not these verdicts: "
                "an arm near the band is close to a coin toss."
            ]
    return []


def percent(chance: float) -> str:
    """A simulation cannot show that a chance is zero."""
    return "under 0.1%" if chance < 0.001 else f"{chance:.1%}"
