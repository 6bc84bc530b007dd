"""JSON and JSON Lines, with values that can be stored: sound text, 64-bit integers, bounded depth."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from retcal_assets.errors import RetcalError
from retcal_assets.files.limits import INT64, MAX_FILE_BYTES, MAX_JSON_DEPTH
from retcal_assets.files.text import read_lines, shown, storable

Model = TypeVar("Model", bound=BaseModel)
_NEEDS_CARE = re.compile(r"\\u[dD][89a-fA-F]|[0-9]{19}")
"""Half of a surrogate pair, or an integer that may not fit 64 bits."""


def read_json_lines(path: Path, *, limit_size: bool = True) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield each object with its "file:line". A file that holds one array of objects is read too."""
    name = shown(path)
    started = False
    for number, line in enumerate(read_lines(path, MAX_FILE_BYTES if limit_size else None), 1):
        if not line.strip():
            continue
        if not started and line.lstrip().startswith("["):
            for index, item in enumerate(read_json(path), 1):
                yield _record(f"{name}: item {index}", item)
            return
        started = True
        yield _record(f"{name}:{number}", parse_json(line.strip(), name, number))


def read_json(path: Path) -> Any:
    """Read a file that holds one JSON value."""
    return parse_json("".join(read_lines(path, MAX_FILE_BYTES, max_line=MAX_FILE_BYTES)), shown(path))


def parse_json(text: str, name: str, first_line: int = 1) -> Any:
    """Parse text that starts at `first_line` of the file `name`."""
    try:
        # Cleaning is slow, and most texts can be seen to need none.
        brackets = text.count("[") + text.count("{")
        if brackets <= MAX_JSON_DEPTH and not _NEEDS_CARE.search(text):
            return json.loads(text)
        return _cleaned(json.loads(text, parse_int=_integer), MAX_JSON_DEPTH)
    except json.JSONDecodeError as error:
        raise RetcalError(
            f"{name}:{first_line + error.lineno - 1}: broken JSON at column {error.colno}: "
            f"{error.msg.removesuffix(' at').removesuffix(' starting')}."
        ) from error
    except RecursionError as error:
        raise RetcalError(f"{name}:{first_line}: JSON nested over {MAX_JSON_DEPTH} levels deep.") from error


def validated(model: type[Model], value: object, where: str) -> Model:
    try:
        return model.model_validate(value)
    except ValidationError as error:
        problem = error.errors()[0]
        field = ".".join(str(part) for part in problem["loc"]) or "the record"
        cause = problem["msg"].partition(" or instance of")[0].replace("Input should", "should")
        cause = "is missing" if problem["type"] == "missing" else f"is wrong: {cause}"
        raise RetcalError(f"{where}: {field} {cause}.") from error


def _record(where: str, value: object) -> tuple[str, dict[str, Any]]:
    if not isinstance(value, dict):
        raise RetcalError(f"{where}: expected a JSON object, in braces, but found {json.dumps(value)[:60]}.")
    return where, value


def _integer(digits: str) -> int | str:
    """An integer too long for 64 bits, such as the answer to a long product, is kept as its digits."""
    return int(digits) if len(digits) <= 20 and int(digits) in INT64 else digits


def _cleaned(value: object, depth: int) -> object:
    if isinstance(value, str):
        return value if value.isascii() else storable(value)
    if depth < 0:
        raise RecursionError
    if isinstance(value, list):
        return [_cleaned(item, depth - 1) for item in value]
    if isinstance(value, dict):
        return {storable(key): _cleaned(item, depth - 1) for key, item in value.items()}
    return value
