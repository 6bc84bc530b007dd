"""The top of the page: what the study found, in plain sentences and a few figures."""

import shlex
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from retcal_assets.names import counted, listing
from retcal_assets.report import picks, repairs
from retcal_assets.report.blocks import interval, signed
from retcal_assets.report.choices import ladders
from retcal_assets.report.evidence import Compared, Evidence, Gate
from retcal_assets.report.gates import Story, anchor_of, story_of
from retcal_assets.report.wording import which_attempt
from retcal_assets.store.catalog import Catalog

_MOST_NAMED, _MOST_WARNINGS, _MOST_ENTRIES = 4, 20, 50
_STATES = {
    "fail": ("fails", "fail"),
    "void": ("has a void pass, which does not count", "have a void pass"),
    "undecided": ("is undecided", "are undecided"),
    "unfinished": ("was not checked to the end", "were not checked to the end"),
    "pass": ("passes", "pass"),
}
"""Of one, and of several."""
_LONGEST_IN_A_HEADLINE = 40


class Entry(NamedTuple):
    """A line of the list that the page opens with."""

    anchor: str
    story: Story
    remarks: list[str]
    repair: list[str]
    """Of a repaired copy: what was changed, and what it keeps."""


@dataclass(frozen=True)
class Findings:
    headline: str
    choices: list[str]
    """What a run or a ladder picks."""
    entries: list[Entry]
    next: str
    """Unless an entry says it."""
    paragraphs: list[str]
    """On the calibration, as the figures are."""
    figures: list[tuple[str, str, str]]
    """Each has a label, a value and a remark."""
    warnings: list[str]


def find(evidence: Evidence) -> Findings:
    losses, choices, entries, step = _losses(evidence), list[str](), list[Entry](), ""
    in_runs: set[str] = set()
    for run in evidence.runs:
        in_runs.update(checkpoint.arm for checkpoint in run.curve.checkpoints)
    outside_runs = [gate for gate in evidence.standings if gate.plan.arm.name not in in_runs]
    if evidence.runs and evidence.history.plans[-1].arm.name in in_runs:
        curve = evidence.runs[0].curve
        pick = picks.run_pick(curve)
        headline, step = pick.sentence, pick.next_step or ""
        choices = picks.onset_lines(curve)
        telling = [verdict.arm for verdict in reversed(curve.telling)]
        of_run = [gate for arm in telling for gate in evidence.standings if gate.plan.arm.name == arm]
        entries = _entries(evidence, [*of_run, *outside_runs])
    elif evidence.standings:
        gates = outside_runs or evidence.standings
        headline, entries = _headline(gates), _entries(evidence, gates)
        choices = [picks.ladder_pick(ladder) for ladder in ladders(evidence)]
        # After a repair, that is the news.
        latest = evidence.repairs[0] if evidence.repairs else None
        if latest and evidence.history.plans[-1].arm.name in {trial.arm for trial in latest.trials}:
            headline = repairs.heading(latest)
    elif losses:
        headline, step = losses.pop(0), _next_step(evidence)
    else:
        headline, step = _why_nothing(evidence.catalog), _next_step(evidence)
    paragraphs = [
        " ".join(losses),
        evidence.readout.summary() if evidence.readout and evidence.readout.pairs else "",
    ]
    warnings = [*_unauthenticated(evidence.catalog), *map(evidence.redactor.sentence, evidence.warnings)]
    if len(warnings) > _MOST_WARNINGS:
        warnings[_MOST_WARNINGS:] = [f"And {len(warnings) - _MOST_WARNINGS:,} more: see `retcal readout`."]
    return Findings(
        headline, choices, entries, step, list(filter(None, paragraphs)), _figures(evidence), warnings
    )


def _next_step(evidence: Evidence) -> str:
    catalog = evidence.catalog
    if not catalog.cells():
        return "`retcal check BASE CANDIDATE` gives a verdict on two models, or on two folders of logs."
    if not evidence.compared:
        return "Name the parent in study.toml, and `retcal run` or `retcal import` its results on the same screens."
    worst = next((one for one in evidence.compared if one.lost), evidence.compared[0])
    command = ["retcal", "gate", worst.arm]
    if not {worst.arm, catalog.config.parent} <= catalog.pinned.keys():
        for screen in worst.figures.screens:
            command += ["--screen", screen]
    return f"This is no verdict yet. `{shlex.join(command)}` gives one."


def _names(names: Sequence[str]) -> str:
    if 1 < len(names) <= _MOST_NAMED:
        return f"{', '.join(names[:-1])} and {names[-1]}"
    return listing(names, _MOST_NAMED)


