"""Decoding that computes a shared prefix once, and never a padding token or a finished prompt.

Each pass through the model takes the next token of every prompt that is being answered, and is filled
up with the tokens of prompts that are waiting.
"""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from transformers import AttentionInterface, DynamicCache

from retcal_assets.engines.runaway import has_run_away
from retcal_assets.engines.transformers.attention import SHARED, Block, Layers, Token, attend
from retcal_assets.engines.transformers.plain import check_scores
from retcal_assets.engines.transformers.prefixes import find_families
from retcal_assets.engines.transformers.sampling import Sampler

# In these, tokens meet only in plain or sliding-window attention. Each is tested against `generate`.
MODEL_TYPES = frozenset(
    {
        "gemma",
        "gemma3_text",
        "granite",
        "granitemoehybrid",
        "llama",
        "mistral",
        "olmo2",
        "phi3",
        "qwen2",
        "qwen3",
        "smollm3",
    }
)

_PASS_TOKENS = 768
# Prompts in one block save calls, but each pays for attention over the others' tokens.
_BLOCK_TOKENS = 256
_DEFAULT_ROWS = 128
_ACTIVE_BYTES = 4 << 30
_PREFIX_BYTES = 1 << 30

Prefixes = dict[tuple[str | None, tuple[int, ...]], Layers]
"""Of one loaded base, by the digest of the adapter that was on it and by token ids."""


def can_pack(model: Any) -> bool:
    """Only on a CPU: a GPU would idle through the loop over blocks, and has vLLM."""
    config = model.config
    # These rotary embeddings depend on the longest prompt of a pass, so a prefix has no one value.
    rotary = str(getattr(config, "rope_parameters", ""))
    return (
        model.device.type == "cpu"
        and config.model_type in MODEL_TYPES
        and type(model).__module__.startswith("transformers.models.")
        and not any(kind in rotary for kind in ("dynamic", "longrope"))
        and not getattr(config, "use_bidirectional_attention", False)
        and getattr(config, "is_causal", True)
        and "linear_attention" not in (getattr(config, "layer_types", None) or ())
        and _windows_agree(model)
    )


def _windows_agree(model: Any) -> bool:
    """`generate` trims its cache to any window in the config, even one that the model's attention ignores."""
    overall = model.config.sliding_window if model.config.model_type in ("mistral", "phi3") else None
    attended = [getattr(layer.self_attn, "sliding_window", overall) for layer in model.model.layers]
    cached = [getattr(layer, "sliding_window", None) for layer in DynamicCache(config=model.config).layers]
    return attended == cached


@dataclass
class _Job:
    block: Block
    queue: list[Token]
    """Tokens that are known but have not been through the model. The job is done when there are none."""
    rows: int
    """How many of its prompts are not finished."""


