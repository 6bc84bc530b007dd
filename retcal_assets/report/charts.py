"""The main chart: each arm's delta on each screen, with the band.

The Dagster UI gets it on every run and import. It is plain Vega-Lite because importing Altair and
validating with it would take about as long again as drawing does.
"""

import base64

from retcal_assets.report.blocks import points
from retcal_assets.report.drawing import (
    BAND,
    CENTRED,
    GREY,
    INK,
    LINES,
    NARROW,
    VERMILION,
    Spec,
    labels,
    to_png,
)
from retcal_assets.study.readout import Readout

MOST_ARMS, MOST_SCREENS = 10, 12


def main_chart_markdown(readout: Readout) -> str:
    """A Markdown image. Names appear only inside the picture, where no markup can act."""
    if not readout.pairs:
        return "No arm shares a screen with the parent yet."
    image = base64.b64encode(to_png(delta_bars(readout, 640))).decode()
    markdown = f"![Each arm's delta on each screen, with the band](data:image/png;base64,{image})"
    return "\n\n".join(filter(None, [markdown, left_out(readout)]))


def charted(readout: Readout) -> tuple[list[str], list[str]]:
    """The arms with the lowest mean deltas, so that the limit hides no loss, and their last screens."""
    results = readout.calibration.arms
    lowest = set(sorted(results, key=lambda arm: results[arm].pooled_delta or 0)[:MOST_ARMS])
    answered = {screen for arm in lowest for screen in results[arm].screens}
    screens = [screen for screen in readout.screens if screen in answered]
    return [arm for arm in results if arm in lowest], screens[-MOST_SCREENS:]


def left_out(readout: Readout) -> str:
    arms, screens = charted(readout)
    parts = []
    if len(arms) < len(readout.pairs):
        parts.append(f"the {len(arms)} arms with the lowest mean delta, of {len(readout.pairs):,}")
    if len(screens) < len(readout.screens):
        parts.append(f"the last {len(screens)} of {len(readout.screens):,} screens")
    return f"The chart shows {', and '.join(parts)}." if parts else ""


def delta_bars(readout: Readout, width: int) -> Spec:
    """Bars stand upright, or lie on their side on a phone."""
    arms, screens = charted(readout)
    upright = width > NARROW
    group, value = ("x", "y") if upright else ("y", "x")
    width = min(width, 200 + 300 * len(arms))
    arm_labels = labels(arms, width // len(arms) // 7 if upright else 14, 3)
    screen_labels = labels(screens, 24 if upright else 12, 1)
    bars: list[Spec] = [
        {
            "arm": arm_labels[arm],
            "screen": screen_labels[pair.screen],
            "delta": pair.delta,
            "text": points(pair.delta, "+") if pair.delta else "0",
        }
        for arm in arms
        for pair in readout.pairs[arm]
        if pair.screen in screen_labels
    ]
    band, deltas = float(readout.band), [bar["delta"] for bar in bars]
    margin = (0.1 if upright else 0.16) * (max(0, *deltas) - min(-band, *deltas))
    on_scale = {
        "field": "delta",
        "type": "quantitative",
        "scale": {"domain": [min(-band, *deltas) - margin, max(0, *deltas) + margin], "nice": False},
        "axis": {
            "title": f"Delta, of {readout.size:,} tasks",
            "tickMinStep": int(all(delta % 1 == 0 for delta in deltas)),
            "tickCount": 6 if upright else 4,
        },
    }
    by_screen = {"field": "screen", "type": "nominal", "scale": {"domain": list(screen_labels.values())}}
    placed = {
        group: {
            "field": "arm",
            "type": "nominal",
            "scale": {"domain": list(arm_labels.values()), "paddingInner": 0.25, "paddingOuter": 0.15},
            "axis": {"title": None, "labelAngle": 0, "labelExpr": LINES}
            | ({} if upright else {"labelOffset": {"expr": CENTRED}}),
        },
        f"{group}Offset": by_screen,
        value: on_scale,
    }
    longest = max(map(len, screen_labels.values()))
    shades = {
        **by_screen,
        # One hue from light to dark keeps the screens' order readable without telling colours apart.
        "scale": {
            "domain": list(screen_labels.values()),
            "range": _blues(len(screens)),
        },
        "legend": {"title": "Screen", "symbolType": "square", "columns": max(1, width // (7 * longest + 36))},
    }

    def line(at: float, **mark: object) -> Spec:
        return {"data": {"values": [{"delta": at}]}, "mark": mark, "encoding": {value: on_scale}}

    shaded = line(-band, type="rect", color=BAND)
    shaded["encoding"][f"{value}2"] = {"datum": 0}
    caption = {"type": "text", "text": f"band {-band:.3g}", "color": VERMILION, "fontWeight": "bold"}
    caption_place = {"x": width, "align": "left", "dx": 6} if upright else {"y": 0, "dy": -8}
    numbers = [
        {
            "data": {"values": [bar for bar in bars if (bar["delta"] < 0) == (side < 0)]},
            "mark": {"type": "text", "fontSize": 11, "color": INK, "baseline": "middle"}
            | ({"dy": -9 * side} if upright else {"dx": 4 * side, "align": "left" if side > 0 else "right"}),
            "encoding": {**placed, "text": {"field": "text"}},
        }
        for side in (-1, 1)
        if not upright or width / len(arms) / len(screens) > 22
    ]
    return {
        "width": width if upright else width - 40,
        "height": 250 if upright else len(arms) * max(48, 18 * len(screens)),
        "layer": [
            shaded,
            {"data": {"values": bars}, "mark": "bar", "encoding": {**placed, "color": shades}},
            line(0, type="rule", color=GREY),
            line(-band, type="rule", color=VERMILION, strokeDash=[6, 4], strokeWidth=1.5),
            line(-band, **caption, **caption_place, fontSize=12),
            *numbers,
        ],
    }


def _blues(count: int) -> list[str]:
    light, dark = (140, 196, 232), (8, 58, 110)
    shares = [index / (count - 1) for index in range(count)] if count > 1 else [0.6]
    return [
        "#" + "".join(f"{round(a + (b - a) * share):02x}" for a, b in zip(light, dark, strict=True))
        for share in shares
    ]
