"""Gate results in words, for a terminal, a pull request and the report."""

from collections.abc import Mapping, Sequence
from typing import Any

from retcal_assets.calibration.comparison import side_notes
from retcal_assets.evaluation.plans.policy import describe
from retcal_assets.evaluation.verdicts.checks import label
from retcal_assets.names import counted, listing
from retcal_assets.stats.verdict import worst

Result = Mapping[str, Any]
_QUOTED = 200
CHECK_HEADER = ("check", "verdict", "points", "95% interval")
SKILL_HEADER = ("skill", "tasks", "lost", "gained", "p", "Holm p")


def overall(results: Sequence[Result]) -> str:
    return worst(result["verdict"] for result in results)


def tally(results: Sequence[Result]) -> str:
    """By each model's standing."""
    groups: dict[str, list[str]] = {"fail": [], "undecided": [], "pass": []}
    for result in results:
        groups[result["standing"]["verdict"]].append(result["arm"])
    return " ".join(
        f"{verdict.capitalize()}: {listing(arms, 10)}." for verdict, arms in groups.items() if arms
    )


def which_attempt(result: Result) -> str:
    """What must be said wherever a verdict is, since a later attempt is no first one."""
    earlier = result["earlier_verdicts"]
    if result["confirms"]:
        return " (the confirmation)"
    return f" (attempt {result['attempt']}, after {', '.join(earlier)})" if earlier else ""


def verdict_text(result: Result, emphasis: str = "") -> str:
    """The model's standing comes first, where that is worse than this verdict."""
    own, standing = result["verdict"].upper(), result["standing"]["verdict"].upper()
    if standing == own:
        return f"{emphasis}{own}{emphasis}"
    return f"{emphasis}{standing}{emphasis} still stands, though this check alone gives {own}"


def standing_lines(result: Result) -> list[str]:
    return [standing_line(other) for other in result["standing"]["attempts"]]


def standing_line(other: Result) -> str:
    return (
        f"An earlier verdict stands: {other['verdict'].upper()} against {', '.join(other['against'])} on "
        f"{_subject(other)} ({other['started_at'][:10]}). {other['reason']}"
    )


def method_lines(result: Result) -> list[str]:
    """Nothing for an arm that gave no reply, or for a verdict of a release that did not record it."""
    by_scorer: dict[str, list[str]] = {}
    for suite, scorer in result["scorers"].items():
        by_scorer.setdefault(scorer, []).append(suite)
    if not by_scorer:
        return []
    scorers = list(by_scorer)
    if len(by_scorer) > 1:
        scorers = [f"{scorer} for {listing(suites, 4)}" for scorer, suites in by_scorer.items()]
    return [f"Scorer: {'; '.join(scorers)}. Sampling: {result['sampling']}."]


def headline(result: Result) -> str:
    kind = "stored screen" if result["retrospective"] else "fresh screen"
    parts = [rule_text(result), counted(len(result["screens"]), kind), f"attempt {result['attempt']}"]
    if result["retrospective"]:
        parts.append("retrospective")
    if not result["authenticated"]:
        parts.append("unauthenticated")
    if result["void"]:
        parts.append("void")
    return ", ".join(parts)


def rule_text(attempt: Result) -> str:
    return describe(attempt["policy"]) or attempt["protocol"] + (
        f", band {attempt['band']:.4g}" if len(attempt["benchmarks"]) < 2 else ", a band for each benchmark"
    )


def finding_lines(result: Result) -> list[str]:
    """What broke and why, after the verdicts that outrank this one."""
    if result["explanation"]:
        own = result["explanation"]["lines"]
    else:
        own = [against["reason"] for against in result["against"].values()]
    if result["standing"]["verdict"] == result["verdict"]:
        return [*own, *standing_lines(result)]
    return [*standing_lines(result), *own]


def explanation_lines(result: Result) -> list[str]:
    """The findings, an example, and the next step. The example's replies are indented."""
    if not result["explanation"]:
        return finding_lines(result)
    notes = [*floor_lines(result), *method_lines(result)]
    return [*finding_lines(result), *_example_lines(result), *notes, f"Next: {next_step(result)}"]