class PackedDecoder:
    def __init__(
        self, model: Any, stop_ids: frozenset[int], rows: int | None, prefixes: Prefixes, adapter: str | None
    ) -> None:
        AttentionInterface.register("retcal_packed", attend)
        model.set_attn_implementation("retcal_packed")
        self._model = model
        self._stop_ids = stop_ids
        self._rows = rows or _DEFAULT_ROWS
        self._prefixes = prefixes
        self._adapter = adapter
        config = model.config
        head_size = getattr(config, "head_dim", None) or config.hidden_size // config.num_attention_heads
        # A key and a value for each head of each layer.
        self._token_bytes: int = (
            2 * config.num_hidden_layers * config.num_key_value_heads * head_size * model.dtype.itemsize
        )

    def decode(
        self,
        prompts: Sequence[list[int]],
        limits: Sequence[int],
        advance: Callable[[int], None],
        sampler: Sampler | None,
        watched: Sequence[bool],
    ) -> list[list[int]]:
        """Each prompt's new tokens, up to and including its stop token. A `watched` one also ends if it loops."""
        written: list[list[int]] = [[] for _ in prompts]
        jobs = self._jobs(prompts, limits, advance)
        waiting = next(jobs, None)
        active: list[_Job] = []
        while waiting or active:
            while waiting and self._has_room(active, waiting):
                active.append(waiting)
                waiting = next(jobs, None)
            finished = 0
            for job, token in self._step(active, prompts, sampler):
                reply = written[token.row]
                reply.append(token.id)
                looping = watched[token.row] and has_run_away(reply)
                if looping or token.id in self._stop_ids or len(reply) == limits[token.row]:
                    job.rows -= 1
                    finished += 1
                else:
                    job.queue.append(token)
            active = [job for job in active if job.queue]
            advance(finished)
        return written

    def _step(
        self, active: Sequence[_Job], prompts: Sequence[list[int]], sampler: Sampler | None
    ) -> list[tuple[_Job, Token]]:
        """One pass over the jobs' queues. Returns a new token for each prompt that has been read to its end."""
        batch = []
        queued: list[tuple[_Job, Token]] = []
        for job in active:
            tokens = job.queue[:_PASS_TOKENS]
            del job.queue[:_PASS_TOKENS]
            batch.append((job.block, tokens))
            queued += [(job, token) for token in tokens]
        ends = []
        rows = []
        for index, (_, token) in enumerate(queued):
            if token.position >= len(prompts[token.row]) - 1:
                ends.append(index)
                rows.append(token.row)

        logits = self._forward(batch, ends)
        best, choices = logits.max(-1)
        check_scores(best)
        if sampler:
            choices = sampler.choose(logits, rows)

        chosen = []
        for end, choice in zip(ends, choices.tolist(), strict=True):
            job, token = queued[end]
            chosen.append((job, Token(choice, token.position + 1, token.row)))
        return chosen

    def logits(self, ids: list[int], kept: int) -> torch.Tensor:
        """The scores for the token after each of the last `kept`."""
        tokens = [Token(token, position, 0) for position, token in enumerate(ids)]
        block = Block({}, 0, len(ids))
        ends = list(range(len(ids) - kept, len(ids)))
        return self._forward([(block, tokens)], ends)

    def _has_room(self, active: Sequence[_Job], waiting: _Job) -> bool:
        jobs = [*active, waiting]
        return not active or (
            sum(len(job.queue) for job in active) < _PASS_TOKENS
            and sum(job.rows for job in jobs) <= self._rows
            and sum(job.block.capacity for job in jobs) * self._token_bytes <= _ACTIVE_BYTES
        )

    def _jobs(
        self, prompts: Sequence[list[int]], limits: Sequence[int], advance: Callable[[int], None]
    ) -> Iterator[_Job]:
        """Each has a few prompts of one family."""
        for shared, members in find_families(prompts):
            prefix = self._prefix(tuple(prompts[members[0]][:shared]), advance)
            rows = deque(members)
            while rows:
                queue: list[Token] = []
                count = 0
                room = 0
                while rows and count < self._rows:
                    prompt = prompts[rows[0]]
                    needed = len(prompt) - shared + limits[rows[0]]
                    if count and room + needed > _BLOCK_TOKENS:
                        break
                    row = rows.popleft()
                    queue += [
                        Token(prompt[position], position, row) for position in range(shared, len(prompt))
                    ]
                    count += 1
                    room += needed
                yield _Job(Block(prefix, shared, room), queue, count)

    def _prefix(self, ids: tuple[int, ...], advance: Callable[[int], None]) -> Layers:
        """Computed alone, so that its bits are the same whichever screen needed it first."""
        key = (self._adapter, ids)
        if key in self._prefixes:
            return self._prefixes[key]
        held_tokens = sum(len(held) for _, held in self._prefixes)
        if (held_tokens + len(ids)) * self._token_bytes > _PREFIX_BYTES:
            self._prefixes.clear()
        block = Block({}, 0, len(ids))
        tokens = [Token(token, position, SHARED) for position, token in enumerate(ids)]
        for start in range(0, len(tokens), _PASS_TOKENS):
            self._forward([(block, tokens[start : start + _PASS_TOKENS])], [])
            advance(0)
        self._prefixes[key] = block.layers
        return block.layers

    def _forward(self, batch: Sequence[tuple[Block, list[Token]]], ends: list[int]) -> torch.Tensor:
        """One pass. Returns the scores for the successor of each token whose index is in `ends`."""
        row: list[Token] = []
        for block, tokens in batch:
            block.admit(tokens)
            row += tokens
        logits: torch.Tensor = self._model(
            input_ids=torch.tensor([[token.id for token in row]]),
            position_ids=torch.tensor([[token.position for token in row]]),
            use_cache=False,
            logits_to_keep=torch.tensor(ends, dtype=torch.long),
            blocks=[block for block, _ in batch],
        ).logits[0]
        return logits
