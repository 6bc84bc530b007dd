"""What all charts share: colours, labels that fit, and turning a Vega-Lite specification into a picture.

The specifications are plain dicts: building and validating them with Altair takes as long as drawing does.
"""

import re
from collections.abc import Iterable, Sequence
from typing import Any
from xml.etree import ElementTree

import vl_convert

from retcal_assets.sharing import without_hosts

Spec = dict[str, Any]

# Okabe and Ito's palette, which stays distinct under the common kinds of colour blindness.
BLUE, VERMILION, ORANGE, GREEN, PURPLE = "#0072b2", "#d55e00", "#e69f00", "#009e73", "#cc79a7"
INK, GREY, BAND = "#1c2530", "#66717e", "#eef1f4"

WIDE, NARROW = 900, 250
"""The room for a plot on a desk and on a phone, in pixels."""

LINES = "split(datum.label, '\\n')"
"""The expression that shows a label from `labels` on its lines."""
CENTRED = {"expr": f"-7 * (length({LINES}) - 1)"}
"""The offset that centres those lines on their row."""

BAND_LINE: Spec = {"type": "rule", "color": VERMILION, "strokeDash": [6, 4], "strokeWidth": 1.5}
BAND_LABEL: Spec = {"type": "text", "color": VERMILION, "fontWeight": "bold", "fontSize": 12}

_FONT = "Helvetica, Arial, Liberation Sans, sans-serif"
_TEXT = {"labelFontSize": 12, "labelColor": INK, "titleFontSize": 12, "titleColor": GREY}
_THEME = {
    "font": _FONT,
    "aria": False,
    "view": {"stroke": None},
    "axis": {**_TEXT, "titleFontWeight": "normal", "gridColor": "#e2e6ea", "domain": False, "ticks": False}
    | {"labelPadding": 6, "titlePadding": 8, "labelLimit": 0},
    "legend": {**_TEXT, "titleFontWeight": "normal", "orient": "top", "title": None, "labelLimit": 0},
}


def layer(values: Sequence[Spec], mark: Spec, **encoding: Spec) -> Spec:
    return {"data": {"values": values}, "mark": mark, "encoding": encoding}


def category(field: str, domain: Iterable[str], **scale: object) -> Spec:
    return {"field": field, "type": "nominal", "scale": {"domain": list(domain), **scale}}


def amount(field: str, axis: Spec, **scale: object) -> Spec:
    return {"field": field, "type": "quantitative", "axis": axis, "scale": scale}


def labels(names: Iterable[str], width: int, lines: int = 2) -> dict[str, str]:
    """A distinct label for each name, of at most `lines` lines of about `width` characters."""
    # XML has no way to hold some of the characters that do not print.
    texts = {
        name: "".join(c if c.isprintable() else "\ufffd" for c in " ".join(without_hosts(name).split()))
        for name in names
    }
    if any("…" in _wrap(text, width, lines) for text in texts.values()):
        texts = dict(zip(texts, _telling_parts(list(texts.values())), strict=True))
    chosen: dict[str, str] = {}
    for name, text in texts.items():
        label = base = _wrap(text, width, lines)
        copy = 1
        while label in chosen.values():
            copy += 1
            label = f"{base} ({copy})"
        chosen[name] = label
    return chosen


def to_png(spec: Spec) -> bytes:
    return vl_convert.vegalite_to_png(spec | {"config": _THEME}, scale=1.5, allowed_base_urls=[])


def to_svg(spec: Spec) -> str:
    """Markup that is safe inside a page: an XML parser has read it, and written it out again."""
    root = ElementTree.fromstring(vl_convert.vegalite_to_svg(spec | {"config": _THEME}, allowed_base_urls=[]))
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2]
        element.attrib.pop("class", None)
    return ElementTree.tostring(root, encoding="unicode")


def _telling_parts(texts: list[str]) -> list[str]:
    """Without the stretches of words that all of them have."""
    split = [re.findall(r"[^ _/-]+[ _/-]*", text) for text in texts]
    shared = set.intersection(*({word.rstrip(" _/-") for word in words} for words in split))
    if not shared:
        return texts
    short = []
    for text, words in zip(texts, split, strict=True):
        kept = "".join("…" if word.rstrip(" _/-") in shared else word for word in words)
        short.append(re.sub(r"[ _/-]*…+", "…", kept) if kept.strip("…") else text)
    return short


def _wrap(text: str, width: int, most: int) -> str:
    lines = [""]
    for word in re.findall(rf"[^ _/-]{{1,{width}}}[ _/-]?|.", text):
        if lines[-1] and len(lines[-1] + word.rstrip()) > width:
            lines.append("")
        lines[-1] += word
    if len(lines) <= most:
        return "\n".join(line.strip() for line in lines)
    # Checkpoints' names tend to differ at the end, so that is kept.
    if most == 1:
        return f"{text[: width // 2]}…{text[-(width // 2) :]}"
    return "\n".join([*(line.strip() for line in lines[: most - 1]), f"…{text[1 - width :]}"])
