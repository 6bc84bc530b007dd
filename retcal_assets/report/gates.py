"""The gates: each arm's latest verdict in full, and every attempt over time."""

from dataclasses import dataclass

from retcal_assets.names import listing
from retcal_assets.report import plots
from retcal_assets.report.blocks import (
    Figure,
    Styled,
    Value,
    drawn,
    interval,
    moment,
    signed,
    table_of,
    without_folders,
)
from retcal_assets.report.evidence import Evidence, Gate, shown_verdict
from retcal_assets.report.plots import Span
from retcal_assets.store.schema import Row
from retcal_assets.study.gate import wording

_MOST_CARDS, _MOST_SPANS, _MOST_OTHERS = 6, 25, 5


@dataclass(frozen=True)
class Card:
    arm: str
    verdict: str
    terms: str
    explanation: list[str]
    controls: list[tuple[str, str, list[str]]]
    """Each control's name, verdict and sentences, of which the first is the reason."""
    notes: list[str]


@dataclass(frozen=True)
class GateSection:
    cards: list[Card]
    notes: list[str]
    timeline: Figure


def show_gates(evidence: Evidence) -> GateSection | None:
    if not evidence.gates:
        return None
    history, latest = evidence.history, evidence.gates[:_MOST_CARDS]
    results = {gate.attempt.attempt_id: history.present(gate.attempt) for gate in latest if gate.against}
    notes = wording.family_lines(list(results.values()))
    if len(latest) < len(evidence.gates):
        notes.append(f"These are the newest {len(latest)} of {len(evidence.gates):,} gated arms.")
    cards = [_card(gate, results.get(gate.attempt.attempt_id), evidence) for gate in latest]
    return GateSection(cards, notes, _timeline(history.rows()))


def _card(gate: Gate, result: Row | None, evidence: Evidence) -> Card:
    attempt, history = gate.attempt, evidence.history
    notes = ["The study no longer has these weights or results under this name."] * gate.replaced
    notes += [
        f"The same attempt is on record as {twin.arm.name} against {listing(twin.names[1:])}: "
        f"{shown_verdict(history.results.get(twin.attempt_id, {}))}. It counts once."
        for twin in history.attempts
        if twin.origin == attempt.origin and twin.attempt_id != attempt.attempt_id
    ][-_MOST_OTHERS:]
    if result is None:
        notes.append(
            "This attempt has no verdict under this name. Asking for the same gate again resumes it."
        )
        terms = f"{attempt.protocol}, attempt {attempt.attempt}"
        return Card(attempt.arm.name, gate.verdict, terms, [], [], notes)
    others = wording.attempt_lines(result)
    if len(others) > _MOST_OTHERS:
        others[:-_MOST_OTHERS] = [f"Also on record: {len(others) - _MOST_OTHERS:,} older attempts."]
    warnings = [without_folders(text) for text in result["warnings"] if text not in evidence.warnings]
    return Card(
        attempt.arm.name,
        gate.verdict,
        f"{wording.headline(result)}, {moment(result['started_at'])} UTC",
        list(map(without_folders, wording.explanation_lines(result))) if result["explanation"] else [],
        [
            (name, "void" if result["void"] else against["verdict"], wording.control_lines(against))
            for name, against in result["against"].items()
        ],
        [*notes, *others, *warnings],
    )


def _timeline(rows: list[Row]) -> Figure:
    """Rows are numbered, since two attempts may share every other part of a label."""
    numbered: list[Row] = [row | {"number": number} for number, row in enumerate(rows, 1)]
    judged = [row for row in numbered if row.get("pooled_delta") is not None][-_MOST_SPANS:]
    items = [
        Span(
            f"{row['created_at'][:10]} #{row['number']}: {row['arm']} vs {row['against']}"
            + f" on {row.get('benchmark')}" * ("benchmark" in row),
            row["pooled_delta"],
            row["low"],
            row["high"],
            shown_verdict(row, "control_verdict"),
            row["band"],
        )
        for row in judged
    ]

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
    return Figure(
        "Every attempt",
        "The mean delta against each control over time, with its 95% interval. "
        "The orange tick is the band or the tolerance. A repeated attempt never replaces an earlier one.",
        table_of([*header, "Started (UTC)", "Weights"], map(cells, numbered[::-1]), "the newest"),
        drawn(plots.spans, items, "Mean delta, in tasks per screen") if items else {},
        f"The chart shows the last {len(items)} finished of the table's {len(rows):,} rows."
        * (0 < len(items) < len(rows)),
    )
