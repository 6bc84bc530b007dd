"""Whether the calls that a model made are the expected ones, given the types and defaults of its tools."""

import json
import re
import unicodedata
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from retcal_assets.scoring.calls import Call

Schema = Mapping[str, Any]
_SEPARATORS = re.compile(r"[\s,]+")


@dataclass(frozen=True)
class OneOf:
    """The values that an argument may have."""

    values: list[Any]
    may_be_left_out: bool


def match_one_to_one(made: Sequence[Call], wanted: Sequence[Call], schemas: Mapping[str, Schema]) -> bool:
    """In any order. A call can suit several of those that are wanted, so an earlier pair may have to give way."""
    if len(made) != len(wanted):
        return False
    suiting = [_suiting(call, made, schemas) for call in wanted]
    paired_with: dict[int, int] = {}

    def pair(index: int, tried: set[int]) -> bool:
        for other in suiting[index]:
            if other not in tried:
                tried.add(other)
                if other not in paired_with or pair(paired_with[other], tried):
                    paired_with[other] = index
                    return True
        return False

    return all(pair(index, set()) for index in range(len(wanted)))


def text_parameters(wanted: Sequence[Call], schemas: Mapping[str, Schema]) -> set[tuple[str, str]]:
    """The tools and parameters whose values are text, even if they look like numbers."""
    found = set()
    for name, arguments in wanted:
        properties = _properties(schemas.get(name, {}))
        for key in {*properties, *arguments}:
            types = _types(properties.get(key, {}))
            may_be_text = not types or "string" in types
            if types == {"string"} or (may_be_text and _is_text(arguments.get(key))):
                found.add((name, key))
    return found


def _suiting(wanted: Call, made: Sequence[Call], schemas: Mapping[str, Schema]) -> list[int]:
    name, arguments = wanted
    schema = schemas.get(name, {})
    positions = []
    for index, (called, given) in enumerate(made):
        if called == name and _same(given, arguments, schema):
            positions.append(index)
    return positions


def _same(given: Any, wanted: Any, schema: Schema) -> bool:
    if isinstance(wanted, OneOf):
        return any(_same(given, value, schema) or _same_words(given, value) for value in wanted.values)
    if isinstance(wanted, dict):
        if not isinstance(given, dict):
            return False
        properties = _properties(schema)
        return all(_same_argument(key, given, wanted, properties.get(key, {})) for key in {*given, *wanted})
    if isinstance(wanted, list):
        if not isinstance(given, list | tuple) or len(given) != len(wanted):
            return False
        items = _as_schema(schema.get("items"))
        return all(_same(item, wanted_item, items) for item, wanted_item in zip(given, wanted, strict=True))
    return _plain(given) in (_plain(wanted), _plain(_typed(wanted, schema)))


def _same_argument(key: str, given: dict[str, Any], wanted: dict[str, Any], schema: Schema) -> bool:
    """One that is left out has its default. Parquet writes null for it, and so do some models."""
    default = schema.get("default")
    expected = default if wanted.get(key) is None else wanted[key]
    if given.get(key) is None and isinstance(expected, OneOf) and expected.may_be_left_out:
        return True
    if key in wanted and given.get(key) is None and wanted[key] is None:
        return True
    return _same(given.get(key, default), expected, schema)


def _typed(value: Any, schema: Schema) -> Any:
    """An expected value in its parameter's type, since a file may give 7 as text, or a postcode as a number."""
    types = _types(schema)
    if types == {"string"} and isinstance(value, int | float):
        return json.dumps(value)
    if types and "string" not in types and isinstance(value, str):
        with suppress(ValueError, RecursionError):
            return json.loads(value.lower())
    return value


def _plain(value: Any) -> Any:
    """To Python, true is 1."""
    if isinstance(value, str):
        return unicodedata.normalize("NFC", value).casefold()
    return isinstance(value, bool), value


def _same_words(given: Any, wanted: Any) -> bool:
    """Those who list an argument's spellings do not list its spacing."""
    if not isinstance(given, str) or not isinstance(wanted, str):
        return False
    return _SEPARATORS.sub("", _plain(given)) == _SEPARATORS.sub("", _plain(wanted))


def _is_text(value: Any) -> bool:
    values = value.values if isinstance(value, OneOf) else [value]
    return any(isinstance(item, str) for item in values)


def _types(schema: Schema) -> set[str]:
    """Without null, which only makes a parameter optional."""
    declared = schema.get("type")
    found = {str(name) for name in declared} if isinstance(declared, list) else {str(declared)}
    for branch in _branches(schema):
        found |= _types(branch)
    return {"string" if name == "str" else name for name in found} - {"null", "None"}


def _properties(schema: Schema) -> dict[str, Schema]:
    found = {key: _as_schema(value) for key, value in _as_schema(schema.get("properties")).items()}
    for branch in _branches(schema):
        found = _properties(branch) | found
    return found


def _branches(schema: Schema) -> list[Schema]:
    branches = schema.get("anyOf") or schema.get("oneOf")
    return [_as_schema(branch) for branch in branches] if isinstance(branches, list) else []


def _as_schema(value: Any) -> Schema:
    return value if isinstance(value, dict) else {}