def _headline(gates: Sequence[Gate]) -> str:
    name = gates[0].plan.arm.name
    if len(gates) == 1:
        subject = name if len(name) <= _LONGEST_IN_A_HEADLINE else "The model"
        attempt = which_attempt(gates[0].result) if gates[0].result else ""
        return f"{subject}{attempt} {_STATES[gates[0].verdict][0]}."
    counts = Counter(gate.verdict for gate in gates)
    kind = "models" if len({gate.plan.arm.name for gate in gates}) == len(gates) else "checks"
    if len(counts) == 1:
        return (
            f"{'Both' if len(gates) == 2 else f'All {len(gates):,}'} {kind} {_STATES[gates[0].verdict][1]}."
        )
    parts = [f"{count:,} {_STATES[verdict][count > 1]}" for verdict, count in counts.items()]
    return f"Of {len(gates):,} {kind}, {_names(parts) if len(parts) <= _MOST_NAMED else ', '.join(parts)}."


def _entries(evidence: Evidence, gates: Sequence[Gate]) -> list[Entry]:
    names = {plan.origin: plan.arm.name for plan in reversed(evidence.history.plans)}
    entries = []
    for gate in sorted(gates[:_MOST_ENTRIES], key=lambda gate: not gate.is_a_passing_copy):
        repair = [*gate.repair.changes, *gate.repair.lines[:1]] if gate.repair else []
        entries.append(
            Entry(anchor_of(gate), story_of(gate), _remarks(gate, names[gate.plan.origin]), repair)
        )
    return entries


def _remarks(gate: Gate, first_name: str) -> list[str]:
    plan, remarks = gate.plan, []
    if first_name != plan.arm.name:
        remarks.append(f"first checked as {first_name}")
    if gate.replaced:
        remarks.append("since replaced or removed")
    return remarks


def _losses(evidence: Evidence) -> list[str]:
    compared, parent = evidence.compared, evidence.catalog.config.parent
    if not compared:
        return []
    several_suites = not all(one.in_readout for one in compared)

    def name(one: Compared) -> str:
        return f"{one.arm} on {listing(one.figures.screens, 1)}" if several_suites else one.arm

    where = " on the calibration screens" if evidence.gates else ""
    losing = [one for one in compared if one.lost]
    unknown = [name(one) for one in compared if one.figures.low is None]
    measured = [one for one in compared if one.figures.low is not None]
    sentences = []
    if len(losing) > _MOST_NAMED:
        counts = f"{len(losing):,} of {counted(len(compared), 'comparison' if several_suites else 'arm')}"
        sentences.append(f"{counts} show a real loss against {parent}{where}.")
    elif losing:
        verb = "shows" if len(losing) == 1 else "show"
        sentences.append(
            f"{_names([name(one) for one in losing])} {verb} a real loss against {parent}{where}."
        )
    elif measured:
        subject = "No arm with an interval" if unknown else "No arm"
        sentences.append(f"{subject} shows a real overall loss against {parent}{where}.")
    least_sure = sorted(measured, key=lambda one: (one.figures.low or 0) / one.figures.screen_size)
    for one in losing[:2] or least_sure[:1]:
        result = one.figures
        gap = (
            f"{'It' if len(losing) == 1 else name(one)} averages {signed(result.pooled_delta)} of "
            f"{result.screen_size:,} tasks per screen "
            f"(95% interval {interval(result.low, result.high)})"
        )
        open_question = not losing and (result.low or 0) < 0
        sentences.append(f"That does not rule one out: {gap}." if open_question else f"{gap}.")
    if unknown:
        sentences.append(f"One screen's totals cannot tell a loss from noise for {_names(unknown)}.")
    alerts = [
        f"{name(one)} in {listing(one.figures.skill_alerts, 3)}"
        for one in compared
        if one.figures.skill_alerts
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
    which = "All results" if arms == catalog.arms else f"The results of {listing(arms, 12)}"
    return [f"{which} come from logs or a server, so retcal has not checked which weights answered."]


def _figures(evidence: Evidence) -> list[tuple[str, str, str]]:
    readout = evidence.readout
    if not readout:
        return []
    result = readout.calibration
    sd, low, high = result.delta_sd_pooled, result.delta_sd_low, result.delta_sd_high
    if sd is None or result.adjudication_protocol is None:
        return []
    span = "" if low is None else f" (95% interval {low:.1f} to {high:.1f})"
    return [
        ("Noise", f"SD {sd:.2f}", f"tasks of {readout.size:,}, from one screen to the next{span}"),
        ("One screen can show", f"a drop over {result.recommended_band:.4g}", "anything less may be chance"),
        (
            "Screens to run",
            str(readout.screens_to_run),
            f"to hold an arm to a band of {float(readout.band):.3g}",
        ),
    ]
