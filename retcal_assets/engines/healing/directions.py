"""Which directions of a layer's input belong to the user's data, and which to every other prompt.

A change of weights that reads only the first kind leaves other replies alone. Narrowing a change to them is
RegMean (Jin et al., 2023) between the tune and its base, and steering the training there is after Adam-NSCL
(Wang et al., 2021).
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch

from retcal_assets.engines.healing.teachers import Encoded

_BLOCK = 2048
"""A wider input is taken in blocks of so many, which keeps the memory linear in its width."""
_SINKS = 3
"""The first tokens have huge activations, which are the same in every prompt."""
_HELD_WEIGHT = 3
_RIDGE = 0.03
"""As a share of the mean square of the inputs. No direction counts as rarer than this."""
_STRIDE = 0.4
"""Whitening lengthens a step, and this takes that back."""

Blocks = list[torch.Tensor]
"""The diagonal of a block-diagonal matrix."""


@dataclass(frozen=True)
class Directions:
    """Of one layer's input."""

    narrowing: Blocks
    whitening: Blocks

    def narrowed(self, change: torch.Tensor) -> torch.Tensor:
        """By least squares, it does the same on the user's data, and nothing elsewhere."""
        return _times(change, self.narrowing)


def measure(
    model: Any, layers: Sequence[str], taught: Sequence[Encoded], held: Sequence[Encoded]
) -> dict[str, Directions]:
    """By name, for each of those layers that both kinds of chat reach."""
    ours, others = _Moments(model, layers, taught), _Moments(model, layers, held)
    found = {}
    for name in ours.sums.keys() & others.sums.keys():
        narrowing, whitening = zip(*map(_of_block, ours.take(name), others.take(name)), strict=True)
        found[name] = Directions(list(narrowing), list(whitening))
    return {name: found[first] for name, first in others.first_reader.items() if first in found}


def steer(optimizer: torch.optim.Optimizer, matrices: Mapping[torch.Tensor, Directions]) -> None:
    """The optimizer then sees each matrix's input whitened, so it takes short steps where other prompts live."""
    before: dict[torch.Tensor, torch.Tensor] = {}

    def whiten_gradients(*_: Any) -> None:
        for matrix, directions in matrices.items():
            before[matrix] = matrix.data.clone()
            if matrix.grad is not None:
                matrix.grad = _times(matrix.grad, [block.T for block in directions.whitening])

    def whiten_steps(*_: Any) -> None:
        for matrix, directions in matrices.items():
            step = _times(matrix.data - before[matrix], directions.whitening)
            matrix.data.copy_(before[matrix] + _STRIDE * step)

    optimizer.register_step_pre_hook(whiten_gradients)
    optimizer.register_step_post_hook(whiten_steps)


class _Moments:
    """The second moments of those layers' inputs, over the tokens of some chats."""

    def __init__(self, model: Any, layers: Sequence[str], chats: Sequence[Encoded]) -> None:
        self.sums: dict[str, Blocks] = {}
        self.first_reader: dict[str, str] = {}
        """Layers that read one input, as queries and keys do, share the sums of the first."""
        self._last: tuple[str, torch.Tensor] | None = None
        self._tokens = sum(len(one.prompt + one.reply) for one in chats)

        hooks = [
            model.get_submodule(name).register_forward_pre_hook(partial(self._add, name)) for name in layers
        ]
        with torch.no_grad():
            for one in chats:
                ids = torch.tensor([one.prompt + one.reply], device=model.device)
                model(input_ids=ids, logits_to_keep=1, use_cache=False)
                print(flush=True)  # This ends the process if nobody waits for it any more.
        for hook in hooks:
            hook.remove()

    def take(self, name: str) -> Blocks:
        return [block / self._tokens for block in self.sums.pop(name)]

    def _add(self, name: str, _: torch.nn.Module, arguments: Sequence[torch.Tensor]) -> None:
        if self._last and self._last[1] is arguments[0]:
            self.first_reader[name] = self._last[0]
            return
        self._last = name, arguments[0]
        self.first_reader[name] = name
        parts = torch.split(arguments[0].flatten(0, -2)[_SINKS:].float(), _BLOCK, -1)
        if name not in self.sums:
            self.sums[name] = [part.new_zeros(part.shape[1], part.shape[1]) for part in parts]
        for block, part in zip(self.sums[name], parts, strict=True):
            block.addmm_(part.T, part)


def _of_block(taught: torch.Tensor, held: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """Its narrowing and its whitening."""
    scale = held.diagonal().mean().clamp(min=1e-12)
    identity = torch.eye(len(held), device=held.device)
    both = taught + _HELD_WEIGHT * held + _RIDGE * scale * identity
    narrowing = torch.linalg.solve(both, taught).T
    root = torch.linalg.cholesky(held / scale + _RIDGE * identity)
    return narrowing, torch.linalg.solve_triangular(root, identity, upper=False)


def _times(matrix: torch.Tensor, blocks: Blocks) -> torch.Tensor:
    parts = zip(torch.split(matrix.float(), _BLOCK, -1), blocks, strict=True)
    return torch.cat([part @ block.to(part.device) for part, block in parts], -1).to(matrix.dtype)
