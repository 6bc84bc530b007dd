"""Decoding through transformers' continuous batching, where a finished reply's place is refilled at once."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from transformers import ContinuousBatchingConfig

from retcal_assets.engines.runaway import has_run_away
from retcal_assets.engines.transformers.packed import attends_plainly
from retcal_assets.engines.transformers.plain import PlainDecoder, check_scores
from retcal_assets.engines.transformers.sampling import Sampler
from retcal_assets.errors import RetcalError

DEVICE_TYPES = frozenset({"cuda"})
_DEFAULT_ROWS = 64
_PASS_TOKENS = 2048
_PAGE_TOKENS = 256  # transformers' default, whose setting has had two names.
# The cache holds so many tokens, or two prompts that need more.
_CACHE_TOKENS = 32_768


def can_refill(model: Any) -> bool:
    """Its cache lives on one card, and is made for attention over all earlier tokens."""
    config = model.config
    on_one_card = len({weight.device for weight in model.parameters()}) == 1
    return (
        model.device.type in DEVICE_TYPES
        and on_one_card
        and attends_plainly(model)
        and not getattr(config, "sliding_window", None)
        and set(getattr(config, "layer_types", None) or ()) <= {"full_attention"}
    )


class ContinuousDecoder(PlainDecoder):
    def __init__(self, model: Any, stop_ids: frozenset[int], rows: int | None) -> None:
        super().__init__(model, stop_ids, rows)
        self._rows_at_once = rows or _DEFAULT_ROWS

    def decode(
        self,
        prompts: Sequence[list[int]],
        limits: Sequence[int],
        advance: Callable[[int], None],
        sampler: Sampler | None,
        watched: Sequence[bool],
        pictures: Mapping[str, Any] | None = None,
    ) -> list[list[int]]:
        # Its sampling has one random stream for all prompts, so a reply would depend on its batch.
        if sampler or pictures or not prompts or not self._stop_ids:
            return super().decode(prompts, limits, advance, sampler, watched, pictures)
        batching = self._model.continuous_batching_context_manager(
            continuous_batching_config=self._settings(prompts, limits), warmup=False
        )
        with batching as manager:
            try:
                for row, prompt in enumerate(prompts):
                    manager.add_request(prompt, str(row), max_new_tokens=limits[row], streaming=True)
                return _collect(manager, watched, advance)
            finally:
                # Leaving waits for every request that is left.
                for row in range(len(prompts)):
                    manager.cancel_request(str(row))

    def _settings(self, prompts: Sequence[list[int]], limits: Sequence[int]) -> ContinuousBatchingConfig:
        longest = max(len(prompt) + limit for prompt, limit in zip(prompts, limits, strict=True))
        pages_each = math.ceil(longest / _PAGE_TOKENS) + 1
        pages = min(self._rows_at_once * pages_each, _CACHE_TOKENS // _PAGE_TOKENS)
        return ContinuousBatchingConfig(
            num_blocks=max(pages, 2 * pages_each),
            max_batch_tokens=_PASS_TOKENS,
            max_requests_per_batch=self._rows_at_once,
            return_logprobs=True,  # They show an overflow.
            auto_switch_to_flash=False,  # It may download a kernel.
            use_cuda_graph=False,
            use_async_batching=False,
        )


def _collect(manager: Any, watched: Sequence[bool], advance: Callable[[int], None]) -> list[list[int]]:
    """Each result holds one reply as far as it has come, a token further than the last."""
    replies: dict[int, list[int]] = {}
    while len(replies) < len(watched):
        result = manager.get_result(timeout=1)
        if result is None:
            if not manager.is_running():
                raise RetcalError("transformers' continuous batching ended before the replies did.")
            continue
        if result.error:
            raise RetcalError(f"The model could not answer: {result.error}")
        row = int(result.request_id)
        if row in replies:
            continue
        check_scores(torch.tensor(result.logprobs[-1:]))
        looping = watched[row] and has_run_away(result.generated_tokens)
        if looping:
            manager.cancel_request(result.request_id)
        finished = looping or result.is_finished()
        if finished:
            replies[row] = result.generated_tokens
        advance(int(finished))
    return [replies[row] for row in range(len(watched))]
