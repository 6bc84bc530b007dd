"""The gates: each arm's latest verdict in full, and every attempt over time."""

from dataclasses import dataclass, replace
from pathlib import PurePath

from retcal_assets.checks.result import Figures, per_screen_in_points
from retcal_assets.evaluation.verdicts.history import History
from retcal_assets.evaluation.verdicts.record import Example, FileDifference, Outcome
from retcal_assets.evaluation.verdicts.verdict import Attempt, Verdict
from retcal_assets.names import listing
from retcal_assets.report import figures, plots, wording
from retcal_assets.report.blocks import (
    Figure,
    Styled,
    Value,
    drawn,
    interval,
    moment,
    signed,
    table_of,
)
from retcal_assets.report.evidence import Evidence, Gate, shown_verdict
from retcal_assets.report.intervals import Bar, bars
from retcal_assets.report.marks import Marked, marked, whole_prompt
from retcal_assets.report.masking import redactor_for
from retcal_assets.report.plots import Span
from retcal_assets.stats.rules import ANYTIME

_MOST_PASSES, _OPEN_CARDS, _MOST_SPANS, _MOST_OTHERS = 50, 2, 25, 5


@dataclass(frozen=True)
class ShownExample:
    title: str
    turns: list[tuple[str, str]]
    """The whole prompt, by role."""
    expected: str | None
    sides: list[tuple[str, Marked]]
    """Each arm's name with its marked reply."""


@dataclass(frozen=True)
class Story:
    """A verdict in words."""

    arm: str
    verdict: str
    standing: str
    lines: list[str]
    examples: list[ShownExample]
    next: str
    summary: list[tuple[str, str]]
    left_open: str = ""

    @property
    def reason(self) -> str:
        """In a sentence or two."""
        telling = [sentence for label, sentence in self.summary if label == "Worse"][:1]
        if self.verdict == "pass":
            changes = [f"{label}: {sentence}" for label, sentence in self.summary if label != "Held"]
            telling = [*changes, self.left_open]
        return " ".join(telling or self.lines[:1]).strip()


@dataclass(frozen=True)
class Card:
    anchor: str
    story: Story
    terms: str
    is_open: bool
    bars: list[Bar]
    bars_left_out: int
    differences: list[FileDifference]
    controls: list[tuple[str, str, list[str]]]
    """Each control's name, verdict and sentences, of which the first is the reason."""
    notes: list[str]
    digest: str | None


@dataclass(frozen=True)
class GateSection:
    cards: list[Card]
    notes: list[str]
    timeline: Figure


def show_gates(evidence: Evidence) -> GateSection | None:
    gates = evidence.gates
    if not gates:
        return None
    shown = gates[: sum(gate.verdict != "pass" for gate in gates) + _MOST_PASSES]
    notes = figures.family_lines([gate.result for gate in gates if gate.result])
    if len(shown) < len(gates):
        notes.append(f"{len(gates) - len(shown):,} older passes have no card. Every other verdict has one.")
    # A run's curve says more than its first failures do.
    opened = 0 if evidence.runs else _OPEN_CARDS
    shown.sort(key=lambda gate: not gate.is_a_passing_copy)
    cards = [_card(gate, evidence, index < opened) for index, gate in enumerate(shown)]
    return GateSection(cards, notes, _timeline(evidence.history))


def anchor_of(gate: Gate) -> str:
    return f"check-{gate.plan.attempt_id[:12]}"


def story_of(gate: Gate) -> Story:
    if gate.result and gate.replaced:
        return replace(
            told(gate.result), next="This verdict is on what had the name then. Check what has it now."
        )
    if gate.result and gate.repair and gate.repair.fixed:
        standing = f", the repair of {gate.repair.model}, against {gate.repair.base}"
        return replace(told(gate.result), arm=PurePath(gate.repair.fixed).name, standing=standing)
    if gate.result and gate.repaired_as and gate.verdict != "pass":
        return replace(told(gate.result), next=f"Do not ship this one. Its repair is {gate.repaired_as}.")
    if gate.result:
        return told(gate.result)
    lines = ["This check was not finished, so it has no verdict."]
    return Story(
        gate.plan.arm.name, gate.verdict, "", lines, [], "Ask for the same check again, to resume it.", []
    )


def told(result: Verdict) -> Story:
    explanation = result.explanation
    lines = [*wording.finding_lines(result), *wording.floor_lines(result), *wording.method_lines(result)]
    if result.verdict != "fail":
        lines += map(figures.rate_line, result.against.values())
    control = explanation.against if explanation else listing(result.against)
    return Story(
        result.arm,
        shown_verdict(result),
        f" against {control}{wording.which_attempt(result)}",
        [redactor_for([result]).sentence(line) for line in lines],
        _examples(result),
        _next_step(result),
        [(label, redactor_for([result]).sentence(text)) for label, text in wording.summary_rows(result)],
        wording.left_open(result),
    )


def _examples(result: Verdict) -> list[ShownExample]:
    explanation = result.explanation
    if not explanation:
        return []

    def shown(title: str, example: Example) -> ShownExample:
        of_base, of_model = marked(example.against.reply, example.arm.reply)
        sides = [(explanation.against, of_base), (result.arm, of_model)]
        return ShownExample(
            title, whole_prompt(example.earlier, example.prompt), example.expected or example.wanted, sides
        )

    own = [shown("For example", explanation.example)] if explanation.example else []
    return [*own, *(shown("Among the most changed replies", example) for example in result.most_changed)]


