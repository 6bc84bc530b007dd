"""The top of the page: what the study found, in plain sentences and a few figures."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from retcal_assets.names import listing
from retcal_assets.report.blocks import counted, interval, signed, without_folders
from retcal_assets.report.evidence import Compared, Evidence, Gate
from retcal_assets.stats.judgement import worst
from retcal_assets.store.catalog import Catalog

_MOST_NAMED, _MOST_WARNINGS = 4, 20
_VERBS = {
    "fail": "failed the gate",
    "void": "got a void pass, which does not count",
    "undecided": "got no decision from the gate",
    "unfinished": "did not finish the gate",
    "pass": "passed the gate",
}


@dataclass(frozen=True)
class Findings:
    headline: str
    paragraphs: list[str]
    figures: list[tuple[str, str, str]]
    """Each has a label, a value and a remark."""
    warnings: list[str]


def find(evidence: Evidence) -> Findings:
    verdicts, losses = _verdicts(evidence), _losses(evidence)
    if verdicts:
        headline, *paragraphs = *verdicts, " ".join(losses)
    elif losses:
        headline, *paragraphs = losses[0], " ".join(losses[1:])
    else:
        headline, paragraphs = _why_nothing(evidence.catalog), []
    if evidence.readout and evidence.readout.pairs:
        paragraphs.append(evidence.readout.summary())
    warnings = [*_unauthenticated(evidence.catalog), *map(without_folders, evidence.warnings)]
    if len(warnings) > _MOST_WARNINGS:
        warnings[_MOST_WARNINGS:] = [f"And {len(warnings) - _MOST_WARNINGS:,} more: see `retcal readout`."]
    return Findings(headline, list(filter(None, paragraphs)), _figures(evidence), warnings)


def _names(names: Sequence[str]) -> str:
    if 1 < len(names) <= _MOST_NAMED:
        return f"{', '.join(names[:-1])} and {names[-1]}"
    return listing(names, _MOST_NAMED)


def _verdicts(evidence: Evidence) -> list[str]:
    gates = sorted(evidence.gates, key=lambda gate: list(_VERBS).index(gate.verdict))
    if not gates:
        return []
    gated = Counter(gate.attempt.arm.name for gate in gates)
    names = {attempt.origin: attempt.arm.name for attempt in reversed(evidence.history.attempts)}
    groups: dict[str, list[str]] = {}
    for gate in gates:
        attempt, first = gate.attempt, names[gate.attempt.origin]
        remarks = [
            *[f"against {_names([c.name for c in attempt.controls])}"] * (gated[attempt.arm.name] > 1),
            *[f"attempt {attempt.attempt}"] * (attempt.attempt > 1),
            *[f"first gated as {first}"] * (first != attempt.arm.name),
            *["since replaced or removed"] * gate.replaced,
        ]
        name = attempt.arm.name + (f" ({', '.join(remarks)})" if remarks else "")
        groups.setdefault(gate.verdict, []).append(name)
    headline = "; ".join(f"{_names(arms)} {_VERBS[verdict]}" for verdict, arms in groups.items()) + "."
    return [headline, *(_reason(gate) for gate in gates[:2] if gate.against)]


def _reason(gate: Gate) -> str:
    """From the control that decided the verdict; of several, the one that the arm did worst against."""
    verdict = worst(result["verdict"] for result in gate.against.values())
    deciding = [name for name, result in gate.against.items() if result["verdict"] == verdict]
    control = min(deciding, key=lambda name: gate.against[name]["pooled_delta"] or 0)
    reason: str = gate.against[control]["reason"]
    stored = ", on stored screens" * gate.attempt.retrospective
    return f"{gate.attempt.arm.name} against {control}{stored}: {re.sub('^The ', 'the ', reason)}"


def _losses(evidence: Evidence) -> list[str]:
    compared, parent = evidence.compared, evidence.catalog.config.parent
    if not compared:
        return []
    several_suites = not all(one.in_readout for one in compared)

    def name(one: Compared) -> str:
        return f"{one.arm} on {listing(one.result['screens'], 1)}" if several_suites else one.arm

    where = " on the calibration screens" if evidence.gates else ""
    losing = [one for one in compared if one.lost]
    unknown = [name(one) for one in compared if one.result["low"] is None]
    measured = [one for one in compared if one.result["low"] is not None]
    sentences = []
    if len(losing) > _MOST_NAMED:
        counts = f"{len(losing):,} of {counted(len(compared), 'comparison' if several_suites else 'arm')}"
        sentences.append(f"{counts} show a real loss against {parent}{where}.")
    elif losing:
        sentences.append(
            f"{_names([name(one) for one in losing])} show{'s' * (len(losing) == 1)} a real loss against "
            f"{parent}{where}."
        )
    elif measured:
        sentences.append(
            f"No arm {'with an interval ' * bool(unknown)}shows a real overall loss against {parent}{where}."
        )
    for one in (
        losing[:2] or sorted(measured, key=lambda one: one.result["low"] / one.result["screen_size"])[:1]
    ):
        result = one.result
        gap = (
            f"{'It' if len(losing) == 1 else name(one)} averages {signed(result['pooled_delta'])} of "
            f"{result['screen_size']:,} tasks per screen "
            f"(95% interval {interval(result['low'], result['high'])})"
        )
        open_question = not losing and result["low"] < 0
        sentences.append(f"That does not rule one out: {gap}." if open_question else f"{gap}.")
    if unknown:
        sentences.append(f"One screen's totals cannot tell a loss from noise for {_names(unknown)}.")
    alerts = [
        f"{name(one)} in {listing(one.result['skill_alerts'], 3)}"
        for one in compared
        if one.result["skill_alerts"]
    ]
    if alerts:
        rest = f"; and {len(alerts) - _MOST_NAMED:,} more" if len(alerts) > _MOST_NAMED else ""
        sentences.append(f"Significant losses in single skills: {'; '.join(alerts[:_MOST_NAMED])}{rest}.")
    return sentences


def _why_nothing(catalog: Catalog) -> str:
    parent = catalog.config.parent
    if not catalog.cells():
        return "This study has no results yet."
    if parent not in catalog.grid:
        return f"Nothing can be compared yet: the parent, {parent}, is not among the arms."
    return f"Nothing can be compared yet: no arm pairs with the parent, {parent}, on a calibration screen."


def _unauthenticated(catalog: Catalog) -> list[str]:
    arms = list(dict.fromkeys(arm for arm, cell in catalog.cells() if not cell.authenticated))
    if not arms:
        return []
    which = (
        "Every arm is unauthenticated" if arms == catalog.arms else f"Unauthenticated: {listing(arms, 12)}"
    )
    return [f"{which}. They were imported or served, so retcal has not checked which weights answered."]


def _figures(evidence: Evidence) -> list[tuple[str, str, str]]:
    if not (readout := evidence.readout):
        return []
    result = readout.calibration
    estimates = [
        ("Noise between screens", result.delta_sd_pooled, result.delta_sd_low, result.delta_sd_high),
        ("Noise from flips", result.flip_sd_pooled, result.flip_sd_low, result.flip_sd_high),
    ]
    figures = [
        (label, f"SD {sd:.2f}", "no interval" if low is None else f"95% interval {low:.2f} to {high:.2f}")
        for label, sd, low, high in estimates
        if sd is not None
    ]
    if result.adjudication_protocol:
        figures += [
            ("Band for one screen", f"{result.recommended_band:.4g}", f"of {readout.size:,} tasks"),
            ("Protocol", result.adjudication_protocol, f"from {counted(len(readout.screens), 'screen')}"),
        ]
    return figures
