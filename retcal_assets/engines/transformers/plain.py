"""Decoding through transformers' own `generate`, which suits any model on any device."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import torch
from torch.nn.utils.rnn import pad_sequence
from transformers import (
    GenerationConfig,
    LogitsProcessor,
    LogitsProcessorList,
    StoppingCriteria,
    StoppingCriteriaList,
)

from retcal_assets.engines.runaway import has_run_away
from retcal_assets.engines.transformers.sampling import Sampler
from retcal_assets.errors import RetcalError

_DEFAULT_ROWS = 16


def check_scores(best: torch.Tensor) -> None:
    """Raise unless each row's best score is a number. Overflow would otherwise read as wrong answers."""
    if not best.isfinite().all():
        raise RetcalError(
            "The model's scores are not finite. Its weights hold NaN, or it overflows in this dtype; "
            "try bfloat16 or float32."
        )


def _rotary_switch(config: Any) -> float:
    """The length past which one prompt changes the rotary embedding of its whole batch.

    That is longrope's original length. Dynamic scaling starts only past the context, which no prompt may.
    """
    rotary = getattr(config, "rope_parameters", None) or {}
    # One, or one per layer type.
    kinds = [kind for kind in (rotary, *rotary.values()) if isinstance(kind, dict)]
    long = [kind for kind in kinds if kind.get("rope_type") == "longrope"]
    return float(min((kind["original_max_position_embeddings"] for kind in long), default=math.inf))


class _EachStep(LogitsProcessor):
    """Checks the scores, shows life, and samples."""

    def __init__(self, advance: Callable[[int], None], sampler: Sampler | None, rows: Sequence[int]) -> None:
        self._advance = advance
        self._sampler = sampler
        self._rows = rows

    def __call__(self, input_ids: torch.LongTensor, scores: torch.FloatTensor) -> torch.FloatTensor:
        check_scores(scores.amax(-1))
        self._advance(0)
        if self._sampler:
            # `generate` takes the best score, so the sampled token is given it.
            choices = self._sampler.choose(scores, self._rows)
            scores.scatter_(-1, choices[:, None], math.inf)
        return scores


class _Loops(StoppingCriteria):
    """Ends the watched rows that have fallen into a loop."""

    def __init__(self, start: int, watched: Sequence[bool]) -> None:
        self._start = start
        self._watched = watched
        self.ends: dict[int, int] = {}
        """The length of each such row's reply."""

    def __call__(self, input_ids: torch.LongTensor, scores: Any, **_: Any) -> Any:
        if any(self._watched):
            replies = input_ids[:, self._start :].tolist()
            for row, tokens in enumerate(replies):
                if self._watched[row] and row not in self.ends and has_run_away(tokens):
                    self.ends[row] = len(tokens)
        return torch.tensor([row in self.ends for row in range(len(input_ids))], device=input_ids.device)


class PlainDecoder:
    def __init__(self, model: Any, stop_ids: frozenset[int], rows: int | None) -> None:
        self._model = model
        self._stop_ids = stop_ids
        self._rows = rows or _DEFAULT_ROWS
        self._longest_batched = _rotary_switch(model.config.get_text_config())
        self._pad_id = min(stop_ids, default=0)
        # Replaced rather than overridden: `generate` fills unset options from the checkpoint's own.
        model.generation_config = GenerationConfig(  # type: ignore[no-untyped-call]
            do_sample=False,
            num_beams=1,
            use_cache=True,
            eos_token_id=sorted(stop_ids) or None,
            pad_token_id=self._pad_id,
        )

    def decode(
        self,
        prompts: Sequence[list[int]],
        limits: Sequence[int],
        advance: Callable[[int], None],
        sampler: Sampler | None,
        watched: Sequence[bool],
        pictures: Mapping[str, Any] | None = None,
    ) -> list[list[int]]:
        """Each prompt's new tokens, up to and including its stop token. A `watched` one also ends if it loops.

        `pictures` are the further inputs of a single prompt.
        """
        # Like lengths waste the least padding, and the longest go first so that memory runs out early.
        order = sorted(range(len(prompts)), key=lambda row: (-limits[row], -len(prompts[row])))
        written: dict[int, list[int]] = {}
        while len(written) < len(order):
            waiting = order[len(written) :]
            longest = prompts[waiting[0]]
            limit = limits[waiting[0]]
            size = 1 if len(longest) + limit > self._longest_batched else self._rows
            rows = [row for row in waiting[:size] if limits[row] == limit]
            step = _EachStep(advance, sampler, rows)
            loops = _Loops(len(longest), [watched[row] for row in rows])
            replies = self._batch([prompts[row] for row in rows], limit, step, loops, pictures or {})
            written.update(zip(rows, replies, strict=True))
            advance(len(rows))
        return [written[row] for row in range(len(prompts))]

    def logits(self, ids: list[int], kept: int) -> torch.Tensor:
        """The scores for the token after each of the last `kept`."""
        output = self._model(input_ids=torch.tensor([ids], device=self._model.device), use_cache=False)
        logits: torch.Tensor = output.logits[0, len(ids) - kept :]
        return logits

    def _batch(
        self,
        prompts: list[list[int]],
        limit: int,
        step: _EachStep,
        loops: _Loops,
        pictures: Mapping[str, Any],
    ) -> list[list[int]]:
        tensors = [torch.tensor(prompt, device=self._model.device) for prompt in prompts]
        pad = partial(pad_sequence, batch_first=True, padding_side="left")
        ids = pad(tensors, padding_value=self._pad_id)
        mask = pad([torch.ones_like(tensor) for tensor in tensors])
        output = self._model.generate(
            input_ids=ids,
            attention_mask=mask,
            max_new_tokens=limit,
            logits_processor=LogitsProcessorList([step]),
            stopping_criteria=StoppingCriteriaList([loops]),
            **pictures,
        )
        replies = output[:, ids.shape[1] :].tolist()
        # A row that has ended is padded until the last one ends.
        return [self._until_stop(reply[: loops.ends.get(row)]) for row, reply in enumerate(replies)]

    def _until_stop(self, tokens: list[int]) -> list[int]:
        for position, token in enumerate(tokens):
            if token in self._stop_ids:
                return tokens[: position + 1]
        return tokens
