"""The page's other charts. Each takes plain rows and a width."""

from collections.abc import Sequence
from typing import NamedTuple

from retcal_assets.evaluation.curve import Series
from retcal_assets.report.drawing import (
    BAND_LABEL,
    BAND_LINE,
    BLUE,
    CENTRED,
    GREEN,
    GREY,
    INK,
    LINES,
    NARROW,
    ORANGE,
    PURPLE,
    VERMILION,
    Spec,
    amount,
    category,
    labels,
    layer,
)
from retcal_assets.stats.planning import Plan

_LOOKS = {
    "real loss": (VERMILION, "triangle-down"),
    "within noise": (BLUE, "circle"),
    "real gain": (GREEN, "triangle-up"),
    "no interval": (GREY, "square"),
    "fail": (VERMILION, "triangle-down"),
    "undecided": (GREY, "square"),
    "void": (ORANGE, "cross"),
    "pass": (BLUE, "circle"),
    "mean ± 2 SD": (BLUE, "stroke"),
    "reading inside": (INK, "circle"),
    "reading outside": (VERMILION, "diamond"),
}
_CURVE_COLOURS = (ORANGE, PURPLE, GREEN, BLUE, INK)
_CURVE_SHAPES = ("square", "diamond", "triangle-up", "circle", "cross")
_CURVE_DASHES = ([2, 3], [6, 3], [10, 3], [1, 0], [3, 7])
_MOST_LABELLED = 12
_POINT = {"type": "point", "filled": True, "opacity": 1}
_ROW_AXIS = {"title": None, "labelExpr": LINES, "labelOffset": CENTRED}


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


class Trade(NamedTuple):
    name: str
    gain: float
    loss: float
    """In points, and below zero for a loss."""
    look: str


def trades(items: Sequence[Trade], gain_title: str, loss_title: str, width: int) -> Spec:
    values = [item._asdict() for item in items]
    looks = [look for look in _LOOKS if look in {item.look for item in items}]
    colours, shapes = zip(*(_LOOKS[look] for look in looks), strict=True)
    x = amount("gain", {"title": gain_title, "tickCount": 5}, padding=40)
    y = amount("loss", {"title": loss_title, "tickCount": 5}, padding=24)
    colour, shape = category("look", looks, range=colours), category("look", looks, range=shapes)
    layers = [
        layer([{"loss": 0}], {"type": "rule", "color": GREY}, y=y),
        layer(values, _POINT | {"size": 130}, x=x, y=y, color=colour, shape=shape),
    ]
    if len(items) <= _MOST_LABELLED:
        layers.append(
            layer(values, {"type": "text", "color": INK, "dy": -14}, x=x, y=y, text={"field": "name"})
        )
    return {"layer": layers, "width": min(width, 620), "height": 280}


def spans(items: Sequence[Span], title: str, width: int) -> Spec:
    narrow = width <= NARROW
    rows = labels((item.row for item in items), 17 if narrow else 44, 4 if narrow else 2)
    values = [item._asdict() | {"row": rows[item.row], "band": item.band and -item.band} for item in items]
    used = {item.look for item in items}
    looks = [look for look in _LOOKS if look in used]
    colours, shapes = zip(*(_LOOKS[look] for look in looks), strict=True)
    step = 16 + 14 * max(label.count("\n") + 1 for label in rows.values())
    colour = category("look", looks, range=colours) | {"legend": {"columns": 2 if narrow else 4}}
    shape = category("look", looks, range=shapes)
    y = category("row", rows.values()) | {"axis": _ROW_AXIS}
    axis = {"title": title, "tickCount": 4 if narrow else 10, "grid": True}
    x = {field: amount(field, axis, padding=12) for field in ("band", "low", "value")}
    tick = {"type": "tick", "color": VERMILION, "thickness": 2, "size": step, "opacity": 0.7}
    line = {"type": "rule", "strokeWidth": 2.5}
    layers = [
        layer([{"value": 0}], {"type": "rule", "color": GREY}, x=x["value"]),
        layer(values, tick, x=x["band"], y=y),
        layer(values, line, x=x["low"], x2={"field": "high"}, y=y, color=colour),
        layer(values, _POINT | {"size": 130}, x=x["value"], y=y, color=colour, shape=shape),
    ]
    return {"layer": layers, "width": width - (60 if narrow else 200), "height": step * len(rows)}


