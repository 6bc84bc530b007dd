"""The private parts of torch that retcal uses. None has a public equal.

`test_private_parts.py` fails if one moves, and pyproject.toml allows only the versions that have passed it.
"""

from typing import Any

import torch

# oneDNN lays a weight out for a number of rows. This is about that of a decoding step.
_USUAL_ROWS = 64


def can_pack_weights(dtype: torch.dtype) -> bool:
    """Whether this CPU has oneDNN's matrix product for the dtype."""
    if not torch.backends.mkldnn.is_available():  # type: ignore[no-untyped-call]
        return False
    if dtype == torch.bfloat16:
        return bool(torch.ops.mkldnn._is_mkldnn_bf16_supported())
    return dtype == torch.float32


def pack_weight(weight: torch.Tensor) -> Any:
    """In oneDNN's own layout. The public way to that is `torch.compile`, which needs a C++ compiler and minutes."""
    return torch.ops.mkldnn._reorder_linear_weight(weight.contiguous(), _USUAL_ROWS)


def packed_linear(rows: torch.Tensor, packed_weight: torch.Tensor, bias: torch.Tensor | None) -> Any:
    """`torch.nn.functional.linear` for the result of `pack_weight`."""
    return torch.ops.mkldnn._linear_pointwise(rows, packed_weight, bias, "none", [], "")


def times_written(tensor: torch.Tensor) -> int:
    """Autograd's count of the changes that were made in place."""
    return tensor._version


def group_timeout_seconds(device: torch.device) -> float | None:
    """How long a rank waits for the others. None without a process group, or if its backend does not say."""
    group: Any = torch.distributed.group.WORLD
    try:
        return float(group._get_backend(device).options._timeout.total_seconds())
    except (AttributeError, RuntimeError, ValueError):
        return None
