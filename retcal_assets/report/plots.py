"""The page's other charts, in Altair. Each takes plain rows and a width."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import altair as alt

from retcal_assets.report import drawing
from retcal_assets.report.drawing import BLUE, CENTRED, GREY, INK, LINES, NARROW, VERMILION, Spec, labels
from retcal_assets.stats.planning import Plan

_LOOKS = {
    "real loss": (VERMILION, "triangle-down"),
    "within noise": (BLUE, "circle"),
    "real gain": (drawing.GREEN, "triangle-up"),
    "no interval": (GREY, "square"),
    "fail": (VERMILION, "triangle-down"),
    "undecided": (GREY, "square"),
    "pass": (BLUE, "circle"),
    "mean ± 2 SD": (BLUE, "stroke"),
    "reading inside": (INK, "circle"),
    "reading outside": (VERMILION, "diamond"),
}
_CURVE_COLOURS = (drawing.ORANGE, drawing.PURPLE, drawing.GREEN, BLUE, INK)
_CURVE_SHAPES = ("square", "diamond", "triangle-up", "circle", "cross")
_CURVE_DASHES = ([2, 3], [6, 3], [10, 3], [1, 0], [3, 7])


class Span(NamedTuple):
    """A point, and an interval on its row. `look` names its colour and shape in the legend."""

    row: str
    value: float | None
    low: float | None
    high: float | None
    look: str
    band: float | None = None


class Heat(NamedTuple):
    column: str
    skill: str
    net: int
    tasks: int
    alert: bool


def spans(items: Sequence[Span], width: int, title: str) -> Spec:
    narrow = width <= NARROW
    rows = labels((item.row for item in items), 17 if narrow else 44, 4 if narrow else 2)
    values = [item._asdict() | {"row": rows[item.row], "band": item.band and -item.band} for item in items]
    looks = [look for look in _LOOKS if any(item.look == look for item in items)]
    colours, shapes = zip(*(_LOOKS[look] for look in looks), strict=True)
    step = 16 + 14 * max(label.count("\n") + 1 for label in rows.values())
    axis = alt.Axis(title=title, tickCount=4 if narrow else 10, grid=True)
    legend = alt.Legend(columns=2 if narrow else 4)
    colour = alt.Color("look:N", scale=alt.Scale(domain=looks, range=colours), legend=legend)
    base = alt.Chart(alt.InlineData(values)).encode(_rows("row", rows))

    def across(field: str) -> alt.X:
        return alt.X(f"{field}:Q", axis=axis, scale=alt.Scale(padding=12))

    return alt.layer(
        alt.Chart(alt.InlineData([{"zero": 0}])).mark_rule(color=GREY).encode(across("zero")),
        base.mark_tick(color=VERMILION, thickness=2, size=step, opacity=0.7).encode(across("band")),
        base.mark_rule(strokeWidth=2.5).encode(across("low"), alt.X2("high"), colour),
        base.mark_point(filled=True, size=130, opacity=1).encode(
            across("value"), colour, alt.Shape("look:N", scale=alt.Scale(domain=looks, range=shapes))
        ),
        width=width - (60 if narrow else 200),
        height=step * len(rows),
    ).to_dict()


def heat_map(cells: Sequence[Heat], width: int) -> Spec:
    narrow = width <= NARROW
    count = len({cell.column for cell in cells})
    step = min(150, (width - (40 if narrow else 120)) // count)
    upended = step < 70
    lines = 5 if not upended else 2 if step > 30 else 1
    columns = labels((cell.column for cell in cells), 22 if upended else step // 7, lines)
    skills = labels((cell.skill for cell in cells), 14 if narrow else 36, 1)
    values = [
        {
            "column": columns[cell.column],
            "skill": skills[cell.skill],
            "share": cell.net / cell.tasks,
            "text": (f"{cell.net:+}" if cell.net else "0") + "*" * cell.alert,
        }
        for cell in cells
    ]
    # Without a floor, one stray flip would be painted as darkly as a collapse.
    reach = max(0.25, *(abs(cell.net) / cell.tasks for cell in cells))
    axis = alt.Axis(title=None, orient="top", labelExpr=LINES, labelAngle=-90 if upended else 0)
    if upended:
        axis.labelOffset = alt.ExprRef(CENTRED)
    else:
        axis.labelPadding = 6 + 14 * max(label.count("\n") for label in columns.values())
    base = alt.Chart(alt.InlineData(values)).encode(
        alt.X("column:N", scale=alt.Scale(domain=list(columns.values())), axis=axis), _rows("skill", skills)
    )
    shade = alt.Color(
        "share:Q",
        scale=alt.Scale(
            domain=[-reach, 0, reach], range=["#e8833a", "#f6f7f8", "#5aa7d8"], interpolate="rgb"
        ),
        legend=alt.Legend(
            title="Net flips, as a share of the skill's tasks", titleLimit=0, format="+.0%", orient="bottom"
        ),
    )
    return alt.layer(
        base.mark_rect(stroke="white", strokeWidth=2).encode(shade),
        base.mark_text(color=INK, fontSize=12 if step > 30 else 9).encode(text="text:N"),
        width=step * count,
        height=26 * len(skills),
    ).to_dict()


def fail_curves(plan: Plan, width: int) -> Spec:
    narrow = width <= NARROW
    values = [
        {"protocol": protocol, "loss": point.loss, "fail": point.fail}
        for protocol, points in plan.curves.items()
        for point in points
    ]
    protocols = list(plan.curves)
    colours = alt.Scale(domain=protocols, range=_CURVE_COLOURS)
    shapes = alt.Scale(domain=protocols, range=_CURVE_SHAPES)
    dashes = alt.Scale(domain=protocols, range=_CURVE_DASHES)
    loss = alt.X(
        "loss:Q", title="True loss, in tasks per screen", axis=alt.Axis(values=plan.losses, format=".3~r")
    )
    base = alt.Chart(alt.InlineData(values)).encode(
        loss,
        alt.Y("fail:Q", title="Chance of failing", axis=alt.Axis(format="%", tickCount=5)).scale(
            domain=[0, 1]
        ),
        alt.Color("protocol:N", scale=colours, legend=alt.Legend(columns=2 if narrow else 5)),
    )
    band = alt.Chart(alt.InlineData([{"loss": plan.band}])).encode(loss)
    return alt.layer(
        band.mark_rule(color=VERMILION, strokeDash=[6, 4], strokeWidth=1.5),
        band.mark_text(text="band", color=VERMILION, fontWeight="bold", fontSize=12, y=10, dx=-20),
        base.mark_line(strokeWidth=2).encode(alt.StrokeDash("protocol:N", scale=dashes, legend=None)),
        base.mark_point(filled=True, size=70, opacity=1).encode(alt.Shape("protocol:N", scale=shapes)),
        width=width,
        height=220 if narrow else 260,
    ).to_dict()


def _rows(field: str, names: Mapping[str, str]) -> alt.Y:
    axis = alt.Axis(title=None, labelExpr=LINES, labelOffset=alt.ExprRef(CENTRED))
    return alt.Y(f"{field}:N", scale=alt.Scale(domain=list(names.values())), axis=axis)
