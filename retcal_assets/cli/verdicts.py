"""Verdicts on a terminal."""

from collections.abc import Sequence

from retcal_assets.cli.output import say, show_table
from retcal_assets.evaluation.answer import Answer
from retcal_assets.evaluation.curve import Curve
from retcal_assets.evaluation.verdicts.verdict import Verdict
from retcal_assets.repair.result import Repair
from retcal_assets.report import figures, picks, repairs, wording

_A_POINT = "A point is one task in a hundred. What held lost no more than its limit allows."


def show_check(answer: Answer) -> None:
    curve = answer.curve
    for verdict in curve.telling if curve else answer.deciding:
        say(f"{verdict.arm}: {wording.verdict_text(verdict)}{wording.which_attempt(verdict)}")
        _show_summary(verdict)
        notes = wording.attempt_lines(verdict.other_attempts)
        if verdict.verdict != "fail":
            notes = [*map(figures.rate_line, verdict.against.values()), *notes]
        _show_explanation(verdict, notes)
        say()
    for error in answer.errors:
        say(f"{error.arm}: ERROR, so it has no verdict.")
    if curve:
        _show_curve(curve)
        if answer.pick and answer.verdict in ("fail", "undecided"):
            say(
                "The model in the run's own folder does not pass, and so neither does this check. Ship the pick."
            )
    elif answer.ladder:
        show_table(picks.LADDER_HEADER, picks.ladder_rows(answer.ladder))
        say(picks.ladder_pick(answer.ladder, answer.confirmation))
    elif len(answer.results) > 1:
        say(wording.tally(answer.results))
    if any(verdict.screens for verdict in answer.results):
        say(_A_POINT)
    if answer.report:
        say(f"The report is at {answer.report}")


def show_repair(repair: Repair) -> None:
    say(repairs.heading(repair))
    for line in (*repair.changes, *repair.lines):
        say(line, "  ")
    if repair.fixed and repair.confirmation:
        say()
        _show_summary(repair.confirmation)
        for line in wording.finding_lines(repair.confirmation):
            say(line, "  ")
    rows = repairs.trial_rows(repair)
    if rows:
        say()
        show_table(repairs.TRIALS_HEADER, rows, "  ")
    say()
    if repair.next:
        say(f"Next: {repair.next}")
    if repair.confirmation or rows:
        say(_A_POINT)
    if repair.fixed:
        say(f"The copy is at {repair.fixed}")
    if repair.report:
        say(f"The report is at {repair.report}")


def _show_summary(verdict: Verdict) -> None:
    for label, sentence in wording.summary_rows(verdict):
        say(sentence, f"  {label:<8} ", hanging=True)
    say()


def show_gate(verdicts: Sequence[Verdict]) -> None:
    for verdict in verdicts:
        say(f"{verdict.arm}: {wording.verdict_text(verdict)} ({wording.headline(verdict)})")
        if verdict.explanation:
            _show_explanation(verdict)
        for control in verdict.against:
            _show_outcome(verdict, control)
        for line in wording.attempt_lines(verdict.other_attempts):
            say(line, "  ")
        say()
    for line in figures.family_lines(verdicts):
        say(line)
    say(wording.tally(verdicts))


def _show_explanation(verdict: Verdict, notes: Sequence[str] = ()) -> None:
    for line in wording.explanation(verdict):
        say(line.text, "    " if line.nested else "  ")
    for note in notes:
        say(note, "  ")
    if len(verdict.benchmarks) > 1:
        show_table(figures.CHECK_HEADER, figures.check_rows(verdict), "    ")
    for line in wording.next_lines(verdict):
        say(line.text, "  ")


def _show_outcome(verdict: Verdict, control: str) -> None:
    outcome = verdict.against[control]
    say(f"Against {control}: {outcome.verdict}", "  ")
    if len(verdict.benchmarks) > 1:  # The explanation's table has each one's figures.
        say(figures.rate_line(outcome), "    ")
        return
    for line in figures.control_lines(outcome):
        say(line, "    ")
    rows = figures.skill_rows(outcome, flipped_only=True)
    if rows and len(outcome.skills) > 1:
        show_table(figures.SKILL_HEADER, rows, "    ")


def _show_curve(curve: Curve) -> None:
    show_table(*picks.curve_table(curve))
    say(picks.CURVE_NOTE)
    say()
    for line in (*picks.onset_lines(curve), *picks.run_pick(curve).lines):
        say(line)
