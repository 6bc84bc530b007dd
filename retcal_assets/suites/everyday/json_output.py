"""Turning a few sentences into JSON of a given shape. From level 3 on, the shape comes as a JSON Schema."""

import json
from typing import Any

from retcal_assets.suites.everyday.slot import CITIES, JOBS, NAMES, THINGS, Request, Slot, joined
from retcal_assets.suites.rng import Rng

LEVELS = 5
_PRODUCTS_BY_LEVEL = {3: 2, 4: 3, 5: 5}
_ADDITIONS_BY_LEVEL = {3: 0, 4: 1, 5: 3}
_TYPES = {str: "string", int: "integer", bool: "boolean"}


def make(slot: Slot) -> Request:
    rng = slot.rng
    level = slot.level
    if level <= 2:
        text, value = _person(rng, level)
        keys = joined([f'"{key}"' for key in value])
        question = f"{text} Give me that as a JSON object with the keys {keys}."
        # A job is right with a capital too.
        titled = value | {"job": value["job"].title()} if "job" in value else value
        return Request(question, "json_schema", {"enum": [value, titled]})
    text, value = _order(rng, level)
    shape = json.dumps(_schema(value))
    question = f"{text}\n\nReply with only the JSON for this order, following this schema:\n{shape}"
    return Request(question, "json_schema", {"const": value})


def _person(rng: Rng, level: int) -> tuple[str, dict[str, Any]]:
    name = rng.choice(NAMES)
    age = rng.between(18, 79)
    city = rng.choice(CITIES)
    job = rng.choice(JOBS)
    if level == 1:
        return f"{name} is {age} years old and lives in {city}.", {"name": name, "age": age, "city": city}
    friends = rng.sample([other for other in NAMES if other != name], rng.between(2, 3))
    text = f"{name}, a {job} from {city}, is {age} years old and is friends with {joined(friends)}."
    return text, {"name": name, "job": job, "age": age, "friends": friends}


def _order(rng: Rng, level: int) -> tuple[str, dict[str, Any]]:
    name = rng.choice(NAMES)
    city = rng.choice(CITIES)
    paid = rng.choice([True, False])
    counts = {thing: rng.between(2, 19) for thing in rng.sample(THINGS, _PRODUCTS_BY_LEVEL[level])}
    items = joined([f'{count} of "{thing}"' for thing, count in counts.items()])
    text = f"{name} from {city} ordered {items}, and has {'already' if paid else 'not yet'} paid."
    for thing in rng.sample(counts, _ADDITIONS_BY_LEVEL[level]):
        more = rng.between(2, 9)
        counts[thing] += more
        text += f' Later {name} added {more} more of "{thing}".'
    value: dict[str, Any] = {
        "customer": {"name": name, "city": city},
        "items": [{"product": thing, "quantity": count} for thing, count in counts.items()],
        "paid": paid,
    }
    if level > 3:
        text += " List each product once, in the order first mentioned."
        value["total_quantity"] = sum(counts.values())
    return text, value


def _schema(value: Any) -> dict[str, Any]:
    if isinstance(value, dict):
        properties = {key: _schema(item) for key, item in value.items()}
        return {"type": "object", "properties": properties, "required": list(value)}
    if isinstance(value, list):
        return {"type": "array", "items": _schema(value[0])}
    return {"type": _TYPES[type(value)]}
