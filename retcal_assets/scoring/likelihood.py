"""Scoring the option that a model finds likeliest. It writes nothing: its completion is each option's figure."""

import math
from collections.abc import Iterable
from string import ascii_uppercase

RANKED = "log-likelihoods: "
"""How such a completion starts."""


def completion(values: Iterable[float]) -> str:
    return RANKED + " ".join(map(repr, values))


def score(reply: str, expected: str) -> tuple[str | None, float]:
    if not reply.startswith(RANKED):
        raise ValueError("this is a written reply, and not the likelihoods of the options")
    values = [float(value) for value in reply.removeprefix(RANKED).split()]
    chosen = ascii_uppercase[values.index(max(values))]
    return chosen, chosen == expected


def score_per_byte(reply: str, expected: str) -> tuple[str | None, float]:
    """The chance that it gives to a byte of the passage `expected`, as a geometric mean."""
    nats = -float(reply.removeprefix(RANKED)) / len(expected.encode())
    return f"{nats / math.log(2):.3f} bits a byte", math.exp(-max(nats, 0))
