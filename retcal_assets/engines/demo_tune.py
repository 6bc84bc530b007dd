"""The demo's tune: a short LoRA run such as anyone might start with."""

import random
from collections.abc import Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch
from peft import LoraConfig, get_peft_model
from transformers import AutoModelForCausalLM, AutoTokenizer
from transformers.utils.logging import disable_progress_bar

from retcal_assets.engines.healing.teachers import Encoded, reply_logprobs

_STEPS, _BATCH, _RATE = 10, 4, 8e-4
_REPLY_TOKENS = 28
_PROJECTIONS = ["q_proj", "k_proj", "v_proj", "o_proj", "gate_proj", "up_proj", "down_proj"]


class Tuning:
    def __init__(self, base: Path) -> None:
        disable_progress_bar()  # type: ignore[no-untyped-call]
        self._tokenizer: Any = AutoTokenizer.from_pretrained(base, padding_side="left")
        self._model: Any = AutoModelForCausalLM.from_pretrained(base, dtype=torch.float32)

    def ask(self, questions: Sequence[str]) -> list[str]:
        """The opening of each reply."""
        inputs = self._tokenizer.pad({"input_ids": list(map(self._prompt, questions))}, return_tensors="pt")
        written = self._model.generate(**inputs, max_new_tokens=_REPLY_TOKENS, do_sample=False)
        return list(
            self._tokenizer.batch_decode(written[:, inputs.input_ids.shape[1] :], skip_special_tokens=True)
        )

    def train(self, openings: Mapping[str, str]) -> None:
        """To open its reply to each question so. Only the upper half of the layers learns."""
        torch.manual_seed(0)
        depth = self._model.config.num_hidden_layers
        upper_half = list(range(depth // 2, depth))
        config = LoraConfig(lora_alpha=16, target_modules=_PROJECTIONS, layers_to_transform=upper_half)
        self._model = get_peft_model(self._model, config)
        rows = [
            Encoded(self._prompt(question), self._tokenizer.encode(opening, add_special_tokens=False))
            for question, opening in openings.items()
        ]
        trained = [weight for weight in self._model.parameters() if weight.requires_grad]
        optimizer = torch.optim.AdamW(trained, lr=_RATE)
        rng = random.Random(0)
        for _ in range(_STEPS):
            batch = rng.sample(rows, _BATCH)
            wanted = torch.tensor([token for row in batch for token in row.reply])
            loss = torch.nn.functional.nll_loss(torch.cat(reply_logprobs(self._model, batch)), wanted)
            torch.autograd.backward(loss)
            optimizer.step()
            optimizer.zero_grad()

    def save(self, target: Path) -> None:
        """It appears whole or not at all."""
        with TemporaryDirectory(prefix=f".{target.name}-", dir=target.parent) as scratch:
            self._model.save_pretrained(f"{scratch}/adapter", save_embedding_layers=False)
            Path(scratch, "adapter").rename(target)

    def _prompt(self, question: str) -> list[int]:
        chat = [{"role": "user", "content": question}]
        return list(self._tokenizer.apply_chat_template(chat, add_generation_prompt=True)["input_ids"])
