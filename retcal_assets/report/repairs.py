"""A repair in words and as a table, for a terminal, the report and the UI."""

from pathlib import Path

from retcal_assets.repair.result import Repair, Trial
from retcal_assets.report.figures import in_points
from retcal_assets.report.wording import tasks_asked

TRIALS_HEADER = ("tried", "gain kept", "general skills, in points", "verdict")


def heading(repair: Repair) -> str:
    if not repair.fixed or not repair.confirmation:
        return f"{repair.model}: NOT FIXED"
    tasks = tasks_asked(repair.confirmation)
    return f"{Path(repair.fixed).name}: PASS, confirmed on {tasks:,} tasks that the repair never saw"


def trial_rows(repair: Repair) -> list[list[str]]:
    """Nothing where there was no search."""
    if all(trial.gain_kept is None for trial in repair.trials):
        return []
    return [
        [
            trial.what,
            "" if trial.gain_kept is None else f"{trial.gain_kept:.0%}",
            in_points(trial.points),
            _outcome(trial),
        ]
        for trial in repair.trials
    ]


def _outcome(trial: Trial) -> str:
    if trial.failed:
        return f"fail: {', '.join(trial.failed)}"
    if trial.confirmed:
        return "pass, confirmed"
    return trial.verdict or "not checked"