def heat_map(cells: Sequence[Heat], width: int) -> Spec:
    narrow = width <= NARROW
    count = len({cell.column for cell in cells})
    step = min(150, (width - (40 if narrow else 120)) // count)
    upended = step < 70
    lines = 5
    if upended:
        lines = 2 if step > 30 else 1
    columns = labels((cell.column for cell in cells), 22 if upended else step // 7, lines)
    skills = labels((cell.skill for cell in cells), 14 if narrow else 36, 1)
    values = [
        {
            "column": columns[cell.column],
            "skill": skills[cell.skill],
            "share": cell.net / cell.tasks,
            "text": (f"{cell.net:+}" if cell.net else "0") + ("*" if cell.alert else ""),
        }
        for cell in cells
    ]
    # Without a floor, one stray flip would be painted as darkly as a collapse.
    reach = max(0.25, *(abs(cell.net) / cell.tasks for cell in cells))
    axis: Spec = {"title": None, "orient": "top", "labelExpr": LINES, "labelAngle": -90 if upended else 0}
    if upended:
        axis["labelOffset"] = CENTRED
    else:
        axis["labelPadding"] = 6 + 14 * max(label.count("\n") for label in columns.values())
    x = category("column", columns.values()) | {"axis": axis}
    y = category("skill", skills.values()) | {"axis": _ROW_AXIS}
    scale = {"domain": [-reach, 0, reach], "range": ["#e8833a", "#f6f7f8", "#5aa7d8"], "interpolate": "rgb"}
    title = "Net change, as a share of the skill's tasks"
    legend = {"title": title, "titleLimit": 0, "format": "+.0%", "orient": "bottom"}
    shade = {"field": "share", "type": "quantitative", "scale": scale, "legend": legend}
    text = {"type": "text", "color": INK, "fontSize": 12 if step > 30 else 9}
    layers = [
        layer(values, {"type": "rect", "stroke": "white", "strokeWidth": 2}, x=x, y=y, color=shade),
        layer(values, text, x=x, y=y, text={"field": "text"}),
    ]
    return {"layer": layers, "width": step * count, "height": 26 * len(skills)}


def fail_curves(plan: Plan, width: int) -> Spec:
    narrow = width <= NARROW
    values = []
    for protocol, points in plan.curves.items():
        values += [vars(point) | {"protocol": protocol} for point in points]
    x = amount("loss", {"title": "True loss, in tasks per screen", "values": plan.losses, "format": ".3~r"})
    y = amount("fail", {"title": "Chance of failing", "format": "%", "tickCount": 5}, domain=[0, 1])
    colour, shape, dash = (
        category("protocol", plan.curves, range=looks)
        for looks in (_CURVE_COLOURS, _CURVE_SHAPES, _CURVE_DASHES)
    )
    colour["legend"], dash["legend"] = {"columns": 2 if narrow else 5}, None
    layers = [
        layer([{"loss": plan.band}], BAND_LINE, x=x),
        layer([{"loss": plan.band}], BAND_LABEL | {"text": "band", "y": 10, "dx": -20}, x=x),
        layer(values, {"type": "line", "strokeWidth": 2}, x=x, y=y, color=colour, strokeDash=dash),
        layer(values, _POINT | {"size": 70}, x=x, y=y, color=colour, shape=shape),
    ]
    return {"layer": layers, "width": width, "height": 220 if narrow else 260}


def step_curves(steps: Sequence[int], lines: Sequence[Series], width: int) -> Spec:
    """A small panel for each check, all on one scale."""
    columns = 2 if width <= NARROW else 5
    titles = [f"{line.name} (health)" if line.kind == "health" else line.name for line in lines]
    names = labels(titles, 24, 1)
    values = []
    for name, line in zip(names.values(), lines, strict=False):
        for index, step in enumerate(steps):
            if line.points[index] is None:
                continue
            figures = {"points": line.points[index], "low": line.low[index], "high": line.high[index]}
            look = "fail" if line.lost[index] else "pass"
            values.append({"name": name, "step": step, **figures, "look": look})
    x = amount(
        "step",
        {"title": "Step", "tickCount": 4, "grid": False, "format": "~s"},
        zero=False,
        nice=False,
        padding=6,
    )
    y = {field: amount(field, {"title": "Points", "tickCount": 5}) for field in ("points", "low")}
    colours, shapes = zip(_LOOKS["pass"], _LOOKS["fail"], strict=True)
    colour, shape = (
        category("look", ("pass", "fail"), range=looks) | {"legend": None} for looks in (colours, shapes)
    )
    layers = [
        {
            "mark": {"type": "area", "color": BLUE, "opacity": 0.15},
            "encoding": {"x": x, "y": y["low"], "y2": {"field": "high"}},
        },
        {"mark": {"type": "line", "color": BLUE}, "encoding": {"x": x, "y": y["points"]}},
        {
            "mark": _POINT | {"size": 45},
            "encoding": {"x": x, "y": y["points"], "color": colour, "shape": shape},
        },
    ]
    heading = {"title": None, "labelFontSize": 12, "labelColor": INK, "labelPadding": 2}
    return {
        "data": {"values": values},
        "facet": {"field": "name", "type": "nominal", "sort": list(names.values()), "header": heading},
        "columns": columns,
        "spec": {"layer": layers, "width": width // columns - 5, "height": 110},
    }
