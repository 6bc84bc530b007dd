"""Calling the right tool with the right arguments, and calling none where none fits."""

from typing import Any

from retcal_assets.suites.everyday.slot import CITIES, DAYS, NAMES, THINGS, Request, Slot
from retcal_assets.suites.rng import Rng

LEVELS = 5
_OFFERED_BY_LEVEL = {1: 2, 2: 3, 3: 4, 4: 6, 5: 8}
_CURRENCIES = {"USD": "US dollars", "EUR": "euros", "JPY": "Japanese yen", "GBP": "British pounds"}
_ROOMS = ["kitchen", "bedroom", "hall", "office", "garage"]


def _text(description: str, choices: list[str] | None = None) -> dict[str, Any]:
    schema: dict[str, Any] = {"type": "string", "description": description}
    if choices:
        schema["enum"] = choices
    return schema


def _integer(description: str) -> dict[str, Any]:
    return {"type": "integer", "description": description}


_TOOLS: dict[str, tuple[str, dict[str, Any]]] = {
    "get_forecast": (
        "Get the weather forecast.",
        {"city": _text("City name"), "days": _integer("Days ahead")},
    ),
    "set_timer": ("Start a countdown.", {"minutes": _integer("Length in minutes")}),
    "add_to_cart": (
        "Add a product to the cart.",
        {"product": _text("Name"), "quantity": _integer("How many")},
    ),
    "track_order": ("Find where an order is.", {"order_id": _integer("Order number")}),
    "book_table": (
        "Reserve a restaurant table.",
        {"name": _text("Guest's name"), "day": _text("Weekday", DAYS), "people": _integer("Party size")},
    ),
    "convert_money": (
        "Convert between currencies.",
        {
            "amount": _integer("Amount"),
            "source": _text("From", list(_CURRENCIES)),
            "target": _text("To", list(_CURRENCIES)),
        },
    ),
    "dim_lights": (
        "Set a room's lights.",
        {"room": _text("Room", _ROOMS), "percent": _integer("Brightness")},
    ),
    "find_trains": ("Search for trains.", {"origin": _text("From city"), "destination": _text("To city")}),
    "call_contact": ("Phone someone.", {"name": _text("Contact's name")}),
}


def make(slot: Slot) -> Request:
    rng = slot.rng
    offered = slot.common.sample(_TOOLS, _OFFERED_BY_LEVEL[slot.level])
    not_offered = [name for name in _TOOLS if name not in offered]
    fits = rng.below(4) > 0
    name = rng.choice(offered if fits else not_offered)
    question, arguments = _wish(rng, name, slot.level)
    opening = rng.choice(["", "Hi! ", "Hello. ", "Quick one. ", "One more thing. ", "Good morning. "])
    call = {"name": name, "arguments": arguments} if fits else None
    expected = {"call": call, "tools": offered, "marker": slot.call_marker}
    return Request(opening + question, "tool_call", expected, tools=[_definition(name) for name in offered])


def _wish(rng: Rng, name: str, level: int) -> tuple[str, dict[str, Any]]:
    """From level 3 on, an argument has to be worked out. From level 4 on, the user corrects another."""
    first = rng.between(2, 9)
    second = rng.between(2, 9)
    city, origin, wrong_city = rng.sample(CITIES, 3)
    person, wrong_person = rng.sample(NAMES, 2)
    thing = rng.choice(THINGS)
    day = rng.choice(DAYS)
    room = rng.choice(_ROOMS)
    source, target = rng.sample(_CURRENCIES, 2)
    number = rng.between(1000, 99_999)
    percent = rng.between(5, 95)
    minutes = percent // 2

    def meant(value: object, slip: object) -> str:
        return f"{slip}, sorry, I mean {value}" if level >= 4 else str(value)

    weather = f"What will the weather be in {meant(city, wrong_city)}"
    table = f"Book a table on {day} under the name {meant(person, wrong_person)}"
    wishes: dict[str, tuple[str, list[object]]] = {
        "get_forecast": (f"{weather} {first} days from now?", [city, first]),
        "set_timer": (f"Set a timer for {minutes} minutes.", [minutes]),
        "add_to_cart": (f'Put {first} of the product "{thing}" in my cart.', [thing, first]),
        "track_order": (f"Where is my order {meant(number, number + first)}?", [number]),
        "book_table": (f"{table}, for {first} people.", [person, day, first]),
        "convert_money": (
            f"How much is {number} {_CURRENCIES[source]} in {_CURRENCIES[target]} today?",
            [number, source, target],
        ),
        "dim_lights": (f"Set the {room} lights to {percent} percent.", [room, percent]),
        "find_trains": (f"Find me a train to {meant(city, wrong_city)} from {origin}.", [origin, city]),
        "call_contact": (f"Please phone {meant(person, wrong_person)} about the {thing}s.", [person]),
    }
    if level >= 3:
        points = first // 2 + 1
        wishes |= {
            "get_forecast": (f"{weather} {first} weeks from now?", [city, 7 * first]),
            "set_timer": (f"Set a timer for {first} hours and {minutes} minutes.", [60 * first + minutes]),
            "add_to_cart": (f'Put {first} dozen of the product "{thing}" in my cart.', [thing, 12 * first]),
            "book_table": (
                f"{table}, for {first} adults and {second} children.",
                [person, day, first + second],
            ),
            "dim_lights": (
                f"The {room} lights are at {percent} percent. Turn them down by {points} points.",
                [room, percent - points],
            ),
        }
    question, values = wishes[name]
    _, parameters = _TOOLS[name]
    return question, dict(zip(parameters, values, strict=True))


def _definition(name: str) -> dict[str, Any]:
    description, properties = _TOOLS[name]
    parameters = {"type": "object", "properties": properties, "required": list(properties)}
    return {
        "type": "function",
        "function": {"name": name, "description": description, "parameters": parameters},
    }
