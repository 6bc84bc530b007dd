"""Decoding that computes a shared prefix once, and never a padding token or a finished prompt.

Each pass through the model takes the last token of every reply that is being written, and guesses at its next.
It is filled up with the tokens of prompts that are waiting.
"""

from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from transformers import AttentionInterface, DynamicCache

from retcal_assets.engines.transformers.attention import SHARED, Block, Layers, Token, attend
from retcal_assets.engines.transformers.drafts import Drafts
from retcal_assets.engines.transformers.plain import check_scores
from retcal_assets.engines.transformers.prefixes import find_families
from retcal_assets.engines.transformers.sampling import Sampler
from retcal_assets.engines.transformers.writing import Writing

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
_BLOCK_TOKENS = 768
_BLOCK_PROMPTS = 7
_DEFAULT_ROWS = 128
# The cache holds so many tokens, or one block and one prefix that need more.
_ACTIVE_TOKENS = 16_384
_PREFIX_TOKENS = 2048
# Besides its tokens, a pass costs as much as this many, for reading the weights, and each of its replies a little.
_PASS_OVERHEAD = 25
_ROW_OVERHEAD = 0.3

Prefixes = dict[tuple[str | None, tuple[int, ...]], Layers]
"""Of one loaded base, by the digest of the adapter that was on it and by token ids."""


def can_pack(model: Any) -> bool:
    """Only on a CPU: a GPU would idle through the loop over blocks, and has vLLM."""
    return model.device.type == "cpu" and attends_plainly(model)


def attends_plainly(model: Any) -> bool:
    """Whether several prompts can share one row of tokens."""
    config = model.config
    # These rotary embeddings depend on the longest prompt of a pass, so a prefix has no one value.
    rotary = str(getattr(config, "rope_parameters", ""))
    return (
        config.model_type in MODEL_TYPES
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
    writings: dict[int, Writing]
    """By row, those that are not finished."""
    reading: list[Token]
    """Tokens of their prompts that have not been through the model."""
    answering: list[Token] = field(default_factory=list)

    def take_tokens(self) -> list[Token]:
        """For the next pass."""
        tokens = self.answering + self.reading[:_PASS_TOKENS]
        self.answering = []
        del self.reading[:_PASS_TOKENS]
        return tokens


class PackedDecoder:
    def __init__(
        self,
        model: Any,
        stop_ids: frozenset[int],
        rows: int | None,
        prefixes: Prefixes,
        adapter: str | None,
        drafts: Drafts,
    ) -> None:
        AttentionInterface.register("retcal_packed", attend)
        model.set_attn_implementation("retcal_packed")
        self._model = model
        self._stop_ids = stop_ids
        self._rows = rows or _DEFAULT_ROWS
        self._prefixes = prefixes
        self._adapter = adapter
        self._drafts = drafts

    def decode(
        self,
        prompts: Sequence[list[int]],
        limits: Sequence[int],
        advance: Callable[[int], None],
        sampler: Sampler | None,
        watched: Sequence[bool],
    ) -> list[list[int]]:
        """Each prompt's new tokens, up to and including its stop token. A `watched` one also ends if it loops."""
        # In 16 bits, a pass of another shape rounds otherwise, so guesses would change some replies.
        drafts = self._drafts if self._model.dtype == torch.float32 and not sampler else None
        writings = [
            Writing(row, prompt, limits[row], watched[row], drafts) for row, prompt in enumerate(prompts)
        ]
        jobs = self._jobs(writings, advance)
        waiting = next(jobs, None)
        active: list[_Job] = []
        while waiting or active:
            while waiting and self._has_room(active, waiting):
                active.append(waiting)
                waiting = next(jobs, None)
            advance(self._step(active, sampler))
            active = [job for job in active if job.writings]
        return [writing.reply for writing in writings]

    def _step(self, active: Sequence[_Job], sampler: Sampler | None) -> int:
        """One pass over the jobs' queues. Returns how many replies it finished."""
        choices = self._choices(active, sampler)
        overhead = _PASS_OVERHEAD / sum(len(job.writings) for job in active) + _ROW_OVERHEAD
        finished = 0
        for job in active:
            for row in sorted(job.writings.keys() & choices.keys()):
                writing = job.writings[row]
                if writing.take(choices[row], self._stop_ids):
                    job.block.discard(row, from_position=writing.length - 1)
                if writing.finished:
                    del job.writings[row]
                    finished += 1
                else:
                    job.answering += writing.next_tokens(overhead)
        return finished

    def _choices(self, active: Sequence[_Job], sampler: Sampler | None) -> dict[int, list[int]]:
        """By row, the token that follows the end of its prompt, or its last token and each guess."""
        batch = []
        ends = []
        rows = []
        index = 0
        for job in active:
            tokens = job.take_tokens()
            batch.append((job.block, tokens))
            for token in tokens:
                if token.position >= len(job.writings[token.row].prompt) - 1:
                    ends.append(index)
                    rows.append(token.row)
                index += 1

        logits = self._forward(batch, ends)
        best, chosen = logits.max(-1)
        check_scores(best)
        if sampler:
            chosen = sampler.choose(logits, rows)
        choices = defaultdict(list)
        for row, choice in zip(rows, chosen.tolist(), strict=True):
            choices[row].append(choice)
        return choices

    def logits(self, ids: list[int], kept: int) -> torch.Tensor:
        """The scores for the token after each of the last `kept`."""
        tokens = [Token(token, position, 0) for position, token in enumerate(ids)]
        block = Block({}, 0, len(ids))
        ends = list(range(len(ids) - kept, len(ids)))
        return self._forward([(block, tokens)], ends)

    def _has_room(self, active: Sequence[_Job], waiting: _Job) -> bool:
        jobs = [*active, waiting]
        return not active or (
            sum(len(job.reading) + len(job.answering) for job in active) < _PASS_TOKENS
            and sum(len(job.writings) for job in jobs) <= self._rows
            and sum(job.block.capacity for job in jobs) <= _ACTIVE_TOKENS
        )

    def _jobs(self, writings: Sequence[Writing], advance: Callable[[int], None]) -> Iterator[_Job]:
        """Each has a few prompts of one family."""
        for shared, members in find_families([writing.prompt for writing in writings]):
            prefix = self._prefix(tuple(writings[members[0]].prompt[:shared]), advance)
            left = deque(writings[row] for row in members)
            while left:
                yield self._job(prefix, shared, left)

    def _job(self, prefix: Layers, shared: int, left: deque[Writing]) -> _Job:
        """For the first few of those that are left."""
        own: dict[int, Writing] = {}
        reading: list[Token] = []
        room = 0
        while left and len(own) < self._rows:
            writing = left[0]
            needed = len(writing.prompt) - shared + writing.room
            is_full = room + needed > _BLOCK_TOKENS or len(own) >= _BLOCK_PROMPTS
            # Each block has a copy of the prefix, so a long one is worth sharing more widely.
            if own and is_full and room + needed > shared:
                break
            own[writing.row] = left.popleft()
            reading += writing.begin(shared)
            room += needed
        return _Job(Block(prefix, shared, room), own, reading)

    def _prefix(self, ids: tuple[int, ...], advance: Callable[[int], None]) -> Layers:
        """Computed alone, so that its bits are the same whichever screen needed it first."""
        key = (self._adapter, ids)
        if key in self._prefixes:
            return self._prefixes[key]
        held_tokens = sum(len(held) for _, held in self._prefixes)
        if held_tokens + len(ids) > _PREFIX_TOKENS:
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
