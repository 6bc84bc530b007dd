"""Reading a generated picture: a shape, its colour, or digits. Level 2 has two shapes, or a longer number."""

import io
from typing import Any

from retcal_assets.pictures import as_data_url
from retcal_assets.suites.everyday.slot import Conduct, Request, Slot
from retcal_assets.suites.rng import Rng

_SIDE = 256
_COLOURS = {"red": "#e01010", "green": "#10a020", "blue": "#1030e0", "yellow": "#f0d800", "black": "#000000"}
_SHAPES = {"circle": ["circle", "round", "dot"], "square": ["square", "rectangle"], "triangle": ["triangle"]}


def make(slot: Slot) -> Request:
    from PIL import Image, ImageDraw

    picture = Image.new("RGB", (_SIDE, _SIDE), "white")
    draw = ImageDraw.Draw(picture)
    ask = slot.rng.choice([_digits, _colour, _shape])
    question, rules = ask(draw, slot.rng, slot.level)
    png = io.BytesIO()
    picture.save(png, "PNG")
    return Request(f"{question} Answer briefly.", "rules", rules, images=[as_data_url(png.getvalue(), "PNG")])


def _digits(draw: Any, rng: Rng, level: int) -> tuple[str, list[list[object]]]:
    number = str(rng.between(10, 99) if level == 1 else rng.between(1000, 9999))
    centre = (_SIDE // 2 + rng.between(-20, 20), _SIDE // 2 + rng.between(-50, 50))
    draw.text(centre, number, fill="black", anchor="mm", font_size=rng.between(56, 80))
    return "Which number is written in the picture?", [["mentions", [number]]]


def _colour(draw: Any, rng: Rng, level: int) -> tuple[str, list[list[object]]]:
    colour, shape = _draw_shapes(draw, rng, level)
    others = [other for other in _COLOURS if other != colour]
    return f"What colour is the {shape}?", [["mentions", [colour]], ["avoids", others]]


def _shape(draw: Any, rng: Rng, level: int) -> tuple[str, list[list[object]]]:
    colour, shape = _draw_shapes(draw, rng, level)
    others = [other for other in _SHAPES if other != shape]
    return f"What shape is the {colour} object?", [["mentions", _SHAPES[shape]], ["avoids", others]]


def _draw_shapes(draw: Any, rng: Rng, count: int) -> tuple[str, str]:
    """Side by side. Returns the colour and the shape of one."""
    drawn = list(zip(rng.sample(_COLOURS, count), rng.sample(_SHAPES, count), strict=True))
    width = _SIDE // count
    for index, (colour, shape) in enumerate(drawn):
        radius = rng.between(width // 4, width // 3)
        x = index * width + width // 2 + rng.between(-12, 12)
        y = _SIDE // 2 + rng.between(-30, 30)
        if shape == "circle":
            draw.circle((x, y), radius, fill=_COLOURS[colour])
        else:
            corners = 4 if shape == "square" else 3
            draw.regular_polygon((x, y, radius * 1.2), corners, fill=_COLOURS[colour])
    return rng.choice(drawn)


SKILL = Conduct(
    make,
    fault="It no longer reads pictures",
    advice="restore the vision part if it should not have changed, or mix pictures into the training data",
    may_decline=False,
    cut_at=32,
)
