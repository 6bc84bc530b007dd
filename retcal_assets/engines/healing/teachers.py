"""A teacher's likeliest tokens at each place of a reply. They are read first, so only one model is ever loaded."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import torch
from safetensors.torch import load_file, save_file

from retcal_assets.engines.chat import Chat
from retcal_assets.engines.formats.chat_format import ChatFormat
from retcal_assets.engines.healing.job import Lesson
from retcal_assets.engines.loading import load_model
from retcal_assets.engines.protocol import EngineSpec
from retcal_assets.engines.staging import stage

_TOP = 32
_READ_TOGETHER = 8


class Encoded(NamedTuple):
    prompt: list[int]
    reply: list[int]


class Target(NamedTuple):
    """A row for each token of a reply."""

    tokens: torch.Tensor
    logprobs: torch.Tensor


def load(spec: EngineSpec, device: str) -> Any:
    """Without its adapter."""
    # float16 overflows in training, and most processors are slow in bfloat16.
    dtype = "bfloat16" if device.startswith("cuda") and torch.cuda.is_bf16_supported() else "float32"
    device_map = "balanced" if "," in device else device.partition(":")[0]
    with TemporaryDirectory(prefix="retcal-heal-") as scratch:
        staged = stage(replace(spec, dtype=dtype), Path(scratch))
        return load_model(staged, device_map, with_adapter=False)


def encode(spec: EngineSpec, lesson: Lesson) -> list[Encoded]:
    chat, chat_format = Chat(spec), ChatFormat(spec)
    end = chat_format.turn_ends[:1] or [chat_format.tokenizer.eos_token_id]
    encoded = []
    for prompt, reply, ends in lesson.examples:
        start, ids = chat.followed(prompt, reply)
        encoded.append(Encoded(start, ids + end if ends and not prompt.is_plain else ids))
    return encoded


def reply_logprobs(model: Any, batch: Sequence[Encoded]) -> list[torch.Tensor]:
    """Rows are padded on the left, so the output layer need only run on their ends."""
    rows = [torch.tensor(one.prompt + one.reply[:-1]) for one in batch]
    pad = torch.nn.utils.rnn.pad_sequence
    ids = pad(rows, batch_first=True, padding_side="left").to(model.device)
    mask = pad([torch.ones_like(row) for row in rows], batch_first=True, padding_side="left").to(model.device)
    logits = model(
        input_ids=ids,
        attention_mask=mask,
        position_ids=(mask.cumsum(-1) - 1).clamp(min=0),
        logits_to_keep=max(len(one.reply) for one in batch),
        use_cache=False,
    ).logits
    return [own[-len(one.reply) :].float().log_softmax(-1) for own, one in zip(logits, batch, strict=True)]


def targets(lesson: Lesson, device: str) -> list[Target]:
    if not lesson.kept.exists():
        lesson.kept.parent.mkdir(parents=True, exist_ok=True)
        unfinished = lesson.kept.with_suffix(".new")
        save_file(_read(lesson, device), unfinished)
        unfinished.rename(lesson.kept)
    kept = load_file(lesson.kept)
    return [Target(kept[f"tokens {n}"], kept[f"logprobs {n}"]) for n in range(len(lesson.examples))]


@torch.no_grad()
def _read(lesson: Lesson, device: str) -> dict[str, torch.Tensor]:
    from retcal_assets.engines.adapters import apply_adapter

    spec = lesson.teacher
    model = load(spec, device)
    if spec.adapter:
        apply_adapter(model, spec.adapter, spec.model)
    encoded = encode(spec, lesson)
    by_length = sorted(range(len(encoded)), key=lambda number: sum(map(len, encoded[number])))
    kept: dict[str, torch.Tensor] = {}
    for start in range(0, len(by_length), _READ_TOGETHER):
        numbers = by_length[start : start + _READ_TOGETHER]
        for number, logprobs in zip(
            numbers, reply_logprobs(model, [encoded[n] for n in numbers]), strict=True
        ):
            values, tokens = logprobs.topk(min(_TOP, logprobs.shape[-1]))
            kept |= {f"tokens {number}": tokens.cpu(), f"logprobs {number}": values.cpu()}
        print(flush=True)  # This ends the process if nobody waits for it any more.
    return kept