def _next_step(result: Verdict) -> str:
    step = wording.next_step(result) or ""
    if result.standing.verdict != "pass":
        return step or "Check it again with --redraw, on new tasks."
    if result.step is not None and not result.confirms:
        return (
            "This is one checkpoint of several. Ship the pick that `retcal check BASE RUN_FOLDER` confirms."
        )
    return f"Ship it, if what was covered is what you rely on. {step}"


def _card(gate: Gate, evidence: Evidence, is_open: bool) -> Card:
    plan, history, result = gate.plan, evidence.history, gate.result
    notes = ["The study no longer has these weights or results under this name."] if gate.replaced else []
    notes += [
        f"The same attempt is on record as {twin.arm.name} against {listing(twin.names[1:])}: "
        f"{shown_verdict(history.records.get(twin.attempt_id))}. It counts once."
        for twin in history.plans
        if twin.origin == plan.origin and twin.attempt_id != plan.attempt_id
    ][-_MOST_OTHERS:]
    if result is None:
        terms = f"Attempt {plan.attempt}."
        return Card(anchor_of(gate), story_of(gate), terms, is_open, [], 0, [], [], notes, plan.tree_sha256)
    searches = [other for other in result.other_attempts if gate.repair and _is_a_search(other, result)]
    others = wording.attempt_lines([other for other in result.other_attempts if other not in searches])
    if len(others) > _MOST_OTHERS:
        others[:-_MOST_OTHERS] = [f"Also on record: {len(others) - _MOST_OTHERS:,} older attempts."]
    if gate.repair:
        notes.append(f"In the study, and in this page's tables, this copy has the name {plan.arm.name}.")
    if searches:
        notes.append("It was first tried on other tasks, which served only to choose the repair.")
    is_plain = result.protocol == ANYTIME
    terms = wording.plain_headline(result) if is_plain else wording.headline(result)
    told_above = set(map(evidence.redactor.sentence, evidence.warnings))
    warnings = [text for text in result.warnings if text not in told_above]
    return Card(
        anchor_of(gate),
        story_of(gate),
        f"{terms.rstrip('.')}, {moment(result.started_at)} UTC",
        is_open,
        *bars(result),
        result.differences,
        [
            (
                name,
                "void" if result.void else against.verdict,
                evidence.redactor.within(figures.control_lines(against, is_plain)),
            )
            for name, against in result.against.items()
        ],
        [*notes, *others, *warnings],
        plan.tree_sha256,
    )


def _is_a_search(other: Attempt, confirmation: Verdict) -> bool:
    """One that failed is worth telling all the same."""
    is_earlier = other.started_at <= confirmation.started_at
    return is_earlier and not other.confirms and other.verdict != "fail"


def _in_points(outcome: Outcome | None) -> Figures:
    if not outcome or outcome.pooled_delta is None:
        return Figures()
    return per_screen_in_points(outcome.pooled_delta, outcome.low, outcome.high, outcome.screen_size)


def _timeline(history: History) -> Figure:
    """Rows are numbered, since two attempts may share every other part of a label."""
    rows: list[list[Value]] = []
    items = []
    for plan in history.plans:
        attempt, record = history.attempt(plan), history.records.get(plan.attempt_id)
        started = history.started_at[plan.attempt_id]
        for control in attempt.against:
            number, status = len(rows) + 1, shown_verdict(record, control)
            outcome = record.against[control] if record else None
            delta, low, high = _in_points(outcome)
            rows.append(
                [
                    str(number),
                    attempt.arm,
                    control,
                    Styled(status, f"badge {status}"),
                    str(attempt.attempt),
                    signed(delta),
                    interval(low, high),
                    f"{wording.rule_text(attempt)}, {attempt.grading}",
                    wording.suite_words(attempt),
                    moment(started),
                    Styled(plan.tree_sha256, "digest") if plan.tree_sha256 else "not seen",
                ]
            )
            if outcome and delta is not None:
                title = f"{started[:10]} #{number}: {attempt.arm} vs {control}"
                if outcome.benchmark:
                    title += f" on {outcome.benchmark}"
                items.append(
                    Span(
                        title,
                        delta,
                        low,
                        high,
                        status,
                        100 * (outcome.band or attempt.band) / outcome.screen_size,
                    )
                )
    items = items[-_MOST_SPANS:]

    header = ["#", "Model", "Against", "Verdict", "Attempt", "Points", "95% interval", "Rule", "Tasks"]
    note = ""
    if 0 < len(items) < len(rows):
        note = f"The chart shows the last {len(items)} finished of the table's {len(rows):,} rows."
    return Figure(
        "Every attempt",
        "The change in score against the base, with its 95% interval. "
        "The orange tick is the limit. A repeated attempt never replaces an earlier one.",
        table_of([*header, "Started (UTC)", "Weights"], reversed(rows), "the newest"),
        drawn(plots.spans, items, "Points against the base") if items else {},
        note,
    )
