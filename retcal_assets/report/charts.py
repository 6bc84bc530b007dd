"""The main chart: each arm's delta on each screen, with the band. The Dagster UI gets it too."""

import base64

from retcal_assets.calibration.readout import Readout
from retcal_assets.report.blocks import points
from retcal_assets.report.drawing import (
    BAND,
    BAND_LABEL,
    BAND_LINE,
    CENTRED,
    GREY,
    INK,
    LINES,
    NARROW,
    Spec,
    amount,
    category,
    labels,
    layer,
    to_png,
)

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
    answered = set[str]().union(*(results[arm].screens for arm in lowest))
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
    bars: list[Spec] = []
    for arm in arms:
        for pair in readout.pairs[arm]:
            if pair.screen in screen_labels:
                text = points(pair.delta, "+") if pair.delta else "0"
                bars.append(
                    {
                        "arm": arm_labels[arm],
                        "screen": screen_labels[pair.screen],
                        "delta": pair.delta,
                        "text": text,
                    }
                )
    band, deltas = float(readout.band), [bar["delta"] for bar in bars]
    low, high = min(-band, *deltas), max(0, *deltas)
    margin = (0.1 if upright else 0.16) * (high - low)
    ticks = {"tickMinStep": int(all(delta % 1 == 0 for delta in deltas)), "tickCount": 6 if upright else 4}
    title = f"Delta, of {readout.size:,} tasks"
    scaled = {
        value: amount("delta", {"title": title, **ticks}, domain=[low - margin, high + margin], nice=False)
    }
    axis = {"title": None, "labelAngle": 0, "labelExpr": LINES, "labelOffset": 0 if upright else CENTRED}
    placed = scaled | {
        group: category("arm", arm_labels.values(), paddingInner=0.25, paddingOuter=0.15) | {"axis": axis},
        f"{group}Offset": category("screen", screen_labels.values()),
    }
    # One hue from light to dark keeps the screens' order readable without telling colours apart.
    shades = category("screen", screen_labels.values(), scheme={"name": "blues", "extent": [0.2, 1.2]})
    columns = max(1, width // (7 * max(map(len, screen_labels.values())) + 36))
    shades["type"], shades["legend"] = (
        "ordinal",
        {"title": "Screen", "symbolType": "square", "columns": columns},
    )
    edge = [{"delta": -band}]
    place = {"x": width, "align": "left", "dx": 6} if upright else {"y": 0, "dy": -8}
    layers = [
        layer(edge, {"type": "rect", "color": BAND}, **scaled, **{f"{value}2": {"datum": 0}}),
        layer(bars, {"type": "bar"}, **placed, color=shades),
        layer([{"delta": 0}], {"type": "rule", "color": GREY}, **scaled),
        layer(edge, BAND_LINE, **scaled),
        layer(edge, BAND_LABEL | place | {"text": f"band {-band:.3g}"}, **scaled),
    ]
    if not upright or width / len(arms) / len(screens) > 22:
        for side, align in ((-1, "right"), (1, "left")):
            beside = {"dy": -9 * side} if upright else {"dx": 4 * side, "align": align}
            mark = {"type": "text", "fontSize": 11, "color": INK, "baseline": "middle", **beside}
            on_side = [bar for bar in bars if (bar["delta"] < 0) == (side < 0)]
            layers.append(layer(on_side, mark, **placed, text={"field": "text"}))
    height = 250 if upright else len(arms) * max(48, 18 * len(screens))
    return {"layer": layers, "width": width if upright else width - 40, "height": height}
