"""Sampling in which each prompt has a random stream of its own, so that its reply does not depend on its batch."""

from collections.abc import Sequence

import torch

from retcal_assets.engines.protocol import EngineSpec


class Sampler:
    def __init__(self, spec: EngineSpec, seeds: Sequence[int]) -> None:
        self._spec = spec
        self._streams = [torch.Generator().manual_seed(seed) for seed in seeds]

    def choose(self, logits: torch.Tensor, rows: Sequence[int]) -> torch.Tensor:
        """A token for each row of `logits`. Arms get the same noise, so like models write like replies."""
        chances = (logits.float() / self._spec.temperature).softmax(-1)
        if self._spec.top_p < 1:
            ranked, order = chances.sort(descending=True)
            likelier = ranked.cumsum(-1) - ranked
            chances = chances.scatter(-1, order, ranked * (likelier < self._spec.top_p))
        # The largest chance over exponential noise is a draw by those chances, as in `torch.multinomial`.
        noise = torch.empty(chances.shape)
        for place, row in enumerate(rows):
            noise[place].exponential_(generator=self._streams[row])
        return (chances / noise.clamp_min(1e-20).to(chances.device)).argmax(-1)
