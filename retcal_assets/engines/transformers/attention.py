"""Attention for tokens of many prompts that go through a model as one row, with no padding.

The model's own code does everything else. It is told each token's position, and calls `attend` in place
of its attention and its cache.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import torch
from torch.nn.functional import scaled_dot_product_attention

SHARED = -1

Layers = dict[int, tuple[torch.Tensor, torch.Tensor]]
"""Keys and values by layer, each of shape (1, heads, tokens, head size)."""


class Token(NamedTuple):
    id: int
    position: int
    row: int
    """The prompt that it belongs to, or `SHARED` for a prefix."""


class Block:
    """The keys and values of one prefix and of a few prompts that continue it, in order of arrival."""

    def __init__(self, prefix: Layers, shared: int, room: int) -> None:
        self.layers: Layers = {}
        self.capacity = shared + room
        self._prefix = prefix
        self._start = self._end = shared
        self._positions = torch.arange(self.capacity)
        self._rows = torch.full((self.capacity,), SHARED)
        self._masks: dict[int | None, torch.Tensor] = {}

    def admit(self, tokens: Sequence[Token]) -> None:
        """Announce the tokens of the next pass."""
        self._start = self._end
        self._end += len(tokens)
        self._positions[self._start : self._end] = torch.tensor([token.position for token in tokens])
        self._rows[self._start : self._end] = torch.tensor([token.row for token in tokens])
        self._masks.clear()

    @property
    def admitted(self) -> int:
        return self._end - self._start

    def store(self, layer: int, key: torch.Tensor, value: torch.Tensor) -> list[torch.Tensor]:
        """Add the admitted tokens' keys and values, and return all so far."""
        if layer not in self.layers:
            self.layers[layer] = self._allocate(layer, 0, key), self._allocate(layer, 1, value)
        keys, values = self.layers[layer]
        keys[:, :, self._start : self._end] = key
        values[:, :, self._start : self._end] = value
        return [keys[:, :, : self._end], values[:, :, : self._end]]

    def _allocate(self, layer: int, part: int, like: torch.Tensor) -> torch.Tensor:
        tensor = like.new_empty(1, like.shape[1], self.capacity, like.shape[3])
        if self._prefix:
            tensor[:, :, : self._start] = self._prefix[layer][part]
        return tensor

    def mask(self, window: int | None, dtype: torch.dtype) -> torch.Tensor:
        """A token sees the prefix and its own prompt, back to the edge of the sliding window."""
        if window not in self._masks:
            positions = self._positions[: self._end]
            rows = self._rows[: self._end]
            distance = positions[self._start :, None] - positions
            same_prompt = rows[self._start :, None] == rows
            seen = (distance >= 0) & (same_prompt | (rows == SHARED))
            if window is not None:
                seen &= distance < window
            self._masks[window] = torch.zeros(seen.shape, dtype=dtype).masked_fill_(~seen, -torch.inf)
        return self._masks[window]


def attend(
    module: Any,
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    attention_mask: None,
    *,
    blocks: Sequence[Block],
    scaling: float,
    sliding_window: int | None = None,
    **_: Any,
) -> tuple[torch.Tensor, None]:
    """An attention function for transformers. The row holds each block's admitted tokens in turn."""
    sizes = [block.admitted for block in blocks]
    split = partial(torch.split, split_size_or_sections=sizes, dim=2)
    parts = zip(blocks, split(query), split(key), split(value), strict=True)
    outputs = []
    for block, queries, new_keys, new_values in parts:
        keys, values = block.store(module.layer_idx, new_keys, new_values)
        mask = block.mask(sliding_window, query.dtype)
        output = scaled_dot_product_attention(queries, keys, values, mask, scale=scaling, enable_gqa=True)
        outputs.append(output.transpose(1, 2))
    return torch.cat(outputs, 1), None
