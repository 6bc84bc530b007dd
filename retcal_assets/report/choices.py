"""Where one of several is to be shipped: a training run's curve, and a ladder of conversions."""

from collections.abc import Iterator, Sequence

from retcal_assets.evaluation.curve import overturned_to
from retcal_assets.evaluation.ladder import Rung, is_conversion, rungs
from retcal_assets.evaluation.verdicts.verdict import Verdict
from retcal_assets.report import picks, plots
from retcal_assets.report.blocks import Figure, Styled, Value, drawn, table_of
from retcal_assets.report.evidence import Evidence, Run
from retcal_assets.report.trades import run_figure

_MOST_RUNS, _MOST_PANELS = 3, 20


def curve_figures(evidence: Evidence) -> list[Figure]:
    figures = []
    for run in evidence.runs[:_MOST_RUNS]:
        figures += [run_figure(run), _curve(run)]
    return [figure for figure in figures if figure]


def _curve(run: Run) -> Figure:
    curve = run.curve
    header, rows = picks.curve_table(curve)
    looks = [overturned_to(checkpoint) or checkpoint.verdict for checkpoint in curve.checkpoints]
    lines = curve.series()[:_MOST_PANELS]
    steps = [checkpoint.step for checkpoint in curve.checkpoints]
    return Figure(
        f"The checkpoints in {run.name}",
        " ".join([*picks.onset_lines(curve), picks.run_pick(curve).sentence]),
        table_of(header, _with_badges(rows, header.index("verdict"), looks), "the first"),
        drawn(plots.step_curves, steps, lines) if lines else {},
        f"{picks.CURVE_NOTE} In the chart, that is a triangle, and the shading is the 95% interval.",
    )


def ladders(evidence: Evidence) -> list[list[Rung]]:
    """One for each control that several conversions were gated against."""
    by_control: dict[str, list[Verdict]] = {}
    for gate in evidence.standings:
        if gate.result and not gate.replaced and is_conversion(evidence.catalog, gate.plan.arm.name):
            by_control.setdefault(gate.plan.controls[0].name, []).append(gate.result)
    found = []
    for control, verdicts in by_control.items():
        ladder = rungs(evidence.catalog, control, verdicts) if len(verdicts) > 1 else None
        if ladder:
            found.append(ladder)
    return found


def ladder_figures(evidence: Evidence) -> list[Figure]:
    figures = []
    for ladder in ladders(evidence):
        looks = [rung.verdict or "parent" for rung in ladder]
        rows = _with_badges(picks.ladder_rows(ladder), picks.LADDER_HEADER.index("verdict"), looks)
        table = table_of(picks.LADDER_HEADER, rows, "the largest")
        figures.append(Figure(f"Conversions of {ladder[0].arm}", picks.ladder_pick(ladder), table))
    return figures


def _with_badges(rows: Sequence[list[str]], column: int, looks: Sequence[str]) -> Iterator[list[Value]]:
    for row, look in zip(rows, looks, strict=True):
        yield [*row[:column], Styled(row[column], f"badge {look}"), *row[column + 1 :]]
