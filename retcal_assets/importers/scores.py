"""Scores that are not right or wrong: their range, and the mean over a task's epochs."""

import math
import re
from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean

from retcal_assets.errors import RetcalError
from retcal_assets.importers.bundle import ImportedTask

Range = tuple[float, float]
"""The worst score and the best."""


def read_range(text: str | None) -> Range | None:
    if text is None:
        return None
    figure = r"\s*(-?\d{1,15}(?:\.\d+)?)\s*"
    ends = re.fullmatch(rf"{figure}(?::|\.\.|,|-){figure}", text)
    if not ends or float(ends[1]) == float(ends[2]):
        raise RetcalError(f"--range takes the worst score and the best, as in 1:10, and not {text!r}.")
    return float(ends[1]), float(ends[2])


def scored(task: ImportedTask, value: float, limits: Range | None, name: str) -> ImportedTask:
    worst, best = limits or (0, 1)
    score = round((value - worst) / (best - worst), 9) if math.isfinite(value) else math.nan
    if not 0 <= score <= 1:
        advice = "" if limits else " State the worst and the best possible score, as with --range 1:10."
        raise RetcalError(
            f"{task.where}: {name} is {value:g}, which is not from {worst:g} to {best:g}.{advice}"
        )
    return replace(task, correct=score == 1, score=score)


def averaged(epochs: Sequence[ImportedTask]) -> ImportedTask:
    """One task, with the first epoch's reply. Repeats never count as more tasks."""
    if len(epochs) == 1:
        return epochs[0]
    scores = [float(bool(epoch.correct)) if epoch.score is None else epoch.score for epoch in epochs]
    score = round(fmean(scores), 9)
    return replace(epochs[0], correct=score == 1, score=score, epochs=len(epochs))
