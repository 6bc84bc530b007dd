"""Verdicts as Markdown, for a pull request or the UI."""

import re
from collections.abc import Iterator, Sequence

from retcal_assets.errors import ArmError
from retcal_assets.evaluation.answer import Answer
from retcal_assets.evaluation.curve import Curve
from retcal_assets.evaluation.verdicts.verdict import Verdict
from retcal_assets.messages import printable
from retcal_assets.repair.result import Repair
from retcal_assets.report import figures, picks, repairs, wording
from retcal_assets.report.masking import masked_copy, masked_error, redactor_for
from retcal_assets.report.wording import Line
from retcal_assets.stats.rules import ANYTIME

_IN_FULL, _MOST_SKILLS, _MOST_ROWS, _MOST_ATTEMPTS = 5, 15, 100, 3
_WORST_FIRST = ("fail", "undecided", "pass")


def check_markdown(answer: Answer) -> str:
    """The answer first, with the figures folded away."""
    answer = masked_copy(answer, redactor_for(answer.results))
    blocks = _error_blocks(answer.errors)
    told = worst_first(answer.deciding)
    if answer.curve:
        blocks += [f"### retcal: **{answer.verdict.upper()}**", *_curve_blocks(answer.curve)]
        told = answer.curve.telling
    elif answer.ladder:
        blocks.append(escape(picks.ladder_pick(answer.ladder, answer.confirmation)))
        blocks.append(table(picks.LADDER_HEADER, picks.ladder_rows(answer.ladder)))
    return "\n\n".join([*blocks, *_verdict_blocks(told)]) + "\n"


def gate_markdown(verdicts: Sequence[Verdict], errors: Sequence[ArmError] = ()) -> str:
    redactor = redactor_for(verdicts)
    blocks = _error_blocks([masked_error(error, redactor) for error in errors])
    blocks += _verdict_blocks([masked_copy(verdict, redactor) for verdict in worst_first(verdicts)])
    return "\n\n".join(blocks) + "\n"


def repair_markdown(repair: Repair) -> str:
    repair = masked_copy(repair, redactor_for([repair.confirmation] if repair.confirmation else []))
    if repair.errors:
        return "\n\n".join(_error_blocks(repair.errors)) + "\n"
    lines = [*repair.changes, *repair.lines, *([f"Next: {repair.next}"] if repair.next else [])]
    blocks = [f"### retcal: {escape(repairs.heading(repair))}", bullets([Line(text) for text in lines])]
    rows = repairs.trial_rows(repair)
    if rows:
        blocks.append(table(repairs.TRIALS_HEADER, rows))
    if repair.fixed and repair.confirmation:
        blocks += _verdict_blocks([repair.confirmation])
    return "\n\n".join(blocks) + "\n"


def worst_first(verdicts: Sequence[Verdict]) -> list[Verdict]:
    return sorted(verdicts, key=lambda verdict: _WORST_FIRST.index(verdict.standing.verdict))


def bold_verdict(verdict: Verdict) -> str:
    return wording.verdict_text(verdict, emphasis="**") + wording.which_attempt(verdict)


def _error_blocks(errors: Sequence[ArmError]) -> list[str]:
    blocks = []
    for error in errors:
        blocks += [f"### retcal: {escape(error.arm)}: **ERROR**", escape(error.message)]
    return blocks


def _verdict_blocks(verdicts: Sequence[Verdict]) -> Iterator[str]:
    for verdict in verdicts[:_IN_FULL]:
        notes = [*wording.attempt_lines(verdict.other_attempts)[-_MOST_ATTEMPTS:], *verdict.warnings]
        yield f"### retcal: {escape(verdict.arm)}: {bold_verdict(verdict)}"
        if wording.summary_lines(verdict):
            yield table(("", "In short"), wording.summary_rows(verdict))
        yield bullets([*wording.explanation(verdict), *wording.next_lines(verdict), *map(Line, notes)])
        yield _folded("Figures", list(_figure_blocks(verdict)))
    others = [[verdict.arm, wording.verdict_text(verdict).lower()] for verdict in verdicts[_IN_FULL:]]
    if others:
        yield table(("also checked", "verdict"), others)


def _curve_blocks(curve: Curve) -> Iterator[str]:
    yield from map(escape, [*picks.run_pick(curve).lines, *picks.onset_lines(curve)])
    yield _folded("The curve", [table(*picks.curve_table(curve)), escape(picks.CURVE_NOTE)])


def _figure_blocks(verdict: Verdict) -> Iterator[str]:
    is_plain = verdict.protocol == ANYTIME
    yield escape(wording.plain_headline(verdict) if is_plain else wording.headline(verdict))
    yield table(figures.CHECK_HEADER, figures.check_rows(verdict))
    for control, outcome in verdict.against.items():
        yield f"**Against {escape(control)}: {outcome.verdict}**"
        yield bullets([Line(text) for text in figures.control_lines(outcome, is_plain)])
        rows = figures.skill_rows(outcome, flipped_only=True)
        if rows:
            yield table(figures.SKILL_HEADER, rows[:_MOST_SKILLS])
    yield from figures.family_lines([verdict])
    if verdict.tree_sha256:
        yield f"Weights: `{verdict.tree_sha256}`"


def _folded(summary: str, blocks: Sequence[str]) -> str:
    return "\n\n".join([f"<details><summary>{summary}</summary>", *blocks, "</details>"])


def bullets(lines: Sequence[Line]) -> str:
    items = []
    for line in lines:
        indent = "  " if line.nested else ""
        items.append(f"{indent}- {escape(line.text)}")
    return "\n".join(items)


def table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    lines = [_table_row(header), _table_row(["---" for _ in header]), *map(_table_row, rows[:_MOST_ROWS])]
    if len(rows) > _MOST_ROWS:
        lines.append(f"\nAnd {len(rows) - _MOST_ROWS} more.")
    return "\n".join(lines)


def _table_row(cells: Sequence[str]) -> str:
    return f"| {' | '.join(map(escape, cells))} |"


def escape(text: str) -> str:
    """Names and skills are the user's text: no markup, no links, no mentions."""
    escaped = re.sub(r"([\\`*_\[\]<>|&~$!#])", r"\\\1", printable(" ".join(text.split())))
    return re.sub(r"@|(?<=www)\.|:(?=//)", lambda match: match[0] + "\u200b", escaped)
