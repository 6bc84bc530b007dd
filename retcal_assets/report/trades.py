"""Gain against loss: for the checkpoints of a run, and for all that a repair tried."""

from dataclasses import dataclass

from retcal_assets.checks.result import CheckResult
from retcal_assets.evaluation.verdicts.verdict import Verdict
from retcal_assets.repair.result import Repair
from retcal_assets.report import plots, repairs
from retcal_assets.report.blocks import Figure, Listing, drawn
from retcal_assets.report.evidence import Evidence, Run
from retcal_assets.report.figures import in_points
from retcal_assets.report.plots import Trade

_MOST_REPAIRS = 10
_LOSS = "General skills, in points against the base"


@dataclass(frozen=True)
class ShownRepair:
    anchor: str
    heading: str
    verdict: str
    changes: list[str]
    lines: list[str]
    next: str | None
    figure: Figure | None


def shown_repairs(evidence: Evidence) -> list[ShownRepair]:
    """The newest first."""
    shown = []
    for number, repair in enumerate(evidence.repairs[:_MOST_REPAIRS], 1):
        shown.append(
            ShownRepair(
                f"repair-{number}",
                repairs.heading(repair),
                repair.verdict,
                repair.changes,
                repair.lines,
                repair.next,
                _tried(repair),
            )
        )
    return shown


def _tried(repair: Repair) -> Figure | None:
    rows = repairs.trial_rows(repair)
    if not rows:
        return None
    trades = [
        Trade(trial.what, 100 * trial.gain_kept, trial.points, trial.verdict)
        for trial in repair.trials
        if trial.gain_kept is not None and trial.points is not None and trial.verdict
    ]
    return Figure(
        f"What was tried on {repair.model}",
        "Each copy that was checked, by the gain that it keeps and by its general skills. Up and right is better.",
        Listing(repairs.TRIALS_HEADER, rows),
        drawn(plots.trades, trades, "Gain kept, in percent", _LOSS) if trades else {},
    )


def run_figure(run: Run) -> Figure | None:
    """None unless its checkpoints were asked task files beside fresh tasks."""
    trades = []
    for checkpoint in run.curve.checkpoints:
        totals = [check for check in checkpoint.checks if check.is_total and check.points is not None]
        if len(totals) > 1 and not checkpoint.retrospective:
            general, *own = totals
            trades.append(
                Trade(
                    f"step {checkpoint.step}", _gain(checkpoint, own), general.points or 0, checkpoint.verdict
                )
            )
    if not trades:
        return None
    rows = [[one.name, in_points(one.gain), in_points(one.loss), one.look] for one in trades]
    return Figure(
        f"Gain against loss in {run.name}",
        "Each checkpoint, by its score on your tasks and by its general skills. Up and right is better.",
        Listing(("checkpoint", "your tasks", "general skills", "verdict"), rows),
        drawn(plots.trades, trades, "Your tasks, in points against the base", _LOSS),
    )


def _gain(checkpoint: Verdict, totals: list[CheckResult]) -> float:
    meant = [check for check in totals if check.name in checkpoint.policy.improve] or totals
    return sum(check.points or 0 for check in meant) / len(meant)
