"""The divergence between two next-token distributions, each known by its likeliest tokens."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Top = tuple[NDArray[Any], NDArray[Any]]
"""Token ids, and their log probabilities."""
_LEAST = 1e-7
"""What float32 can tell of the probability that is left."""


def divergence(control: Top, arm: Top) -> tuple[float, float]:
    """KL(control || arm) in nats, and the share of the control's probability that is told token by token.

    Tokens that either leaves out count as one, which can only lower the figure.
    """
    _, theirs, ours = np.intersect1d(control[0], arm[0], assume_unique=True, return_indices=True)
    p, q = control[1][theirs].astype(np.float64), arm[1][ours].astype(np.float64)
    rest_p, rest_q = (max(1 - float(np.exp(each).sum()), _LEAST) for each in (p, q))
    return max(0.0, float(np.exp(p) @ (p - q) + rest_p * np.log(rest_p / rest_q))), 1 - rest_p
