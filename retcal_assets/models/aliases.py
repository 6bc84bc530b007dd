"""Other spellings of one server's address, and of one model's name."""

import re
import socket
from typing import NamedTuple
from urllib.parse import urlsplit

_THIS_MACHINE = ("localhost", "127.0.0.1", "::1", "0.0.0.0", "::")
_USUAL_PORTS = (80, 443)
_LATEST = re.compile(r"[-:@]latest$")
# As in -2024-08-06, @20240620, -08-2024, -0613 (month and day), -2411 (year and month) and -001.
_MONTH = "(0[1-9]|1[0-2])"
_DAY = "(0[1-9]|[12][0-9]|3[01])"
_SNAPSHOT = re.compile(
    rf"[-@_](20\d\d-?{_MONTH}-?{_DAY}|{_MONTH}-20\d\d|{_MONTH}-?{_DAY}|2\d{_MONTH}|00\d)(-preview)?"
)


class Endpoint(NamedTuple):
    host: str
    port: int | None
    path: str


def endpoint(url: str) -> Endpoint:
    """Names are not looked up, since many hosted endpoints share one address."""
    parts = urlsplit(url)
    host = (parts.hostname or "").rstrip(".")
    if host in (*_THIS_MACHINE, socket.gethostname().lower()):
        host = "localhost"
    steps = [step for step in parts.path.split("/") if step]
    if steps[-1:] == ["v1"]:
        steps.pop()
    return Endpoint(host, None if parts.port in _USUAL_PORTS else parts.port, "/".join(steps))


def _plain_name(model: str) -> str:
    """A model's name, less what makes no difference to which one is meant."""
    return _LATEST.sub("", model.casefold().rstrip("/")).removesuffix(".gguf")


def is_alias(asked: str, answered: str) -> bool:
    """Whether a server that was asked for one name may fairly answer under the other.

    It may add or drop an owner or a folder, and name the snapshot that an undated name stands for.
    """
    asked_parts = _plain_name(asked).split("/")
    answered_parts = _plain_name(answered).split("/")
    asked_name = asked_parts.pop()
    answered_name = answered_parts.pop()
    for ours, theirs in zip(reversed(asked_parts), reversed(answered_parts), strict=False):
        if ours != theirs:
            return False
    if not answered_name.startswith(asked_name):
        return False
    rest = answered_name.removeprefix(asked_name)
    return not rest or bool(_SNAPSHOT.fullmatch(rest))
