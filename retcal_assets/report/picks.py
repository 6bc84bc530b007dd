"""In words and tables, which of several to ship: a checkpoint of a training run, or a rung of a ladder."""

from collections.abc import Sequence
from typing import NamedTuple

from retcal_assets.evaluation.curve import Curve, Onset, Series, overturned_to
from retcal_assets.evaluation.ladder import Rung, smallest_passing
from retcal_assets.evaluation.verdicts.verdict import Verdict
from retcal_assets.names import counted
from retcal_assets.report.figures import in_points, interval_in_points
from retcal_assets.report.wording import tasks_asked

CURVE_NOTE = "Points against the base, where less is always worse. * marks a loss."
LADDER_HEADER = ("model", "size", "tokens/s", "points", "95% interval", "verdict")


class Pick(NamedTuple):
    sentence: str
    next_step: str | None = None

    @property
    def lines(self) -> list[str]:
        return [self.sentence, f"Next: {self.next_step}"] if self.next_step else [self.sentence]


def curve_table(curve: Curve) -> tuple[list[str], list[list[str]]]:
    """A row for each checkpoint."""
    lines = curve.series()
    rows = []
    for index, checkpoint in enumerate(curve.checkpoints):
        figures = [_point(line, index) for line in lines]
        rows.append([checkpoint.arm, str(checkpoint.step), _status(checkpoint), *figures])
    return ["checkpoint", "step", "verdict", *(_heading(line, lines) for line in lines)], rows


def _heading(line: Series, lines: Sequence[Series]) -> str:
    shares_its_name = any(other.name == line.name and other is not line for other in lines)
    return f"{line.name} ({line.kind})" if shares_its_name else line.name


def _point(line: Series, index: int) -> str:
    points = line.points[index]
    if points is None:
        return ""
    star = "*" if line.lost[index] else ""
    return f"{round(points):+}{star}"


def _status(checkpoint: Verdict) -> str:
    later = overturned_to(checkpoint)
    return f"pass, then {later}" if later else checkpoint.verdict


def onset_lines(curve: Curve) -> list[str]:
    lines = []
    for checkpoint in curve.checkpoints:
        if overturned_to(checkpoint) == "fail":
            lines.append(f"Step {checkpoint.step} failed its confirmation, so a loss may begin there.")
    by_arm: dict[str, list[Onset]] = {}
    for onset in curve.onsets():
        by_arm.setdefault(onset.arm, []).append(onset)
    for onsets in by_arm.values():
        first = onsets[0]
        when = "the first checkpoint" if first.after is None else f"after step {first.after}"
        lines.append(
            f"Loss begins at step {first.step}, {when}: {', '.join(onset.name for onset in onsets)}."
        )
    return lines


def run_pick(curve: Curve) -> Pick:
    confirmation = curve.confirmation
    if not confirmation:
        if any(checkpoint.verdict == "pass" for checkpoint in curve.checkpoints):
            return Pick(
                "There is no pick, since no checkpoint that passes is confirmed.",
                "`retcal check BASE RUN_FOLDER` confirms one, unless each has failed that before.",
            )
        return Pick("There is no pick, since no checkpoint passes.", "save earlier, or train more gently.")
    screens = f"{counted(tasks_asked(confirmation), 'task')} that did not choose it"
    if confirmation.verdict != "pass":
        return Pick(
            f"There is no pick. {confirmation.arm} passed at first, but was not confirmed on "
            f"{screens}: {confirmation.verdict}.",
            "--redraw tries the next best checkpoint. This attempt stays on record, so that one must pass twice.",
        )
    sentence = f"Pick: {confirmation.arm}, at step {confirmation.step}, confirmed on {screens}."
    for gain in confirmation.summary.better:
        sentence += f" {gain}"
    if confirmation.confirms > 1:
        sentence += " It passed twice, since an earlier confirmation in this run did not pass."
    if confirmation.standing.verdict != "pass":
        sentence += f" But {confirmation.standing.verdict.upper()} still stands for it, from another check."
    return Pick(sentence)


def ladder_rows(ladder: Sequence[Rung]) -> list[list[str]]:
    rows = []
    for rung in ladder:
        size = f"{rung.bytes / 1e9:.2f} GB" if rung.bytes >= 1e9 else f"{rung.bytes / 1e6:.3g} MB"
        speed = "" if rung.tokens_per_second is None else f"{rung.tokens_per_second:,.0f}"
        interval = interval_in_points(rung.low, rung.high)
        rows.append([rung.arm, size, speed, in_points(rung.points), interval, rung.verdict or "the base"])
    return rows


def ladder_pick(ladder: Sequence[Rung], confirmation: Verdict | None = None) -> str:
    pick = smallest_passing(ladder)
    if confirmation and confirmation.arm == pick:
        return f"Pick: {pick}, the smallest that passes. It passed again on tasks that did not choose it."
    return f"Pick: {pick}, the smallest that passes." if pick else "There is no pick, since none passes."
