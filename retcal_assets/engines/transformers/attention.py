"""Attention for tokens of many prompts that go through a model as one row, with no padding.

The model's own code does everything else. It is told each token's position, and calls `attend` in place
of its attention and its cache.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch.nn.functional import scaled_dot_product_attention

SHARED = -1
_DISCARDED = -2
_LEAST_GROWTH = 96

Layers = dict[int, torch.Tensor]
"""Keys and values by layer, stacked in the shape (2, 1, heads, tokens, head size)."""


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

    def discard(self, row: int, from_position: int) -> None:
        """Hide a reply's last tokens, which were wrong guesses."""
        self._rows[(self._rows == row) & (self._positions >= from_position)] = _DISCARDED

    def store(self, layer: int, admitted: torch.Tensor) -> torch.Tensor:
        """Add the admitted tokens' keys and values, and return all so far."""
        stored = self.layers.get(layer)
        if stored is None or stored.shape[3] < self._end:
            stored = self._grow(layer, admitted)
        stored.narrow(3, self._start, self.admitted).copy_(admitted)
        return stored.narrow(3, 0, self._end)

    def _grow(self, layer: int, like: torch.Tensor) -> torch.Tensor:
        """Most replies end long before their limit, so memory is taken as they need it."""
        _, _, heads, _, head_size = like.shape
        size = min(self.capacity, self._end + max(_LEAST_GROWTH, self._end // 4))
        grown = like.new_empty(2, 1, heads, size, head_size)
        earlier = self.layers.get(layer, self._prefix.get(layer))
        if earlier is not None:
            grown.narrow(3, 0, self._start).copy_(earlier.narrow(3, 0, self._start))
        self.layers[layer] = grown
        return grown

    def mask(self, window: int | None, dtype: torch.dtype, group: int) -> torch.Tensor:
        """A token sees the prefix and its own prompt, back to the edge of the sliding window.

        It has a row for each of the `group` heads that share a key.
        """
        if window not in self._masks:
            positions = self._positions[: self._end]
            rows = self._rows[: self._end]
            distance = positions[self._start :, None] - positions
            same_prompt = rows[self._start :, None] == rows
            seen = (distance >= 0) & (same_prompt | (rows == SHARED))
            if window is not None:
                seen &= distance < window
            mask = torch.zeros(seen.shape, dtype=dtype).masked_fill_(~seen, -torch.inf)
            self._masks[window] = mask.repeat_interleave(group, dim=0)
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
    _batch, heads, tokens, head_size = query.shape
    key_heads = key.shape[1]
    group = heads // key_heads
    # Heads that share a key go as further rows of one head, so that each key is read once.
    grouped = torch.unflatten(query, 1, (key_heads, group)).transpose(2, 3).flatten(2, 3)
    queries = torch.split(grouped, [group * block.admitted for block in blocks], dim=2)
    admitted = torch.split(torch.stack([key, value]), [block.admitted for block in blocks], dim=3)
    outputs = []
    for block, own_queries, own_admitted in zip(blocks, queries, admitted, strict=True):
        keys, values = block.store(module.layer_idx, own_admitted).unbind()
        mask = block.mask(sliding_window, query.dtype, group)
        outputs.append(scaled_dot_product_attention(own_queries, keys, values, mask, scale=scaling))
    by_token = torch.unflatten(torch.cat(outputs, 2), 2, (tokens, group)).transpose(1, 2)
    return by_token.reshape(1, tokens, heads, head_size), None
