"""Where one of several is to be shipped: a training run's curve, and a ladder of conversions."""

from retcal_assets.evaluation import curve, ladder
from retcal_assets.report import plots
from retcal_assets.report.blocks import Figure, Styled, Value, drawn, table_of
from retcal_assets.report.evidence import Evidence, Run
from retcal_assets.store.schema import Row

_MOST_RUNS, _MOST_PANELS = 3, 20


def curve_figures(evidence: Evidence) -> list[Figure]:
    return [_curve(run) for run in evidence.runs[:_MOST_RUNS]]


def _curve(run: Run) -> Figure:
    header, rows = curve.curve_table(run.results)
    lines, steps = curve.series(run.results), [result["step"] for result in run.results]
    story = [
        *curve.onset_lines(run.results),
        curve.pick_lines(run.results, run.confirmation)[0],
    ]
    return Figure(
        f"The checkpoints in {run.name}",
        " ".join(story),
        table_of(header, (_with_badge(row, 2) for row in rows), "the first"),
        drawn(plots.step_curves, steps, lines[:_MOST_PANELS]) if lines else {},
        f"{curve.CURVE_NOTE} In the chart, that is a triangle, and the shading is the 95% interval.",
    )


def ladders(evidence: Evidence) -> list[list[Row]]:
    """One for each control that conversions were gated against."""
    by_control: dict[str, list[Row]] = {}
    for gate in evidence.standings:
        arm = evidence.catalog.pinned.get(gate.attempt.arm.name)
        if gate.result and not gate.replaced and arm and (arm.files.gguf or arm.files.quantization):
            by_control.setdefault(gate.attempt.controls[0].name, []).append(gate.result)
    found = (
        ladder.rungs(evidence.catalog, name, results) for name, results in by_control.items() if results[1:]
    )
    return list(filter(None, found))


def ladder_figures(evidence: Evidence) -> list[Figure]:
    figures = []
    for rungs in ladders(evidence):
        rows = [_with_badge(row, 5) for row in ladder.ladder_rows(rungs)]
        table = table_of(ladder.HEADER, rows, "the largest")
        figures.append(Figure(f"Conversions of {rungs[0]['arm']}", ladder.pick_line(rungs), table))
    return figures


def _with_badge(row: list[str], column: int) -> list[Value]:
    return [Styled(text, f"badge {text.split()[-1]}") if n == column else text for n, text in enumerate(row)]