def next_step(result: Result) -> str:
    if result["verdict"] == "pass" and result["standing"]["verdict"] != "pass":
        return "Do not ship it on this pass. Settle the earlier verdict first, on the tasks that gave it."
    return str(result["explanation"]["next"])


def _example_lines(result: Result) -> list[str]:
    example = result["explanation"]["example"]
    if not example:
        return []
    prompt = " ".join(example["prompt"].split())
    if len(prompt) > _QUOTED:
        prompt = f"...{prompt[-_QUOTED:]}"
    lines = [f'For example, asked "{prompt}"']
    if example.get("expected"):
        lines.append(f" The file expects: {_quoted(example['expected'])}")
    lines.append(f" {result['explanation']['against']}: {_quoted(example['against']['reply'])}")
    return [*lines, f" {result['arm']}: {_quoted(example['arm']['reply'])}"]


def _quoted(text: str) -> str:
    return f'"{text[:_QUOTED]}..."' if len(text) > _QUOTED else f'"{text}"'


def floor_lines(result: Result) -> list[str]:
    lines = []
    for floor in result["floors"]:
        against = result["against"][floor["against"]]
        parts = against.get("benchmarks", {"": against}).values()
        skills = [skill for part in parts for skill in part["skills"].values()]
        lost = sum(skill["lost"] for skill in skills)
        gained = sum(skill["gained"] for skill in skills)
        way = "in another batch order" if floor["way"] == "order" else f"on {floor['way']}"
        lines.append(
            f"Flips: {result['arm']} lost {lost} tasks and gained {gained}. The floor: {floor['against']} itself, "
            f"{way}, lost {floor['lost']} and gained {floor['gained']} of {floor['tasks']}."
        )
    return lines


def check_rows(result: Result, every: bool = False) -> list[list[str]]:
    """The total or the benchmarks, and every check that does not pass."""
    rows = []
    for check in result["checks"]:
        if not every and check["verdict"] == "pass" and check["kind"] not in ("total", "benchmark"):
            continue
        name = label(check)
        if len(result["against"]) > 1:
            name += f" against {check['against']}"
        verdict = f"{check['verdict']} (advisory)" if check["advisory"] else check["verdict"]
        points = "" if check["points"] is None else f"{check['points']:+.1f}"
        interval = "" if check["low"] is None else f"{check['low']:+.1f} to {check['high']:+.1f}"
        rows.append([name, verdict, points, interval])
    return rows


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
        limits = []
        if tolerances != {None}:
            limits.append("its tolerance")
        if None in tolerances:
            limits.append("twice its band")
        why = " (it shows no gain)" if 0 in tolerances else ""
        return [
            f"At this pair's noise, all checks together fail a harmless arm {percent(rates['false_fail'])} of the "
            f"time and leave it undecided {percent(rates['undecided_no_loss'])}{why}. "
            f"A score that falls by {' or '.join(limits)} passes {percent(rates['missed_loss'])} of the time."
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
    rows = []
    for name, skill in ranked:
        if flipped_only and not (skill["lost"] or skill["gained"]):
            continue
        counts = [str(skill[key]) for key in ("tasks", "lost", "gained")]
        rows.append([name, *counts, f"{skill['p_value']:.3f}", f"{skill['p_adjusted']:.3f}"])
    return rows


def attempt_lines(result: Result) -> list[str]:
    lines = []
    for other in result["other_attempts"]:
        attempt = f"attempt {other['attempt']}"
        if other["confirms"]:
            attempt += ", a confirmation,"
        verdict = "a void pass" if other["void"] else other["verdict"]
        lines.append(
            f"Also on record: {attempt} as {other['arm']} against {', '.join(other['against'])}, {verdict} "
            f"(on {_subject(other)}, {rule_text(other)}, {other['grading']} grading, {other['started_at'][:10]})."
        )
    return lines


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
