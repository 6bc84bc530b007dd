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
    control_ids, control_logprobs = control
    arm_ids, arm_logprobs = arm
    _, in_control, in_arm = np.intersect1d(control_ids, arm_ids, assume_unique=True, return_indices=True)
    log_p = control_logprobs[in_control].astype(np.float64)
    log_q = arm_logprobs[in_arm].astype(np.float64)
    rest_p = _probability_left(log_p)
    rest_q = _probability_left(log_q)
    kl = np.exp(log_p) @ (log_p - log_q) + rest_p * np.log(rest_p / rest_q)
    return max(0.0, float(kl)), 1 - rest_p


def _probability_left(logprobs: NDArray[Any]) -> float:
    return max(1 - float(np.exp(logprobs).sum()), _LEAST)
