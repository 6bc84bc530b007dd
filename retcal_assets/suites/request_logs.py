"""Logs of chat requests, as servers, gateways and batch jobs keep them, as ordinary rows of a task file."""

import re
from collections.abc import Iterable

from retcal_assets import files
from retcal_assets.suites.answers import decoded
from retcal_assets.suites.columns import Layout
from retcal_assets.suites.records import Record, Row

_WRAPPERS = ("request", "body", "request_body", "payload", "kwargs", "input")
_READ = ("messages", "prompt", "tools", "functions", "system")
_BOOKKEEPING = re.compile(
    r"(\w+_)?(ids?|time|timestamp|date|at|ms|tokens|penalty|type|model|user|source|status|language|lang|locale)"
    r"|temperature|top_[pk]|seed|stream|stop|n|url|method|latency|usage|metadata|tags?|index|unnamed_\d+"
    r"|without_a_header"
)


def unwrapped(records: Iterable[Record], layout: Layout) -> list[Record]:
    """What production answered then is dropped with the wrapper, since it is no reference."""
    if layout.named("question"):
        return list(records)
    return [(where, _request_in(row) or _without_raw_response(row)) for where, row in records]


def is_bookkeeping(column: str) -> bool:
    """Whether a column is one that a log keeps beside a prompt, and so cannot be its answer."""
    return bool(_BOOKKEEPING.fullmatch(column))


def _request_in(row: Row) -> Row | None:
    cells = {files.column_name(str(name)): value for name, value in row.items()}
    if cells.get("messages"):
        return None
    for name in _WRAPPERS:
        request = decoded(cells.get(name))
        if not isinstance(request, dict):
            continue
        if request.get("messages") or (name != "input" and request.get("prompt")):
            return {key: request[key] for key in _READ if key in request}
        deeper = _request_in(request)
        if deeper:
            return deeper
    return None


def _without_raw_response(row: Row) -> Row:
    response = decoded(row.get("response"))
    if isinstance(response, dict) and response.keys() & {"choices", "usage", "error", "body"}:
        return {name: value for name, value in row.items() if name != "response"}
    return row
