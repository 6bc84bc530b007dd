"""Calling the right tool with the right arguments, and calling none where none fits."""

from typing import Any

from retcal_assets.suites.everyday.slot import CITIES, DAYS, NAMES, THINGS, Request, Slot
from retcal_assets.suites.rng import Rng

LEVELS = 5
_OFFERED = (2, 3, 4, 6, 8)
_CURRENCIES = {"USD": "US dollars", "EUR": "euros", "JPY": "Japanese yen", "GBP": "British pounds"}
_ROOMS = ["kitchen", "bedroom", "hall", "office", "garage"]


def _text(description: str, choices: list[str] | None = None) -> dict[str, Any]:
    return {"type": "string", "description": description} | ({"enum": choices} if choices else {})


def _whole(description: str) -> dict[str, Any]:
    return {"type": "integer", "description": description}


_TOOLS: dict[str, tuple[str, dict[str, Any]]] = {
    "get_forecast": ("Get the weather forecast.", {"city": _text("City name"), "days": _whole("Days ahead")}),
    "set_timer": ("Start a countdown.", {"minutes": _whole("Length in minutes")}),
    "add_to_cart": ("Add a product to the cart.", {"product": _text("Name"), "quantity": _whole("How many")}),
    "track_order": ("Find where an order is.", {"order_id": _whole("Order number")}),
    "book_table": (
        "Reserve a restaurant table.",
        {"name": _text("Guest's name"), "day": _text("Weekday", DAYS), "people": _whole("Party size")},
    ),
    "convert_money": (
        "Convert between currencies.",
        {
            "amount": _whole("Amount"),
            "source": _text("From", list(_CURRENCIES)),
            "target": _text("To", list(_CURRENCIES)),
        },
    ),
    "dim_lights": ("Set a room's lights.", {"room": _text("Room", _ROOMS), "percent": _whole("Brightness")}),
    "find_trains": ("Search for trains.", {"origin": _text("From city"), "destination": _text("To city")}),
    "call_contact": ("Phone someone.", {"name": _text("Contact's name")}),
}


def make(slot: Slot) -> Request:
    rng, offered = slot.rng, slot.common.sample(_TOOLS, _OFFERED[slot.level - 1])
    fits = rng.below(4) > 0
    name = rng.choice(offered if fits else [name for name in _TOOLS if name not in offered])
    question, arguments = _wish(rng, name, slot.level)
    opening = rng.choice(["", "Hi! ", "Hello. ", "Quick one. ", "One more thing. ", "Good morning. "])
    call = {"name": name, "arguments": arguments} if fits else None
    expected = {"call": call, "tools": offered, "marker": slot.call_marker}
    return Request(opening + question, "tool_call", expected, tools=[_definition(name) for name in offered])


def _wish(rng: Rng, name: str, level: int) -> tuple[str, dict[str, Any]]:
    """From level 3 on, an argument has to be worked out. From level 4 on, the user corrects another."""
    a, b, indirect = rng.between(2, 9), rng.between(2, 9), level >= 3
    city, other, wrong = rng.sample(CITIES, 3)
    person, stranger = rng.sample(NAMES, 2)
    thing, day, room = rng.choice(THINGS), rng.choice(DAYS), rng.choice(_ROOMS)
    source, target = rng.sample(_CURRENCIES, 2)
    number, percent = rng.between(1000, 99_999), rng.between(5, 95)

    def meant(value: str, slip: str) -> str:
        return f"{slip}, sorry, I mean {value}" if level >= 4 else value

    hours, dozen = (f"{a} hours and ", " dozen") if indirect else ("", "")
    wishes: dict[str, tuple[str, list[object]]] = {
        "get_forecast": (
            f"What will the weather be in {meant(city, wrong)} "
            + (f"{a} weeks from now?" if indirect else f"{a} days from now?"),
            [city, 7 * a if indirect else a],
        ),
        "set_timer": (
            f"Set a timer for {hours}{percent // 2} minutes.",
            [60 * a * indirect + percent // 2],
        ),
        "add_to_cart": (
            f'Put {a}{dozen} of the product "{thing}" in my cart.',
            [thing, 12 * a if indirect else a],
        ),
        "track_order": (f"Where is my order {meant(str(number), str(number + a))}?", [number]),
        "book_table": (
            f"Book a table on {day} under the name {meant(person, stranger)}, for "
            + (f"{a} adults and {b} children." if indirect else f"{a} people."),
            [person, day, a + b * indirect],
        ),
        "convert_money": (
            f"How much is {number} {_CURRENCIES[source]} in {_CURRENCIES[target]} today?",
            [number, source, target],
        ),
        "dim_lights": (
            f"The {room} lights are at {percent} percent. Turn them down by {a // 2 + 1} points."
            if indirect
            else f"Set the {room} lights to {percent} percent.",
            [room, percent - (a // 2 + 1) * indirect],
        ),
        "find_trains": (f"Find me a train to {meant(city, wrong)} from {other}.", [other, city]),
        "call_contact": (f"Please phone {meant(person, stranger)} about the {thing}s.", [person]),
    }
    question, values = wishes[name]
    return question, dict(zip(_TOOLS[name][1], values, strict=True))


def _definition(name: str) -> dict[str, Any]:
    description, properties = _TOOLS[name]
    parameters = {"type": "object", "properties": properties, "required": list(properties)}
    return {
        "type": "function",
        "function": {"name": name, "description": description, "parameters": parameters},
    }
