"""Sampling in which each prompt has a random stream of its own, so that its reply does not depend on its batch."""

from collections.abc import Sequence
from typing import Any

import torch
import transformers

from retcal_assets.engines.protocol import EngineSpec
from retcal_assets.tasks import Prompt, Sampling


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
        return self._draw(chances, rows)

    def _draw(self, chances: torch.Tensor, rows: Sequence[int]) -> torch.Tensor:
        # The largest chance over exponential noise is a draw by those chances, as in `torch.multinomial`.
        noise = torch.empty(chances.shape)
        for place, row in enumerate(rows):
            noise[place].exponential_(generator=self._streams[row])
        return (chances / noise.clamp_min(1e-20).to(chances.device)).argmax(-1)


class OwnSampler(Sampler):
    """Under the model's own settings, through the steps that `generate` would take."""

    def __init__(
        self,
        spec: EngineSpec,
        prompts: Sequence[Prompt],
        encoded: Sequence[list[int]],
        stop_ids: frozenset[int],
    ) -> None:
        super().__init__(spec, [prompt.seed for prompt in prompts])
        self._settings = [prompt.sampling or Sampling() for prompt in prompts]
        self._texts = [list(ids) for ids in encoded]
        self._steps = [
            _steps(own, len(ids), stop_ids) for own, ids in zip(self._settings, encoded, strict=True)
        ]

    def choose(self, logits: torch.Tensor, rows: Sequence[int]) -> torch.Tensor:
        chosen = []
        for scores, row in zip(logits.float().cpu(), rows, strict=True):
            scores = self._steps[row](torch.tensor([self._texts[row]]), scores[None].clone())
            token = (
                self._draw(scores.softmax(-1), [row]) if self._settings[row].temperature else scores.argmax()
            )
            chosen.append(int(token))
            self._texts[row].append(int(token))
        return torch.tensor(chosen, dtype=torch.long, device=logits.device)


def sampler_for(
    spec: EngineSpec, prompts: Sequence[Prompt], encoded: Sequence[list[int]], stop_ids: frozenset[int]
) -> Sampler | None:
    """None for greedy decoding."""
    if any(prompt.sampling for prompt in prompts):
        return OwnSampler(spec, prompts, encoded, stop_ids)
    return Sampler(spec, [prompt.seed for prompt in prompts]) if spec.temperature else None


def _steps(own: Sampling, prompt_length: int, stop_ids: frozenset[int]) -> Any:
    steps = transformers.LogitsProcessorList()
    if own.repetition_penalty != 1:
        steps.append(transformers.RepetitionPenaltyLogitsProcessor(own.repetition_penalty))
    if own.no_repeat_ngram_size:
        steps.append(transformers.NoRepeatNGramLogitsProcessor(own.no_repeat_ngram_size))
    if own.bad_words_ids:
        steps.append(transformers.NoBadWordsLogitsProcessor([list(word) for word in own.bad_words_ids]))
    if own.min_new_tokens:
        steps.append(
            transformers.MinNewTokensLengthLogitsProcessor(
                prompt_length, own.min_new_tokens, sorted(stop_ids)
            )
        )
    if not own.temperature:
        return steps
    steps.append(transformers.TemperatureLogitsWarper(own.temperature))
    if own.top_k > 0:
        steps.append(transformers.TopKLogitsWarper(own.top_k))
    if own.top_p < 1:
        steps.append(transformers.TopPLogitsWarper(own.top_p))
    if own.min_p:
        steps.append(transformers.MinPLogitsWarper(own.min_p))
    if own.typical_p < 1:
        steps.append(transformers.TypicalLogitsWarper(own.typical_p))
    return steps
