"""The gates: each arm's latest verdict in full, and every attempt over time."""

from dataclasses import dataclass, replace

from retcal_assets.names import listing
from retcal_assets.report import plots, wording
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
from retcal_assets.report.marks import marked
from retcal_assets.report.plots import Span
from retcal_assets.sharing import redactor_for
from retcal_assets.store.schema import Row

_MOST_PASSES, _OPEN_CARDS, _MOST_SPANS, _MOST_OTHERS = 50, 2, 25, 5


@dataclass(frozen=True)
class Story:
    """A verdict in words."""

    arm: str
    verdict: str
    standing: str
    lines: list[str]
    example: Row | None
    """The `prompt`, what was `expected` if that is in doubt, and the `sides`: each arm's name with its marked reply."""
    next: str


@dataclass(frozen=True)
class Card:
    story: Story
    terms: str
    is_open: bool
    bars: list[Bar]
    bars_left_out: int
    differences: list[Row]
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
    if not (gates := evidence.gates):
        return None
    shown = gates[: sum(gate.verdict != "pass" for gate in gates) + _MOST_PASSES]
    notes = wording.family_lines([gate.result for gate in gates if gate.result])
    if len(shown) < len(gates):
        notes.append(f"{len(gates) - len(shown):,} older passes have no card. Every other verdict has one.")
    # A run's curve says more than its first failures do.
    opened = 0 if evidence.runs else _OPEN_CARDS
    cards = [_card(gate, evidence, index < opened) for index, gate in enumerate(shown)]
    return GateSection(cards, notes, _timeline(evidence.history.rows()))


def story_of(gate: Gate) -> Story:
    if gate.result and gate.replaced:
        return replace(
            told(gate.result), next="This verdict is on what had the name then. Check what has it now."
        )
    if gate.result:
        return told(gate.result)
    lines = ["This attempt has no verdict under this name."]
    return Story(
        gate.attempt.arm.name, gate.verdict, "", lines, None, "Ask for the same gate again, to resume it."
    )


def told(result: Row) -> Story:
    explanation = result["explanation"]
    lines = [*wording.finding_lines(result), *wording.floor_lines(result), *wording.method_lines(result)]
    control = explanation["against"] if explanation else listing(result["against"])
    return Story(
        result["arm"],
        shown_verdict(result),
        f" against {control}{wording.which_attempt(result)}",
        [redactor_for([result]).sentence(line) for line in lines],
        _example(result) if explanation and explanation["example"] else None,
        _next_step(result),
    )


def _example(result: Row) -> Row:
    explanation = result["explanation"]
    found = explanation["example"]
    replies = marked(found["against"]["reply"], found["arm"]["reply"])
    sides = zip((explanation["against"], result["arm"]), replies, strict=True)
    return {"prompt": found["prompt"], "expected": found.get("expected"), "sides": list(sides)}


def _next_step(result: Row) -> str:
    step = wording.next_step(result) if result["explanation"] else ""
    if result["standing"]["verdict"] != "pass":
        return step or "Ask for the gate again with --redraw, on new screens."
    if result["step"] is not None and not result["confirms"]:
        return (
            "This is one checkpoint of several. Ship the pick that `retcal check BASE RUN_FOLDER` confirms."
        )
    return f"Ship it, if what was covered is what you rely on. {step}"


def _card(gate: Gate, evidence: Evidence, is_open: bool) -> Card:
    attempt, history, result = gate.attempt, evidence.history, gate.result
    notes = ["The study no longer has these weights or results under this name."] if gate.replaced else []
    notes += [
        f"The same attempt is on record as {twin.arm.name} against {listing(twin.names[1:])}: "
        f"{shown_verdict(history.results.get(twin.attempt_id, {}))}. It counts once."
        for twin in history.attempts
        if twin.origin == attempt.origin and twin.attempt_id != attempt.attempt_id
    ][-_MOST_OTHERS:]
    if result is None:
        terms = f"{attempt.protocol}, attempt {attempt.attempt}"
        return Card(story_of(gate), terms, is_open, [], 0, [], [], notes, attempt.tree_sha256)
    others = wording.attempt_lines(result)
    if len(others) > _MOST_OTHERS:
        others[:-_MOST_OTHERS] = [f"Also on record: {len(others) - _MOST_OTHERS:,} older attempts."]
    told_above = set(map(evidence.redactor.sentence, evidence.warnings))
    warnings = [text for text in result["warnings"] if text not in told_above]
    return Card(
        story_of(gate),
        f"{wording.headline(result)}, {moment(result['started_at'])} UTC",
        is_open,
        *bars(result),
        result["differences"],
        [
            (
                name,
                "void" if result["void"] else against["verdict"],
                evidence.redactor.within(wording.control_lines(against)),
            )
            for name, against in result["against"].items()
        ],
        [*notes, *others, *warnings],
        attempt.tree_sha256,
    )


def _timeline(rows: list[Row]) -> Figure:
    """Rows are numbered, since two attempts may share every other part of a label."""
    numbered: list[Row] = [row | {"number": number} for number, row in enumerate(rows, 1)]
    judged = [row for row in numbered if row.get("pooled_delta") is not None][-_MOST_SPANS:]
    items = []
    for row in judged:
        title = f"{row['created_at'][:10]} #{row['number']}: {row['arm']} vs {row['against']}"
        if "benchmark" in row:
            title += f" on {row['benchmark']}"
        verdict = shown_verdict(row, "control_verdict")
        items.append(Span(title, row["pooled_delta"], row["low"], row["high"], verdict, row["band"]))

    def cells(row: Row) -> list[Value]:
        verdict = shown_verdict(row, "control_verdict")
        return [
            str(row["number"]),
            row["arm"],
            row["against"],
            Styled(verdict, f"badge {verdict}"),
            str(row["attempt"]),
            signed(row.get("pooled_delta")),
            interval(row.get("low"), row.get("high")),
            f"{wording.rule_text(row)}, {row['grading']}",
            f"{len(row['screens'])} {'stored' if row['retrospective'] else 'fresh'}"
            if row["verdict"]
            else "n/a",
            moment(row["created_at"]),
            Styled(row["tree_sha256"], "digest") if row["tree_sha256"] else "unauthenticated",
        ]

    header = ["#", "Arm", "Against", "Verdict", "Attempt", "Mean delta", "95% interval", "Rule", "Screens"]
    note = ""
    if 0 < len(items) < len(rows):
        note = f"The chart shows the last {len(items)} finished of the table's {len(rows):,} rows."
    return Figure(
        "Every attempt",
        "The mean delta against each control over time, with its 95% interval. "
        "The orange tick is the band or the tolerance. A repeated attempt never replaces an earlier one.",
        table_of([*header, "Started (UTC)", "Weights"], map(cells, numbered[::-1]), "the newest"),
        drawn(plots.spans, items, "Mean delta, in tasks per screen") if items else {},
        note,
    )
